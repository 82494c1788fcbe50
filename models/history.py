"""Rewrites a history into messages that the template prints in full.

Templates drop, refuse or garble past calls in many ways, so the family's row always writes them. A template that lays
out results only after calls of its own is given stand-ins, whose text is then replaced by the real calls.
"""

import json
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any

from strictcall.grammars.jsontext import MAX_VALUE_NESTING, is_deeper
from strictcall.models.abilities import Abilities
from strictcall.models.conversation import Message
from strictcall.models.exchanges import Exchange, exchanges_of, paragraphs
from strictcall.models.families import Family, PastCall, Thinking
from strictcall.models.template import Chat, TemplateError

NO_RESULT = Message("tool", "(no result)")

_STAND_IN = secrets.token_hex(8)  # No user can spell it, and it never reaches a prompt.
_WORD = re.compile(r"(?<![\w/])[A-Za-z0-9]+\b")  # Not after a slash: templates take out switches such as /no_think.


@dataclass(frozen=True)
class HistoryWriter:
    abilities: Abilities
    family: Family
    quote: Callable[[Any], Any]

    def write(
        self, system: str | None, messages: Sequence[Message], thinking: Thinking | None, render: Callable[[Chat], str]
    ) -> str:
        """The prompt. `system` is already quoted. Raises `TemplateError` rather than lose anything."""
        role = "system" if self.abilities.system else "user"
        chat: Chat = [] if system is None else [{"role": role, "content": system}]
        numbers = count()
        for exchange in exchanges_of(messages, one_call_each=self.family.single):
            chat += self._write_exchange(exchange, thinking, numbers)
        chat = chat if self.abilities.repeated_roles else _alternating(chat)
        return _completed(render(chat), chat)

    def _write_exchange(self, exchange: Exchange, thinking: Thinking | None, numbers: Iterator[int]) -> Chat:
        message = exchange.message
        if message.role == "tool":
            return [self._write_result(message, None)]
        if message == Message("assistant") and not self.abilities.empty_turns:
            return []
        if message.role == "system" and not self.abilities.late_system:
            return [{"role": "user", "content": f"System message: {self.quote(message.content)}"}]
        calls = [PastCall(self.quote(c.name), self._arguments(c.arguments), next(numbers)) for c in message.calls]
        # A result is known by its place, so a call before an answered one must not go without.
        answers = dict(exchange.results)
        places = range(max(answers, default=-1) + 1)
        results = (self._write_result(answers.get(place, NO_RESULT), calls[place]) for place in places)
        return [self._write_message(message, calls, thinking), *results]

    def _write_message(self, message: Message, calls: list[PastCall], thinking: Thinking | None) -> dict[str, Any]:
        written: dict[str, Any] = {"role": message.role}
        content, reasoning = self.quote(message.content), self.quote(message.reasoning)
        if reasoning and self.abilities.reasoning:
            written |= {"reasoning_content": reasoning, "thinking": reasoning}
        elif reasoning and thinking is None:
            content = paragraphs(reasoning, content)
        content = self.family.write(calls, content) if calls else content
        if reasoning and thinking and not self.abilities.reasoning:
            content = thinking.write(reasoning) + content
        if not calls or (style := self.abilities.calls) is None:
            return written | {"content": content}

        # A template that numbers calls itself starts again in each message.
        first = calls[0].number if "$INDEX" in self.family.id else 0
        stand_ins = [PastCall(call.name, {"key": _STAND_IN}, call.number - first) for call in calls]
        return written | style.message(self.family, stand_ins) | {"swap": (self.family.write(stand_ins), content)}

    def _write_result(self, result: Message, call: PastCall | None) -> dict[str, Any]:
        content = self.quote(result.content)
        if call is None or not self.abilities.tool_results:
            return {"role": "user", "content": f"<tool_response>\n{content}\n</tool_response>"}
        return {"role": "tool", "content": content, "tool_call_id": self.family.id_of(call), "name": call.name}

    def _arguments(self, text: str) -> Any:
        """What is not a JSON object, such as a call that was cut short, is shown as a string."""
        try:
            value = json.loads(text.strip() or "{}")
            json.dumps(value, allow_nan=False)
        except (ValueError, RecursionError):
            value = text
        value = self.quote(text if is_deeper(value, MAX_VALUE_NESTING) else value)
        return value if isinstance(value, dict) or self.family.encoding is None else {"arguments": value}


def _completed(text: str, chat: Chat) -> str:
    """The text with real calls for their stand-ins. Each message's last word must be in it, in order."""
    pieces, copied, position = [], 0, 0
    for message in chat:
        content = message["content"]
        wanted, real = message.get("swap") or ("".join(_WORD.findall(content, max(0, len(content) - 80))[-1:]), None)
        # Some templates print the system message beside the last question.
        found = text.find(wanted, 0 if message["role"] == "system" else position)
        if found < 0:
            raise TemplateError(f"it drops a message of the {message['role']}")
        if message["role"] != "system":
            position = found + len(wanted)
        if real is not None:
            pieces += [text[copied:found], real]
            copied = position
    text = "".join(pieces) + text[copied:]
    if pieces and _STAND_IN in text:
        raise TemplateError("it prints a call twice")
    return text


def _alternating(chat: Chat) -> Chat:
    """For templates that insist on user, assistant, user and so on."""
    merged = []
    for role, run in groupby(chat, lambda message: message["role"]):
        same_role = list(run)
        if role != "tool" and len(same_role) > 1:
            if any("swap" in message for message in same_role):
                raise TemplateError("it takes no two turns of calls in a row")
            same_role = [same_role[-1] | {"content": paragraphs(*(message["content"] for message in same_role))}]
        merged += same_role
    first = int(merged[0]["role"] == "system")
    if first < len(merged) and merged[first]["role"] == "assistant":
        merged.insert(first, {"role": "user", "content": ""})
    return merged
