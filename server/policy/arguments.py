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
from strictcall.grammars.schema.budget import Budget, OverBudget
from strictcall.grammars.schema.normal import NormalForm
from strictcall.models.call_grammar import arguments_schema
from strictcall.models.conversation import Tool
from strictcall.server.policy.hosts import url_schema, urls_in_words
from strictcall.server.policy.names import Matcher, widely
from strictcall.server.policy.strictness import INERT

logger = logging.getLogger(__name__)

_WORK_TO_ASK = 150  # Of even the smallest schema, so that thousands of tools use up the budget.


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
    except (SchemaError, OverBudget):  # The rules still hold, and compiling the turn reports any fault in its place.
        return Fit(rules)


@cached(LRUCache(8192), lambda tool, rules, _: (sha256(dump_schema([tool.name, tool.schema])).digest(), rules), Lock())
def _fit(tool: Tool, rules: tuple[ArgumentRule, ...], budget: Budget) -> Fit:
    def takes_a_call(*schemas: Any) -> bool:
        budget.begin_schema()
        budget.spend(_WORK_TO_ASK)
        try:
            NormalForm(arguments_schema(replace(tool, rules=schemas)), budget)
        except RuledOut:
            return False
        return True

    def warn(rule: ArgumentRule, outcome: str, why: str) -> None:
        logger.warning("Tool %.80r is %s the rule %s.%r: %s", tool.name, outcome, rule.name, rule.tools, why)

    bearing: list[ArgumentRule] = []
    for rule in rules:
        named = rule.schema.get("properties", {})
        taken = [name for name in named if takes_a_call({"required": [name]})]
        # An argument that is misspelt, or that the tool has renamed, would not be held back.
        lacking = [name for name in named if name not in taken and isinstance(named[name], dict)]
        if lacking and "*" not in rule.tools:
            warn(rule, "only partly held by" if taken else "withheld by", f"it does not take the arguments {lacking}")
            if not taken:
                return Fit(misfit=rule.name)
        if taken or rule.schema.keys() - INERT != {"properties"}:
            bearing.append(rule)
            if not takes_a_call(*(each.schema for each in bearing)):
                warn(rule, "withheld by", "no call satisfies both that and the tool's schema")
                return Fit(misfit=rule.name)
    return Fit(tuple(bearing))
