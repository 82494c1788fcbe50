"""Attention for a pass that holds the tokens of several requests end to end, each with a memory of its own.

A *memory* is one tensor of [layer, key or value, head, token, width], with room for more tokens. A pass writes into it
in place, and to go back is to write over what a wrong guess has left.
"""

from collections.abc import Sequence
from itertools import count
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from strictcall.models.embedded.network import Feed

TOKENS = 3  # A memory's axis.
BLOCK = 64  # Tokens. A memory is copied in whole blocks, so a kernel may order each as it likes.
SPARE_TOKENS = 256
ALIGNMENT = 64  # Bytes in a line of the cache.


def whole_blocks(tokens: int) -> int:
    return -(-tokens // BLOCK) * BLOCK


def large_empty(like: Tensor, *shape: int) -> Tensor:
    """NumPy asks Linux for huge pages, which are filled and read faster than the small ones that torch gets."""
    if not like.is_cpu:
        return like.new_empty(shape)
    room = np.empty(prod(shape) * like.element_size() + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return torch.from_numpy(room[start : start - ALIGNMENT]).view(like.dtype).view(shape)


def new_memory(like: Tensor, tokens: int) -> Tensor:
    """With room to grow by a share of its length, so that a long reply is copied only now and then."""
    layers, _, heads, _, width = like.shape
    return large_empty(like, layers, 2, heads, whole_blocks(tokens + max(SPARE_TOKENS, tokens // 4)), width)


class Attention:
    """One pass's attention. Each layer calls it in turn."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._feeds, self._layers = feeds, count()
        self._spans: list[_Span] = []
        self._lengths = [len(feed.tokens) for feed in feeds]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        layer, (_, heads, tokens, width) = next(self._layers), key.shape
        groups = query.size(1) // heads
        self._spans = self._spans or [_Span(feed, groups) for feed in self._feeds]
        # The query heads that share a key head pose as further tokens of one head, so its keys are read only once.
        queries = query.view(heads, groups, tokens, width).transpose(1, 2).reshape(1, heads, -1, width)
        queries_of = queries.split([length * groups for length in self._lengths], 2)
        shares = zip(self._spans, queries_of, torch.cat((key, value)).split(self._lengths, 2), strict=True)
        output = torch.cat([span.attend(layer, queries, news, scale) for span, queries, news in shares], 2)
        return output.view(heads, tokens, -1).transpose(0, 1).reshape(1, tokens, -1, width)


class _Span:
    """One request's tokens in a pass. Its views serve all layers, as making them costs more than using them."""

    def __init__(self, feed: Feed, groups: int) -> None:
        start, length, memory = feed.position, len(feed.tokens), feed.state
        self._slots = memory.narrow(TOKENS, start, length).unbind()
        self._keys, self._values = (half.unbind() for half in memory.narrow(TOKENS, 0, start + length).split(1, 1))
        self._mask = None
        if length > 1:
            ahead = memory.new_full((length, start + length), -torch.inf).triu_(start + 1)
            self._mask = ahead[:, None].expand(-1, groups, -1).flatten(0, 1)

    def attend(self, layer: int, queries: Tensor, news: Tensor, scale: float) -> Tensor:
        self._slots[layer].copy_(news)
        return scaled_dot_product_attention(queries, self._keys[layer], self._values[layer], self._mask, scale=scale)


def attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, attention: Attention, **options: Any
) -> tuple[Tensor, None]:
    """What transformers' layers call. `attention` comes down to them from the model's caller."""
    if any(options.get(name) is not None for name in ("sliding_window", "softcap", "s_aux")):
        raise NotImplementedError("this is not plain attention")
    return attention(query, key, value, options.get("scaling") or query.size(-1) ** -0.5), None
