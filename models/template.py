"""A model's chat template, and what probing it with made-up conversations shows."""

import json
import re
from dataclasses import dataclass
from typing import Any

from strictcall.models.families import FAMILIES, Envelope, Family, Thinking

Chat = list[dict[str, Any]]

_USER = {"role": "user", "content": "ProbeQuestion"}
_ANSWER = {"role": "assistant", "content": "ProbeAnswer"}
_CALLS = [("probe_one", {"key": "ProbeFirst"}), ("probe_two", {"key": "ProbeSecond"})]
_SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}
_TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A probe.", "parameters": _SCHEMA}}
    for name, _ in _CALLS
]


class TemplateError(Exception):
    """The template refused a conversation, or broke on it."""


@dataclass(frozen=True)
class Abilities:
    """What a template prints. The rest it drops or refuses, so the history must say it another way."""

    system: bool
    late_system: bool
    tool_results: bool
    reasoning: bool
    repeated_roles: bool


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.reasons = Thinking().open in self._probe([_USER]) or Thinking().close in str(tokenizer.chat_template)
        self.ending = self._probe([_USER, _ANSWER], prompt=False).partition("ProbeAnswer")[2].strip()
        """What follows the content of an assistant's turn."""

        system, late, again = ({"role": "system", "content": f"Probe{word}"} for word in ("Rule", "Late", "Again"))
        results = [{"role": "tool", "content": f"ProbeResult{n}", "tool_call_id": f"probe000{n}"} for n in (1, 2)]
        self.abilities = Abilities(
            system=self._prints([system, _USER]),
            late_system=self._prints([system, late, _USER, _ANSWER, again, _USER]),
            tool_results=self._prints([_USER, _ANSWER, *results]),
            reasoning="ProbeThought" in self._probe([_USER, _ANSWER | {"reasoning_content": "ProbeThought"}]),
            repeated_roles=self._prints([_USER, _USER | {"content": "ProbeAgain"}]),
        )

    def render(self, chat: Chat, tools: Chat | None = None, thinking: bool = False, prompt: bool = True) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                chat, tools=tools or None, add_generation_prompt=prompt, tokenize=False, enable_thinking=thinking
            )
        except Exception as error:  # A template is a program, and can raise anything.
            raise TemplateError(str(error)) from error

    def detect_family(self, model_name: str) -> Family | None:
        """The row that the template writes calls in, or else tells the model to. None rather than a guess."""
        turn, prompt = self._turn_with_calls(), self._probe([_USER], _TOOLS)
        if "ProbeFirst" in turn:
            rows = [row for row in FAMILIES.values() if self._is_all_of(turn, row.envelope, prompt)]
        elif "probe_one" in prompt:
            rows = [row for row in FAMILIES.values() if _is_taught(row.envelope, prompt)]
        else:
            rows = [row for row in FAMILIES.values() if row.hint and re.search(row.hint, f"{model_name}\n{prompt}")]

        def likeness(row: Family) -> tuple[bool, ...]:
            same_gap = row.thinking is not None and prompt.endswith(row.thinking.write(""))
            return (row.thinking is not None) == self.reasons, same_gap, self.ending.startswith(row.stop)

        return max(rows, key=likeness, default=None)

    def _turn_with_calls(self) -> str:
        """What follows the question when the answer is two calls. Templates differ on the arguments' type."""
        for spell in (dict, json.dumps):
            calls = [
                {"id": f"probe000{n}", "type": "function", "function": {"name": name, "arguments": spell(arguments)}}
                for n, (name, arguments) in enumerate(_CALLS)
            ]
            text = self._probe([_USER, {"role": "assistant", "content": "", "tool_calls": calls}], _TOOLS, prompt=False)
            if "ProbeFirst" in text:
                return text.partition("ProbeQuestion")[2]
        return ""

    def _is_all_of(self, turn: str, envelope: Envelope, prompt: str) -> bool:
        """One format can fit inside another's markers, so no text around the calls may be left unexplained."""
        before, calls, after = turn.partition(envelope.write((name, json.dumps(value)) for name, value in _CALLS))
        header = prompt.partition("ProbeQuestion")[2]
        return bool(calls) and _bare(before) == _bare(header) and after.strip() == self.ending

    def _prints(self, chat: Chat) -> bool:
        text = self._probe(chat)
        return all(message["content"] in text for message in chat)

    def _probe(self, chat: Chat, tools: Chat | None = None, prompt: bool = True) -> str:
        try:
            return self.render(chat, tools, prompt=prompt)
        except TemplateError:
            return ""


def _bare(header: str) -> str:
    return "".join(header.replace(Thinking().open, "").replace(Thinking().close, "").split())


def _is_taught(envelope: Envelope, prompt: str) -> bool:
    """Whether the prompt shows an example call, with any placeholders for the name and the arguments."""
    parts = (envelope.open + envelope.head.rstrip('"'), envelope.middle.lstrip('"'), envelope.tail + envelope.close)
    return re.search(".+".join(map(re.escape, parts)), prompt) is not None
