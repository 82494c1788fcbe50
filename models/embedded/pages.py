"""A prefix cache for the flat network: a tree of pages, so that what many prompts share is stored once."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq

import torch
from torch import Tensor

from strictcall.models.embedded.attention import BLOCK, TOKENS, large_empty, new_memory

SLAB_BYTES, MOST_IN_SLAB = 64 << 20, 256

Key = tuple[str, tuple[int, ...]]  # A salt, and a page's tokens: one block of them, or fewer in a last page.


class _Siblings(dict[Key, "_Page"]):
    """Each question after one system prompt adds a page here, so they are many, and are also kept in order."""

    def __init__(self) -> None:
        self._ordered: list[Key] = []

    def add(self, page: _Page) -> None:
        self[page.key] = page
        insort(self._ordered, page.key)

    def remove(self, page: _Page) -> None:
        del self[page.key], self._ordered[bisect_left(self._ordered, page.key)]

    def nearest(self, key: Key) -> list[_Page]:
        """One of them shares the longest beginning with the key."""
        at = bisect_left(self._ordered, key)
        return [self[each] for each in self._ordered[max(0, at - 1) : at + 1]]


@dataclass(eq=False)
class _Page:
    key: Key
    memory: Tensor
    siblings: _Siblings
    children: _Siblings = field(default_factory=_Siblings)


class Pages:
    def __init__(self, capacity: int) -> None:
        self._capacity, self._page_bytes = capacity, 0
        self._free: list[Tensor] = []
        self._first = _Siblings()
        self._by_use: OrderedDict[_Page, None] = OrderedDict()  # The oldest first, and a page before its parent.

    @property
    def size(self) -> int:
        return len(self._by_use) * self._page_bytes

    @torch.inference_mode()
    def find(self, salt: str, tokens: Sequence[int]) -> tuple[int, Tensor | None]:
        path, length = self._follow(salt, tokens)
        if not path:
            return 0, None
        self._touch(path)
        memory = new_memory(path[0].memory, len(tokens))
        for index, page in enumerate(path):
            memory.narrow(TOKENS, index * BLOCK, BLOCK).copy_(page.memory)
        return length, memory

    @torch.inference_mode()
    def keep(self, salt: str, tokens: Sequence[int], state: Tensor) -> None:
        self._page_bytes = state.narrow(TOKENS, 0, BLOCK).nbytes
        most = self._capacity // self._page_bytes
        tokens = tokens[: most * BLOCK]
        path, length = self._follow(salt, tokens)
        if length < len(tokens):
            if length % BLOCK and len((last := path.pop()).key[1]) == length % BLOCK:
                self._drop(last)  # It is the beginning of the page that takes its place.
            self._touch(path)
            starts = range(len(path) * BLOCK, len(tokens), BLOCK)
            while len(self._by_use) + len(starts) > most:
                self._drop(next(iter(self._by_use)))
            for start in starts:
                key, siblings = (salt, tuple(tokens[start : start + BLOCK])), path[-1].children if path else self._first
                siblings.add(page := _Page(key, self._stored(state.narrow(TOKENS, start, BLOCK), most), siblings))
                self._by_use[page] = None
                path.append(page)
        self._touch(path)

    def _follow(self, salt: str, tokens: Sequence[int]) -> tuple[list[_Page], int]:
        """The pages that hold the longest known beginning, and its length, which may end inside the last page."""
        path: list[_Page] = []
        pages, rest = self._first, tuple(tokens[:BLOCK])
        while len(rest) == BLOCK and (page := pages.get((salt, rest))):
            path.append(page)
            pages, rest = page.children, tuple(tokens[len(path) * BLOCK : (len(path) + 1) * BLOCK])
        near = (page for page in pages.nearest((salt, rest)) if page.key[0] == salt and page.key[1][:1] == rest[:1])
        shared = {page: _shared(page.key[1], rest) for page in near}
        if not shared:
            return path, len(path) * BLOCK
        return [*path, max(shared, key=shared.__getitem__)], len(path) * BLOCK + max(shared.values())

    def _stored(self, block: Tensor, most: int) -> Tensor:
        """Room is taken in slabs and used again. Pages allocated one by one would riddle the heap with holes."""
        if not self._free:
            count = min(SLAB_BYTES // block.nbytes + 1, MOST_IN_SLAB, most - len(self._by_use))
            self._free = list(large_empty(block, count, *block.shape))
        return self._free.pop().copy_(block)

    def _touch(self, path: list[_Page]) -> None:
        for page in reversed(path):
            self._by_use.move_to_end(page)

    def _drop(self, page: _Page) -> None:
        del self._by_use[page]
        page.siblings.remove(page)
        self._free.append(page.memory)


def _shared(ours: Sequence[int], theirs: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, ours, theirs)))
