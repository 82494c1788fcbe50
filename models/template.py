"""A model's chat template, and what probing it with made-up conversations shows."""

import json
from enum import Enum, auto
from typing import Any

from strictcall.models.effort import Switches
from strictcall.models.families import Family, PastCall, Thinking

Chat = list[dict[str, Any]]

QUESTION = {"role": "user", "content": "ProbeQuestion"}
ANSWER = {"role": "assistant", "content": "ProbeAnswer"}
_SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}
TOOLS: Chat = [
    {"type": "function", "function": {"name": name, "description": "A probe.", "parameters": _SCHEMA}}
    for name in ("probe_one", "probe_two")
]


class TemplateError(Exception):
    """The template refused a conversation, or broke on it."""


class CallStyle(Enum):
    """How a template wants the arguments of a past call."""

    OBJECT = auto()
    TEXT = auto()

    def message(self, family: Family, calls: list[PastCall]) -> dict[str, Any]:
        def listed(call: PastCall) -> dict[str, Any]:
            arguments = json.dumps(call.arguments, ensure_ascii=False) if self is CallStyle.TEXT else call.arguments
            return {
                "id": family.id_of(call),
                "type": "function",
                "function": {"name": call.name, "arguments": arguments},
            }

        return {"role": "assistant", "content": "", "tool_calls": list(map(listed, calls))}


class Template:
    """The tokenizer's template, or else the prompt that the family's row holds."""

    def __init__(self, tokenizer: Any, family: Family | None = None) -> None:
        self._tokenizer, self._query = tokenizer, family.query if family else ""
        self._own = family.template if family else ""
        self.source = self._own or str(tokenizer.chat_template or "")
        self._no_tools: Chat | None = None
        if not self.probe([QUESTION]):  # Some loop over the tools without asking whether there are any.
            self._no_tools = []
        self.switches = Switches(lambda **variables: self.probe([QUESTION], **variables))
        turn = self.probe([QUESTION, ANSWER], add_generation_prompt=False)
        self.ending = turn.partition(ANSWER["content"])[2].strip()
        """What follows the content of an assistant's turn."""

    def render(self, chat: Chat, tools: Chat | None = None, **variables: Any) -> str:
        if self._query and tools:
            chat, tools = [{"role": "user", "content": self.fill(self._query, chat, tools)}], None
        return self.fill(self._own or None, chat, tools or self._no_tools, **variables)

    def fill(self, source: str | None, chat: Chat, tools: Chat | None, **variables: Any) -> str:
        """Any Jinja text, in the sandbox and with the filters of a chat template."""
        variables = {"add_generation_prompt": True} | variables
        try:
            return self._tokenizer.apply_chat_template(chat, tools, chat_template=source, tokenize=False, **variables)
        except Exception as error:  # A template is a program, and can raise anything.
            raise TemplateError(str(error)) from error

    def probe(self, chat: Chat, tools: Chat | None = None, **variables: Any) -> str:
        try:
            return self.render(chat, tools, **variables)
        except TemplateError:
            return ""

    def prints(self, chat: Chat) -> bool:
        """Whether each message's content is printed, in order."""
        text, position = self.probe(chat, TOOLS) or self.probe(chat), 0
        return all((position := text.find(message["content"], position)) >= 0 for message in chat) and bool(text)

    def knows(self, thinking: Thinking) -> bool:
        """Some templates hold only `</think>`, where they cut past reasoning off."""
        return thinking.open.strip() in self.source or thinking.open.replace("<", "</") in self.source
