"""What a policy needs to know of the conversation so far."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from strictcall.models.conversation import Message
from strictcall.models.exchanges import exchanges_of
from strictcall.server.jsontext import canonical
from strictcall.server.policy.names import Matcher
from strictcall.server.policy.rules import Policy

_read_json = json.JSONDecoder(parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n).decode
"""1.0 is 1."""


def holds_untrusted_result(messages: Sequence[Message], is_untrusted: Matcher) -> bool:
    """A result is trusted only if it answers a call, and no call that it could answer is to an untrusted tool."""
    waiting: dict[str, int] = {}  # Calls that have no result yet, by id. Some clients give none.
    untrusted_ids: set[str] = set()
    untrusted_names = set(filter(is_untrusted, {call.name for message in messages for call in message.calls}))
    for message in messages:
        for call in message.calls:
            waiting[call.id] = waiting.get(call.id, 0) + 1
            if call.name in untrusted_names:
                untrusted_ids.add(call.id)
        if message.role != "tool":
            continue
        if (answered := message.call_id) not in waiting:
            # With an id on one side only, it answers the next call. But the client may have sent them out of order.
            answered = next(iter(waiting), "") if not answered else ""
            if untrusted_ids or answered not in waiting:
                return True
        if answered in untrusted_ids:
            return True
        waiting[answered] -= 1
        if not waiting[answered]:
            del waiting[answered]
    return False


def broken_loop_rule(policy: Policy, messages: Sequence[Message]) -> str | None:
    """The rule of the loop breaker that the calls since the user's last message have reached, if any."""
    if not (policy.max_repeats or policy.max_tool_turns):
        return None
    start = next((index for index in reversed(range(len(messages))) if messages[index].role == "user"), 0)
    calls = sum([len(message.calls) for message in messages[start:]])
    if calls < min(filter(None, (policy.max_repeats, policy.max_tool_turns))):
        return None
    turns = [each for each in exchanges_of(messages[start:], one_call_each=False) if each.message.calls]
    if policy.max_tool_turns and len(turns) >= policy.max_tool_turns:
        return "max_tool_turns"
    if policy.max_repeats:
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)  # Arguments are slow to read, so they come last.
        for turn in turns:
            for place, result in turn.results:
                call = turn.message.calls[place]
                alike[call.name, result.content].append(call.arguments)
        suspects = (texts for texts in alike.values() if len(texts) >= policy.max_repeats)
        if any(max(Counter(map(_in_one_spelling, texts)).values()) >= policy.max_repeats for texts in suspects):
            return "max_repeats"
    return None


def _in_one_spelling(arguments: str) -> str:
    try:
        return canonical(_read_json(arguments.strip() or "{}"))
    except (ValueError, RecursionError):
        return arguments
