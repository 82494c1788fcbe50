"""A policy applied to one turn. It narrows what the grammar is built from, so a forbidden call cannot be written."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from strictcall.models.conversation import Conversation, Tool
from strictcall.models.exchanges import paragraphs
from strictcall.models.turn_grammar import callable_tools
from strictcall.server.errors import ApiError
from strictcall.server.policy.arguments import with_rules
from strictcall.server.policy.history import broken_loop_rule, holds_untrusted_result
from strictcall.server.policy.rules import Policy

ALONE = "Call this tool alone, with no other call in the same turn."

REASONS = {
    "allowed_tools": "it is not among the tools that are allowed",
    "denied_tools": "it is among the tools that are denied",
    "arguments": "the rule does not fit the tool's schema",
    "url_hosts": "the rule does not fit the tool's schema",
    "one_at_a_time": "it must be the only call of its turn",
    "withdrawn_tools": "it is withdrawn after a result of an untrusted tool, or one that answers no call",
    "max_repeats": "the same call has had the same result too often, so the model must answer",
    "max_tool_turns": "there have been too many turns of calls, so the model must answer",
}


class Forbidden(ApiError):
    """The request forces what its caller's policy forbids."""

    def __init__(self, rule: str, tool: str | None, message: str | None = None, param: str | None = None) -> None:
        what = "any further call" if tool is None else f"a call to {tool[:80]!r}"
        message = message or f"{what}: {REASONS[rule]}"
        super().__init__(f"The policy's rule '{rule}' forbids {message}.", param, status=403, code="policy_violation")
        self.rule, self.tool = rule, tool


@dataclass(frozen=True)
class Ruling:
    conversation: Conversation
    """What the model is given. Every tool keeps its place, and the tool choice says which may be called."""

    shaping: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def rules_of(self, tool: str) -> tuple[str, ...]:
        """The rules that shaped a call to this tool."""
        return self.shaping.get(tool, ())


def apply(policy: Policy, conversation: Conversation) -> Ruling:
    """Raises `Forbidden` if a call is required and none is left. It may compile, and so block."""
    if not policy.has_rules or not (wanted := callable_tools(conversation)):
        return Ruling(conversation)
    choice = conversation.tool_choice
    if rule := broken_loop_rule(policy, conversation.messages):
        if choice.mode == "required":
            raise Forbidden(rule, None)
        return Ruling(replace(conversation, tool_choice=replace(choice, mode="none")))

    barred = _barred(policy, conversation, wanted)
    offered = [tool for tool in wanted if tool.name not in barred]
    if not offered and choice.mode == "required":
        raise Forbidden(barred[wanted[0].name], wanted[0].name)

    changed, shaping = {}, {}
    for tool in offered:
        if rules := [rule for rule in policy.argument_rules if rule.matches(tool.name)]:
            changed[tool.name] = with_rules(tool, rules)
            shaping[tool.name] = tuple(dict.fromkeys(rule.name for rule in rules))
    alone = _alone(policy, [tool.name for tool in offered]) if choice.parallel else {}
    for tool in offered:
        if rule := alone.get(tool.name):
            tool = changed.get(tool.name, tool)
            changed[tool.name] = replace(tool, description=paragraphs(tool.description, ALONE), alone=True)
            shaping[tool.name] = (*shaping.get(tool.name, ()), rule)
    tools = tuple([changed.get(tool.name, tool) for tool in conversation.tools])
    choice = replace(choice, allowed=tuple([tool.name for tool in offered])) if barred else choice
    return Ruling(replace(conversation, tools=tools, tool_choice=choice), shaping)


def check_raw(policy: Policy) -> None:
    """Raw text has no tools for a rule to hold, yet a client could read calls out of it."""
    if policy.has_rules if policy.raw_completions is None else not policy.raw_completions:
        raise Forbidden("raw_completions", None, "raw completions, for which no rule on tools can hold")


def _barred(policy: Policy, conversation: Conversation, tools: list[Tool]) -> dict[str, str]:
    """The tools that may not be called in this conversation, each with its rule."""
    barred = {tool.name: rule for tool in tools if (rule := policy.rule_against(tool.name))}
    at_stake = [tool.name for tool in tools if policy.matches.withdrawn(tool.name)]
    if at_stake and holds_untrusted_result(conversation.messages, policy.matches.untrusted):
        return dict.fromkeys(at_stake, "withdrawn_tools") | barred
    return barred


def _alone(policy: Policy, names: list[str]) -> dict[str, str]:
    """A turn's calls may run in any order, so a withdrawn tool must not share one with an untrusted tool."""
    matches = policy.matches
    at_stake = filter(matches.withdrawn, names) if any(map(matches.untrusted, names)) else ()
    return dict.fromkeys(at_stake, "withdrawn_tools") | dict.fromkeys(
        filter(matches.one_at_a_time, names), "one_at_a_time"
    )
