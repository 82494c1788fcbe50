"""Shows the model every schema that it will be held to, in the form that it was trained on."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from threading import Lock
from typing import Any, Literal

from cachetools import LRUCache, cached

from strictcall.models.exchanges import paragraphs
from strictcall.models.families import Family, PastCall
from strictcall.models.template import QUESTION, TOOLS, Chat, Template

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

_NO_ARGUMENTS = {"type": "object", "properties": {}, "required": []}
# A template that lists tools in a notation of its own shows these without naming them, or has no need of them.
_LAYOUT = {"properties", "items", "description", "enum", "default"}
_IMPLIED = {"type", "required", "title", "$schema", "additionalProperties"}


class ToolListing:
    def __init__(self, template: Template, family: Family, is_native: bool) -> None:
        self._template, self._family = template, family
        probed = _with(TOOLS[0], parameters=TOOLS[0]["function"]["parameters"] | {"minProperties": 1})
        text = template.probe([QUESTION], [probed])
        self.is_by_template = is_native and "probe_one" in text
        self._is_verbatim = _shows_verbatim(text, [probed])
        self._verdict = cached(LRUCache(8192), key=lambda schema: sha256(ascii(schema).encode()).digest(), lock=Lock())(
            self._judge
        )

    def for_template(self, tools: Chat) -> Chat:
        """Where the template's notation would leave out part of a schema, all of it joins the description."""
        return tools if self._is_verbatim else [self._completed(tool) for tool in tools]

    def is_shown(self, text: str, tools: Chat) -> bool:
        if self._is_verbatim:
            return _shows_verbatim(text, tools)
        return _in_order(text, [tool["function"]["name"] for tool in tools])

    def instructions(self, system: str | None, tools: Chat) -> str:
        """The system message, with the tools and the call format in it."""
        example = self._family.write([PastCall("tool_name", {"argument_name": "value"})]).strip("\n")
        source = self._family.instructions or INSTRUCTIONS
        return self._template.fill(source, [QUESTION], tools, system=system or "", example=example)

    def _completed(self, tool: dict[str, Any]) -> dict[str, Any]:
        function = {"description": ""} | tool["function"]
        if (verdict := self._verdict(schema := function["parameters"])) != "whole":
            note = f"JSON Schema of the arguments: {json.dumps(schema, ensure_ascii=False)}"
            function["description"] = paragraphs(function["description"], note)
        return _with(tool, **function | ({"parameters": _NO_ARGUMENTS} if verdict == "breaks" else {}))

    def _judge(self, schema: Any) -> Literal["whole", "part", "breaks"]:
        text, bare = (
            self._template.probe([QUESTION], [_with(TOOLS[0], parameters=s)]) for s in (schema, _NO_ARGUMENTS)
        )
        if not text:
            return "breaks"
        return "whole" if _words(" ".join(_facts(schema))) <= _words(text) - _words(bare) else "part"


def _with(tool: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return tool | {"function": tool["function"] | changes}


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
    spellings = (lambda schema: json.dumps(schema, ensure_ascii=False), str)
    if _in_order(text, list(map(spellings[0], schemas))):  # The usual case, and much the quickest.
        return True
    text = "".join(text.split())
    return any(_in_order(text, ["".join(spell(schema).split()) for schema in schemas]) for spell in spellings)


def _in_order(text: str, pieces: list[str]) -> bool:
    position = 0
    return all((position := text.find(piece, position)) >= 0 for piece in pieces)
