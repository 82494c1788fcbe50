"""Shows the model every schema that it will be held to, in the form that it was trained on."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from threading import Lock
from typing import Any, Literal

from cachetools import LRUCache, cached

from strictcall.models.exchanges import paragraphs
from strictcall.models.families import Family, PastCall
from strictcall.models.template import QUESTION, TOOLS, Chat, Template, TemplateError

INSTRUCTIONS = """\
{{ system ~ "\\n\\n" if system }}You have access to the following tools:
<tools>
{% for tool in tools %}
{{ tool | tojson }}
{% endfor %}
</tools>

To call a tool, write its name and its arguments in exactly this format:
{{ example }}
If no tool is needed, answer in plain text."""

_dumps = json.JSONEncoder(ensure_ascii=False).encode
_NO_ARGUMENTS = {"type": "object", "properties": {}, "required": []}
# A template that lists tools in a notation of its own shows these without naming them, or has no need of them.
_LAYOUT = {"properties", "items", "description", "enum", "default"}
_IMPLIED = {"type", "required", "title", "$schema", "additionalProperties"}


class ToolListing:
    def __init__(self, template: Template, family: Family, is_native: bool) -> None:
        self._template, self._family = template, family
        probed = _with(TOOLS[0], parameters=TOOLS[0]["function"]["parameters"] | {"minProperties": 1})
        text = template.probe([QUESTION], [probed])
        self._lists_tools = is_native and "probe_one" in text
        self._is_verbatim = is_native and _shows_verbatim(text, [probed])
        self._usual_words = _words(self._listed(_NO_ARGUMENTS))
        self._verdict = cached(LRUCache(8192), _digest, Lock())(self._judge)

    def by_template(self, render: Callable[[Chat], str], tools: Chat) -> str | None:
        """The prompt with the template's own list of tools. None if it cannot be made to show them all."""
        with suppress(TemplateError):  # Some templates walk the schema, and break on an unusual one.
            if self._is_verbatim and _shows_verbatim(text := render(tools), tools):
                return text
        with suppress(TemplateError):
            if self._lists_tools and self._shows(text := render(tools := list(map(self._completed, tools))), tools):
                return text
        return None

    def instructions(self, system: str | None, tools: Chat) -> str:
        """The system message, with the tools and the call format in it."""
        example = self._family.write([PastCall("tool_name", {"argument_name": "value"})]).strip("\n")
        source = self._family.instructions or INSTRUCTIONS
        return self._template.fill(source, [QUESTION], tools, system=system or "", example=example)

    def _shows(self, text: str, tools: Chat) -> bool:
        with_keys = [tool for tool in tools if self._is_verbatim and _has_properties(tool["function"]["parameters"])]
        return _in_order(text, [tool["function"]["name"] for tool in tools]) and _shows_verbatim(text, with_keys)

    def _completed(self, tool: dict[str, Any]) -> dict[str, Any]:
        """Where the template would leave out part of a schema, all of it joins the description."""
        function = {"description": ""} | tool["function"]
        if (verdict := self._verdict(schema := function["parameters"])) != "whole":
            note = f"JSON Schema of the arguments: {_dumps(schema)}"
            function["description"] = paragraphs(function["description"], note)
        return _with(tool, **function | ({"parameters": _NO_ARGUMENTS} if verdict == "breaks" else {}))

    def _judge(self, schema: Any) -> Literal["whole", "part", "breaks"]:
        if not (text := self._listed(schema)):
            return "breaks"
        return "whole" if _words(" ".join(_facts(schema))) <= _words(text) - self._usual_words else "part"

    def _listed(self, schema: Any) -> str:
        return self._template.probe([QUESTION], [_with(TOOLS[0], parameters=schema)])


def _digest(schema: Any) -> bytes:
    return sha256(ascii(schema).encode()).digest()


def _with(tool: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return tool | {"function": tool["function"] | changes}


def _has_properties(schema: Any) -> bool:
    return isinstance(schema, dict) and bool(schema.get("properties"))


def _facts(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        for key, value in schema.items():
            if key not in _IMPLIED or isinstance(value, dict):
                yield from [] if key in _LAYOUT else [key]
                yield from _facts(value)
    elif isinstance(schema, list):
        for item in schema:
            yield from _facts(item)
    else:
        yield schema if isinstance(schema, str) else json.dumps(schema)


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.lower()))


def _shows_verbatim(text: str, tools: Chat) -> bool:
    """Whether each schema is printed as JSON or as Python, in any spacing."""
    schemas = [tool["function"]["parameters"] for tool in tools]
    if _in_order(text, list(map(_dumps, schemas))):  # The usual case, and much the quickest.
        return True
    text = "".join(text.split())
    return any(_in_order(text, ["".join(spell(schema).split()) for schema in schemas]) for spell in (_dumps, str))


def _in_order(text: str, pieces: list[str]) -> bool:
    position = 0
    return all((position := text.find(piece, position)) >= 0 for piece in pieces)
