"""What the translators of more than one API need."""

import base64
import json
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import Field

from strictcall.models.conversation import Message, Tool
from strictcall.models.events import Usage

Temperature = Annotated[float, Field(ge=0, le=2)]
TopP = Annotated[float, Field(ge=0, le=1)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Seed = Annotated[int, Field(ge=-(2**63), lt=2**64)]
TopLogprobs = Annotated[int, Field(ge=0, le=20)]

EFFORTS: dict[str | None, Literal["low", "medium", "high"]] = {
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "high",
    "max": "high",
}
SIGNATURE_MARK = b"strictcall:"

as_text = json.JSONEncoder(ensure_ascii=False).encode
"""A JSON value as the model reads it."""


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def as_parts(content: Any) -> Any:
    """A string is short for one text part."""
    if not isinstance(content, str | list):
        raise ValueError("Input should be a string or an array of parts")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def function_tool(name: str, description: str, schema: Any, strict: bool = False) -> Tool:
    """With no schema, it takes no arguments."""
    return Tool(name, description, strict=strict) if schema is None else Tool(name, description, schema, strict)


def join_turns(pieces: Iterable[Message], assistant_gap: str) -> tuple[Message, ...]:
    """Messages from an API that sends a turn in pieces. Neighbours of one role are one turn, but for tools' results."""
    messages: list[Message] = []
    for role, run in groupby(pieces, lambda piece: piece.role):
        if len(turn := list(run)) == 1 or role == "tool":
            messages += turn
        else:
            gap = assistant_gap if role == "assistant" else "\n"
            content = gap.join([piece.content for piece in turn if piece.content])
            reasoning = gap.join([piece.reasoning for piece in turn if piece.reasoning])
            messages.append(Message(role, content, reasoning, tuple([call for piece in turn for call in piece.calls])))
    return tuple(messages)


def total_usage(choices: Sequence[Usage]) -> Usage:
    """The choices share one prompt. What one of them computed and the others reused was not cached."""
    return Usage(
        prompt_tokens=choices[0].prompt_tokens,
        completion_tokens=sum(usage.completion_tokens for usage in choices),
        cached_tokens=min(usage.cached_tokens for usage in choices),
        reasoning_tokens=sum(usage.reasoning_tokens for usage in choices),
    )


def to_signature(reasoning: str) -> str:
    """Reasoning that a client asked not to see, in a field that it sends back. It is encoded, and no secret."""
    return base64.b64encode(SIGNATURE_MARK + reasoning.encode()).decode()


def from_signature(signature: str) -> str:
    """Another server's signature holds nothing for us. Either alphabet is read, as Google's SDK swaps them."""
    with suppress(ValueError):
        if signature and (data := base64.urlsafe_b64decode(signature + "==")).startswith(SIGNATURE_MARK):
            return data.removeprefix(SIGNATURE_MARK).decode()
    return ""
