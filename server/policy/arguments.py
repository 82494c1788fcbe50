"""Rules on a tool's arguments. Each stays a schema of its own, so that it and the client's cannot affect each other."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

from strictcall.models.conversation import Tool
from strictcall.models.exchanges import paragraphs
from strictcall.server.policy.hosts import url_schema, urls_in_words
from strictcall.server.policy.names import Matcher, widely


@dataclass(frozen=True)
class ArgumentRule:
    name: str
    pattern: str
    matches: Matcher
    schema: dict[str, Any]
    words: str
    """What the model is told."""

    @classmethod
    def of_schema(cls, pattern: str, schema: dict[str, Any]) -> Self:
        shown = f"The arguments must also satisfy this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"
        return cls("arguments", pattern, widely([pattern]), schema, schema.get("description") or shown)

    @classmethod
    def of_hosts(cls, pattern: str, arguments: dict[str, list[str]]) -> Self:
        return cls("url_hosts", pattern, widely([pattern]), url_schema(arguments), urls_in_words(arguments))


def with_rules(tool: Tool, rules: list[ArgumentRule]) -> Tool:
    """The words join the description, since that is the one part of a tool that every template prints."""
    description = paragraphs(tool.description, *(rule.words for rule in rules))
    return replace(tool, description=description, rules=(*tool.rules, *(rule.schema for rule in rules)))
