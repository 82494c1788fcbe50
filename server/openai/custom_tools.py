"""Custom tools take raw text. To the model, each is a function of one string, which it writes like any other call."""

import json
import re
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from dataclasses import replace
from typing import Literal, TypeVar

from pydantic import Field

from strictcall.models.conversation import Call, Tool
from strictcall.models.events import CallArguments, CallEnd, CallStart
from strictcall.server.body import Fields
from strictcall.server.translation import as_text

Event = TypeVar("Event")

OPENING = re.compile(r'[^:]*:\s*"')
# An escape that has not all come is left for later, and so is the first half of a surrogate pair.
WHOLE_CHARACTERS = re.compile(r'(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u[dD][89abAB]\w\w\\u\w{4})*+')


class Grammar(Fields):
    syntax: Literal["lark", "regex"]
    definition: str = Field(min_length=1)

    def as_lark(self) -> str:
        """Lark's regular expressions are Rust's and match whole, as OpenAI's do. A bare slash would end one."""
        if self.syntax == "lark":
            return self.definition
        escaped = re.sub(r"\\.|/", lambda found: r"\/" if found[0] == "/" else found[0], self.definition)
        return f"start: /{escaped}/"

    def in_words(self) -> str:
        if self.syntax == "lark":
            return "Text that follows the Lark grammar in x-lark."
        return f"Text that matches the regular expression {self.definition}"


def custom_tool(name: str, description: str, grammar: Grammar | None) -> Tool:
    text = {"type": "string", "description": "The tool's whole input, as raw text."}
    if grammar:
        text |= {"description": grammar.in_words(), "x-lark": grammar.as_lark()}
    schema = {"type": "object", "properties": {"input": text}, "required": ["input"], "additionalProperties": False}
    return Tool(name, description, schema)


def custom_call(name: str, text: str, id: str) -> Call:
    return Call(name, as_text({"input": text}), id)


class InputReader:
    """The text inside `{"input": "..."}`, from any split of it."""

    def __init__(self) -> None:
        self._held, self._inside = "", False

    def feed(self, piece: str) -> str:
        self._held += piece
        if not self._inside:
            if not (opening := OPENING.match(self._held)):
                return ""
            self._held, self._inside = self._held[opening.end() :], True
        ready = WHOLE_CHARACTERS.match(self._held)
        assert ready
        self._held = self._held[ready.end() :]
        return json.loads(f'"{ready[0]}"')


async def unwrap_inputs(events: AsyncGenerator[Event, None], names: Collection[str]) -> AsyncGenerator[Event, None]:
    """The same events, with raw text for the arguments of the tools named."""
    reader = None
    async with aclosing(events):
        async for event in events:
            if isinstance(event, CallStart):
                reader = InputReader() if event.name in names else None
            elif reader and isinstance(event, CallArguments):
                if not (event := replace(event, text=reader.feed(event.text))).text:
                    continue
            elif reader and isinstance(event, CallEnd):
                event, reader = replace(event, arguments=json.loads(event.arguments)["input"]), None
            yield event
