"""Rules on a tool's arguments. Each stays a schema of its own, so that it and the client's cannot affect each other."""

import json
import logging
from dataclasses import dataclass, replace
from hashlib import sha256
from threading import Lock
from typing import Any, Self

from cachetools import LRUCache, cached

from strictcall.grammars.errors import RuledOut, SchemaError
from strictcall.grammars.jsontext import dump_schema
from strictcall.grammars.schema.budget import Budget
from strictcall.grammars.schema.normal import NormalForm
from strictcall.models.call_grammar import arguments_schema
from strictcall.models.conversation import Tool
from strictcall.server.policy.hosts import url_schema, urls_in_words
from strictcall.server.policy.names import Matcher, widely
from strictcall.server.policy.strictness import INERT

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ArgumentRule:
    name: str
    tools: str
    matches: Matcher
    schema: dict[str, Any]
    words: str
    """What the model is told."""

    @classmethod
    def of_schema(cls, tools: str, schema: dict[str, Any]) -> Self:
        shown = f"The arguments must also satisfy this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"
        return cls("arguments", tools, widely([tools]), schema, schema.get("description") or shown)

    @classmethod
    def of_hosts(cls, tools: str, arguments: dict[str, list[str]]) -> Self:
        return cls("url_hosts", tools, widely([tools]), url_schema(arguments), urls_in_words(arguments))

    @property
    def arguments(self) -> dict[str, Any]:
        """Their rules by name, if it says nothing else."""
        return self.schema["properties"] if self.schema.keys() - INERT == {"properties"} else {}


@dataclass(frozen=True)
class Fit:
    bearing: tuple[ArgumentRule, ...] = ()
    """The rules that can make a difference to a call."""

    misfit: str | None = None
    """The name of a rule under which the tool cannot be offered."""


def fit(tool: Tool, rules: tuple[ArgumentRule, ...], budget: Budget) -> Fit:
    """It compiles the first time. The tools of one request share the `budget`."""
    try:
        return _fit(tool, rules, budget) if rules else Fit()
    except SchemaError:  # The tool's own fault, which compiling the turn will report in its place.
        return Fit(rules)


@cached(LRUCache(8192), lambda tool, rules, _: (sha256(dump_schema([tool.name, tool.schema])).digest(), rules), Lock())
def _fit(tool: Tool, rules: tuple[ArgumentRule, ...], budget: Budget) -> Fit:
    def takes_a_call(*schemas: Any) -> bool:
        budget.begin_schema()
        try:
            NormalForm(arguments_schema(replace(tool, rules=schemas)), budget)
        except RuledOut:
            return False
        return True

    def withheld(rule: ArgumentRule, why: str) -> Fit:
        logger.warning("Tool %.80r is withheld by the rule %s.%r: %s", tool.name, rule.name, rule.tools, why)
        return Fit(misfit=rule.name)

    bearing: list[ArgumentRule] = []
    for rule in rules:
        if not rule.arguments or takes_a_call({"anyOf": [{"required": [name]} for name in rule.arguments]}):
            bearing.append(rule)
            if not takes_a_call(*(each.schema for each in bearing)):
                return withheld(rule, "no call satisfies both that and the tool's schema")
        elif "*" not in rule.tools and any(rule.arguments.values()):
            # The argument is misspelt, or the tool has renamed it. Either way the rule would hold nothing back.
            return withheld(rule, f"it takes none of the arguments {list(rule.arguments)}")
    return Fit(tuple(bearing))
