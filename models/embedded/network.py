"""What the engine asks of a model: one forward pass over some tokens of each of several requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol

import torch
from torch import Tensor


@dataclass
class Feed:
    """One request's share of a pass."""

    tokens: Sequence[int]
    position: int = 0
    state: Any = None
    """What the network remembers of the `position` tokens before. The pass replaces it."""

    wanted: Sequence[tuple[int, Tensor | None]] = ((-1, None),)
    """The logits to return: an index into `tokens`, and the ids to score after that token, or None for all."""


def spans(feeds: Sequence[Feed]) -> list[slice]:
    """Where each feed's tokens lie, when all are end to end."""
    return [slice(*span) for span in pairwise(accumulate((len(feed.tokens) for feed in feeds), initial=0))]


def all_wanted(feeds: Sequence[Feed]) -> list[tuple[int, Tensor | None]]:
    """The feeds' `wanted`, with indices into all their tokens."""
    return [
        (span.start + index % len(feed.tokens), ids)
        for feed, span in zip(feeds, spans(feeds), strict=True)
        for index, ids in feed.wanted
    ]


class PrefixCache(Protocol):
    """States kept from earlier requests, so that a shared beginning is computed once. Used by one thread."""

    @property
    def size(self) -> int:
        """In bytes. Any thread may ask."""

    def find(self, salt: str, tokens: Sequence[int]) -> tuple[int, Any]:
        """The longest known beginning of `tokens`: its length, and a state of the caller's own."""

    def keep(self, salt: str, tokens: Sequence[int], state: Any) -> None:
        """Keeps a copy of `state`, which has seen `tokens`."""


class Network(Protocol):
    device: torch.device
    width: int
    can_resume: bool
    """Whether several tokens can follow a state in one pass, as chunked prompts and prefix reuse need."""

    is_flat: bool
    """Whether requests share a pass, any token has logits, and a state can go back to an earlier position."""

    def forward(self, feeds: Sequence[Feed]) -> list[Tensor]:
        """The wanted logits, in order."""

    def new_prefix_cache(self, capacity: int) -> PrefixCache: ...
