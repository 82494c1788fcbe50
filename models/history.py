"""Rewrites a history into messages that the template prints in full.

Templates drop or refuse past calls in many ways, so calls are always written here, into the content.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from strictcall.models.conversation import Message
from strictcall.models.families import Envelope, Thinking
from strictcall.models.template import Abilities, Chat


@dataclass(frozen=True)
class HistoryWriter:
    abilities: Abilities
    envelope: Envelope
    quote: Callable[[str], str]

    def write(self, messages: Sequence[Message], instructions: str, thinking: Thinking | None) -> Chat:
        """`instructions` are our own, and join the system message."""
        chat = [self._write_message(message, thinking) for message in _results_in_call_order(messages)]
        opening = next((i for i, message in enumerate(chat) if message["role"] != "system"), len(chat))
        system = paragraphs(*(message["content"] for message in chat[:opening]), instructions)
        chat = chat[opening:]

        for message in chat:
            if message["role"] == "system" and not self.abilities.late_system:
                message.update(role="user", content=f"System message: {message['content']}")
            elif message["role"] == "tool" and not self.abilities.tool_results:
                message.update(role="user", content=f"<tool_response>\n{message['content']}\n</tool_response>")
        if opening or system:
            chat.insert(0, {"role": "system" if self.abilities.system else "user", "content": system})
        return chat if self.abilities.repeated_roles else _alternating(chat)

    def _write_message(self, message: Message, thinking: Thinking | None) -> dict[str, Any]:
        written: dict[str, Any] = {"role": message.role}
        content = self.quote(message.content)
        if message.calls:
            calls = ((self.quote(call.name), self.quote(_respell(call.arguments))) for call in message.calls)
            content += (self.envelope.after_content if content else "") + self.envelope.write(calls)
        if reasoning := self.quote(message.reasoning):
            if self.abilities.reasoning:
                written["reasoning_content"] = reasoning
            else:
                content = thinking.write(reasoning) + content if thinking else paragraphs(reasoning, content)
        if message.role == "tool":
            written["tool_call_id"] = self.quote(message.call_id)
        return written | {"content": content}


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _respell(arguments: str) -> str:
    """In the model's own spacing. What is not JSON, such as a call that was cut short, is shown as a string."""
    try:
        return json.dumps(json.loads(arguments.strip() or "{}"), ensure_ascii=False, allow_nan=False)
    except (ValueError, RecursionError):
        return json.dumps(arguments, ensure_ascii=False)


def _results_in_call_order(messages: Sequence[Message]) -> Iterable[Message]:
    """These formats print no ids, so only its position ties a result to its call."""
    positions: dict[str, int] = {}
    for is_result, run in groupby(messages, lambda message: message.role == "tool"):
        if is_result:
            results = list(run)
            if all(result.call_id in positions for result in results):
                results.sort(key=lambda result: positions[result.call_id])
            yield from results
        else:
            others = list(run)
            positions = {call.id: i for i, call in enumerate(call for other in others for call in other.calls)}
            yield from others


def _alternating(chat: Chat) -> Chat:
    """For templates that insist on user, assistant, user and so on."""
    merged = []
    for _, run in groupby(chat, lambda message: message["role"]):
        same_role = list(run)
        merged.append(same_role[-1] | {"content": paragraphs(*(message["content"] for message in same_role))})
    first = int(merged[0]["role"] == "system")
    if first < len(merged) and merged[first]["role"] == "assistant":
        merged.insert(first, {"role": "user", "content": ""})
    return merged
