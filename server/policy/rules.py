"""One `[policies.NAME]` table of the settings. A rule goes by the name of its field, in errors and in the audit log."""

from functools import cached_property
from typing import Annotated, NamedTuple, Self

from pydantic import ConfigDict, Field, StrictBool, field_validator, model_validator

from strictcall.server.policy.arguments import ArgumentRule
from strictcall.server.policy.hosts import OriginsByArgument
from strictcall.server.policy.names import Matcher, ToolPattern, exactly, may_match_under, widely
from strictcall.server.policy.strictness import RuleSchema
from strictcall.server.section import Table

Count = Annotated[int, Field(strict=True, gt=0)]


class Matchers(NamedTuple):
    allowed: Matcher
    denied: Matcher
    one_at_a_time: Matcher
    untrusted: Matcher
    withdrawn: Matcher


class Policy(Table):
    """With no field set, it allows everything."""

    model_config = ConfigDict(allow_inf_nan=False)

    allowed_tools: list[ToolPattern] = Field(default=["*"])
    denied_tools: list[ToolPattern] = Field(default=[])

    arguments: dict[ToolPattern, RuleSchema] = Field(default={})
    """JSON Schema that a tool's arguments must satisfy, besides the client's."""

    url_hosts: dict[ToolPattern, OriginsByArgument] = Field(default={})
    """For a tool, the arguments that are URLs, and the hosts that each may name."""

    one_at_a_time: list[ToolPattern] = Field(default=[])
    """A call to one of these is the only call of its turn."""

    untrusted_tools: list[ToolPattern] = Field(default=[])
    withdrawn_tools: list[ToolPattern] = Field(default=[])
    """These cannot be called once the conversation holds a result of an untrusted tool."""

    max_repeats: Count | None = None
    max_tool_turns: Count | None = None
    """The loop breaker: identical calls with identical results, and turns with calls, since the user last spoke."""

    raw_completions: StrictBool | None = None
    """No rule can hold for raw text, so by default only a policy without rules allows it."""

    @field_validator("url_hosts")
    @classmethod
    def _holds_no_other_rule(cls, tools: dict[str, dict[str, list[str]]]) -> dict[str, dict[str, list[str]]]:
        """A line joins the last table above it, and a tool's name can pass for a host."""
        for tool, arguments in tools.items():
            for name in arguments:
                if name.replace("-", "_") in cls.model_fields:
                    raise ValueError(f"{tool}.{name}: this is a rule, so move it above the policy's other tables")
        return tools

    @model_validator(mode="after")
    def _each_half_has_the_other(self) -> Self:
        if bool(self.untrusted_tools) != bool(self.withdrawn_tools):
            raise ValueError("untrusted_tools and withdrawn_tools do nothing without each other")
        return self

    @cached_property
    def has_rules(self) -> bool:
        return self.names_tools or bool(self.max_repeats or self.max_tool_turns)

    @cached_property
    def names_tools(self) -> bool:
        nameless = {"max_repeats", "max_tool_turns", "raw_completions"}
        return bool(self.model_dump(exclude_defaults=True, exclude=nameless))

    @cached_property
    def matches(self) -> Matchers:
        restricting = self.denied_tools, self.one_at_a_time, self.untrusted_tools, self.withdrawn_tools
        return Matchers(exactly(self.allowed_tools), *map(widely, restricting))

    @cached_property
    def _argument_rules(self) -> list[ArgumentRule]:
        return [
            *(ArgumentRule.of_schema(*entry) for entry in self.arguments.items()),
            *(ArgumentRule.of_hosts(*entry) for entry in self.url_hosts.items()),
        ]

    def argument_rules_of(self, tool: str) -> tuple[ArgumentRule, ...]:
        return tuple([rule for rule in self._argument_rules if rule.matches(tool)])

    def rule_against(self, tool: str) -> str | None:
        """The rule that keeps this tool from being called in any conversation, if one does."""
        return "denied_tools" if self.matches.denied(tool) else None if self.matches.allowed(tool) else "allowed_tools"

    def rule_against_all(self, prefix: str) -> str | None:
        """The same, for every name that begins with `prefix`."""
        if widely(pattern for pattern in self.denied_tools if pattern.endswith("*"))(prefix):
            return "denied_tools"
        return None if any(may_match_under(pattern, prefix) for pattern in self.allowed_tools) else "allowed_tools"
