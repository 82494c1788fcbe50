"""The one stream of events that a choice yields. A whole reply is this stream, folded.

(Reasoning* Content* (CallStart CallArguments* CallEnd)* Finish), with Logprobs anywhere before Finish.
Only a turn that finishes as "length" can leave its last call without a CallEnd. No text is empty.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class Content:
    text: str


@dataclass(frozen=True)
class CallStart:
    """`index` counts the calls of this choice from 0. The `id` is given by the server, as each API has its style."""

    index: int
    name: str
    id: str = ""


@dataclass(frozen=True)
class CallArguments:
    index: int
    text: str


@dataclass(frozen=True)
class CallEnd:
    """The call is whole, and an independent validator has accepted its arguments."""

    index: int
    name: str
    arguments: str
    id: str = ""


@dataclass(frozen=True)
class Logprob:
    """A token's log-probability under the model alone: before the mask, biases, penalties and temperature."""

    text: str
    utf8: bytes
    """Exact, where `text` shows U+FFFD for part of a character."""

    logprob: float
    """Always finite."""

    top: tuple["Logprob", ...] = ()


@dataclass(frozen=True)
class Logprobs:
    """One entry for each token that wrote content. Sent only when asked for."""

    tokens: tuple[Logprob, ...]


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int = 0
    """The part of `prompt_tokens` that came from the prefix cache."""

    reasoning_tokens: int = 0
    """The part of `completion_tokens` that was reasoning."""


@dataclass(frozen=True)
class Finish:
    reason: Literal["stop", "tool_calls", "length"]
    usage: Usage
    stop_text: str | None = None
    """The stop string that ended the content, if one did."""


Event = Reasoning | Content | CallStart | CallArguments | CallEnd | Logprobs | Finish
