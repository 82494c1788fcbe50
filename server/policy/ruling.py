"""A policy applied to one turn. It narrows what the grammar is built from, so a forbidden call cannot be written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from strictcall.grammars.pace import paced
from strictcall.grammars.schema.budget import MAX_COMPILE_WORK, Budget
from strictcall.models.checks import satisfies
from strictcall.models.conversation import Call, Conversation, Message, Tool
from strictcall.models.exchanges import paragraphs
from strictcall.models.turn_grammar import callable_tools
from strictcall.server.errors import ApiError
from strictcall.server.policy.arguments import ArgumentRule, fit
from strictcall.server.policy.history import broken_loop_rule, holds_untrusted_result
from strictcall.server.policy.rules import Policy

ALONE = "Call this tool alone, with no other call in the same turn."

_MISFIT = "the tool's schema has none of the arguments that the rule names, or no call satisfies both"
_REASONS = {
    "allowed_tools": "it is not among the tools that are allowed",
    "denied_tools": "it is among the tools that are denied",
    "arguments": _MISFIT,
    "url_hosts": _MISFIT,
    "withdrawn_tools": "the conversation holds a result of an untrusted tool, or one that answers no call",
    "max_repeats": "the same call has had the same result too often, so the model must answer",
    "max_tool_turns": "there have been too many turns of calls, so the model must answer",
}


class Forbidden(ApiError):
    """The request forces what its caller's policy forbids: `what`, or by default a call."""

    def __init__(self, rule: str, tool: str | None, what: str = "", param: str | None = None) -> None:
        what = what or f"{'another call' if tool is None else f'a call to {tool[:80]!r}'}: {_REASONS[rule]}"
        super().__init__(f"The policy's rule '{rule}' forbids {what}.", param, status=403, code="policy_violation")
        self.rule, self.tool = rule, tool


@dataclass(frozen=True)
class Ruling:
    conversation: Conversation
    """What the model is given. Every tool keeps its place, and the tool choice says which may be called."""

    shaping: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def rules_of(self, tool: str) -> tuple[str, ...]:
        """The rules that shaped a call to this tool."""
        return self.shaping.get(tool, ())


@dataclass
class _Terms:
    """On which a tool may be called."""

    arguments: tuple[ArgumentRule, ...]
    bearing: tuple[ArgumentRule, ...]
    """Those that the model is told of. The others name arguments that the tool does not take."""

    alone_by: str | None = None

    @property
    def rules(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (*(rule.name for rule in self.bearing), self.alone_by))))

    def put_on(self, tool: Tool) -> Tool:
        """The words join the description, since that is the one part of a tool that every template prints."""
        words = paragraphs(tool.description, *(rule.words for rule in self.bearing), self.alone_by and ALONE)
        schemas = tuple(rule.schema for rule in self.arguments)
        return replace(tool, description=words, rules=schemas, alone=bool(self.alone_by))


@paced()
def apply(policy: Policy, conversation: Conversation, max_work: int = MAX_COMPILE_WORK) -> Ruling:
    """Raises `Forbidden` if a call is required and none is left. It may compile, and so block."""
    if not policy.has_rules or not (wanted := callable_tools(conversation)):
        return Ruling(conversation)
    choice = conversation.tool_choice
    if rule := broken_loop_rule(policy, conversation.messages):
        if choice.mode == "required":
            raise Forbidden(rule, None)
        return Ruling(replace(conversation, tool_choice=replace(choice, mode="none")))

    offered, barred = _judge(policy, conversation.messages, wanted, choice.parallel, Budget(max_work))
    if not offered and choice.mode == "required":
        raise Forbidden(barred[wanted[0].name], wanted[0].name)
    shaping = {name: terms.rules for name, terms in offered.items() if terms.arguments or terms.alone_by}
    tools = [offered[tool.name].put_on(tool) if tool.name in shaping else tool for tool in conversation.tools]
    choice = replace(choice, allowed=tuple(offered)) if barred else choice
    return Ruling(replace(conversation, tools=tuple(tools), tool_choice=choice), shaping)


@paced()
def check_calls(policy: Policy, conversation: Conversation, calls: Sequence[Call], max_work: int) -> None:
    """For calls that no grammar has held, as a client sends them to be run. Each must be valid for its tool."""
    names = {call.name for call in calls}
    tools = [tool for tool in conversation.tools if tool.name in names]
    offered, barred = _judge(policy, conversation.messages, tools, len(calls) > 1, Budget(max_work))
    for call in calls:
        if call.name in barred:
            raise Forbidden(barred[call.name], call.name)
        if alone_by := offered[call.name].alone_by:
            raise Forbidden(alone_by, call.name, f"a call to {call.name!r} in one turn with another")
        for rule in offered[call.name].arguments:
            if not satisfies(rule.schema, call.arguments):
                raise Forbidden(rule.name, call.name, f"the arguments of the approved call to {call.name!r}")


def check_raw(policy: Policy) -> None:
    """Raw text has no tools for a rule to hold, yet a client could read calls out of it."""
    if policy.has_rules if policy.raw_completions is None else not policy.raw_completions:
        raise Forbidden("raw_completions", None, "raw completions, for which no rule on tools can hold")


def _judge(
    policy: Policy, messages: Sequence[Message], tools: list[Tool], parallel: bool, budget: Budget
) -> tuple[dict[str, _Terms], dict[str, str]]:
    """By name, the tools that may be called after these messages, and the rule against each of the others."""
    matches = policy.matches
    is_tainted = bool(policy.withdrawn_tools) and holds_untrusted_result(messages, matches.untrusted)
    offered, barred = {}, {}
    for tool in tools:
        if rule := policy.rule_against(tool.name):
            barred[tool.name] = rule
        elif is_tainted and matches.withdrawn(tool.name):
            barred[tool.name] = "withdrawn_tools"
        elif (fitted := fit(tool, rules := policy.argument_rules_of(tool.name), budget)).misfit:
            barred[tool.name] = fitted.misfit
        else:
            offered[tool.name] = _Terms(rules, fitted.bearing)

    may_taint = any(map(matches.untrusted, offered))
    for name, terms in offered.items() if parallel else ():
        if matches.one_at_a_time(name):
            terms.alone_by = "one_at_a_time"
        elif may_taint and matches.withdrawn(name):  # Else it could run after an untrusted call of the same turn.
            terms.alone_by = "withdrawn_tools"
    return offered, barred
