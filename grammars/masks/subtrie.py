"""The work that all grammars of one vocabulary share: what each lexeme makes of each part of the trie."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from strictcall.grammars.masks.trie import ROOT, Trie

ENTRY_BYTES = 320  # one memo entry, with its key and the objects that it holds


class TokenSet:
    """A shared set of tokens, interned, so that a tuple of them names a mask. Small ones list their tokens."""

    __slots__ = ("bits", "listed")

    def __init__(self, listed: tuple[int, ...] = (), bits: bytes | None = None) -> None:
        self.listed, self.bits = listed, bits

    def __iter__(self) -> Any:
        if self.bits is None:
            return iter(self.listed)
        return iter(np.flatnonzero(np.unpackbits(np.frombuffer(self.bits, np.uint8), bitorder="little")).tolist())


NO_TOKENS = TokenSet()


class Subtrie:
    """What remains of some tokens once part of them is read: all that lies below some nodes of the trie."""

    def __init__(self, shared: Shared, nodes: tuple[int, ...]) -> None:
        self.shared, self.nodes = shared, np.array(nodes, np.int32)
        self.memo: dict[Any, Any] = {}
        self.ends = shared.token_set(shared.trie.tokens_at(nodes))
        self.span = sum(map(shared.trie.ends.__getitem__, nodes)) - sum(nodes)  # these nodes and all below them
        self.at_boundary = nodes[0] == ROOT  # nothing is read yet, so a special token may come instead
        self.goes_on = self.at_boundary or self.span > len(nodes)

    @cached_property
    def children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for node in self.nodes.tolist():
            for byte, child in self.shared.trie.edges(node):
                children.setdefault(byte, []).append(child)
        self.shared.size += 100 * len(children) + 40 * sum(map(len, children.values()))
        return children

    def remember(self, key: Any, value: Any, size: int = 0) -> Any:
        self.shared.size += ENTRY_BYTES + size
        self.memo[key] = value
        return value

    def path(self, word: bytes) -> tuple[tuple[int, ...], Subtrie | None, int]:
        """The tokens that end within `word`, what remains of those that reach its end, and how far any token goes."""
        passed: list[int] = []
        reached, most, rest = [], -1, word[1:]
        for child in self.children[word[0]]:
            node, steps = self.shared.trie.descend(child, rest, passed)
            most = max(most, steps)
            if steps == len(rest):
                reached.append(node)
        below = self.shared.subtrie(reached) if reached else None
        return self.remember(word, (tuple(passed), below, 1 + most), len(word) + 40 * len(passed))

    def without(self, other: Subtrie) -> Subtrie | None:
        known = self.memo.get(other)
        if known is None:
            rest = set(self.nodes.tolist()).difference(other.nodes.tolist())
            known = self.remember(other, (self.shared.subtrie(rest),))
        return known[0]


class Shared:
    """Interns token sets, subtries and mask rows, and keeps count of the memory that they take."""

    LISTED = 64  # a larger set is a bit set

    def __init__(self, trie: Trie, spellings: list[bytes]) -> None:
        self.trie, self.spellings, self.row_bytes = trie, spellings, trie.row_bytes
        self.lasting: dict[Any, Any] = {}  # a few tables that are too slow to build again
        self.clear()

    def clear(self) -> None:
        """Start afresh. What is in use stays right, as nothing here ever changes its meaning."""
        self.size = self.reported = 0
        self._held: set[object] = set()
        self.loops: dict[Any, set[int]] = {}
        self._sets: dict[tuple[int, ...] | bytes, TokenSet] = {(): NO_TOKENS}
        self._rows: dict[tuple[TokenSet, ...], memoryview] = {}
        previous: dict[tuple[int, ...], Subtrie] = getattr(self, "_subtries", {})
        self.root = Subtrie(self, (ROOT,))
        self._subtries: dict[tuple[int, ...], Subtrie] = {(ROOT,): self.root}
        for subtrie in list(previous.values()):
            subtrie.memo.clear()  # memos hold cycles, which would wait for the garbage collector

    def hold(self, owner: object, size: int) -> None:
        """Count, once, something that a memo's key keeps alive."""
        if owner not in self._held:
            self._held.add(owner)
            self.size += size

    def subtrie(self, nodes: Iterable[int]) -> Subtrie | None:
        key = tuple(sorted(set(nodes)))
        if not key:
            return None
        subtrie = self._subtries.get(key)
        if subtrie is None:
            self.size += 3 * ENTRY_BYTES + 48 * len(key)
            subtrie = self._subtries[key] = Subtrie(self, key)
        return subtrie

    def token_set(self, tokens: list[int]) -> TokenSet:
        if len(tokens) > self.LISTED:
            bits = np.zeros(8 * self.row_bytes, bool)
            bits[tokens] = True
            return self.bit_set(np.packbits(bits, bitorder="little"))
        key = tuple(sorted(tokens))
        if key not in self._sets:
            self.size += ENTRY_BYTES + 40 * len(key)
        return self._sets.setdefault(key, TokenSet(listed=key))

    def bit_set(self, bits: np.ndarray) -> TokenSet:
        key = bits.tobytes()
        if key not in self._sets:
            self.size += ENTRY_BYTES + len(key)
        return self._sets.setdefault(key, TokenSet(bits=key))

    def row(self, sets: tuple[TokenSet, ...]) -> memoryview:
        """The union of these sets, as the bytes of a mask."""
        row = self._rows.get(sets)
        if row is None:
            bits = np.zeros(self.row_bytes, np.uint8)
            row = bits.data
            for each in sets:
                if each.bits is not None:
                    bits |= np.frombuffer(each.bits, np.uint8)
                for token in each.listed:
                    row[token >> 3] |= 1 << (token & 7)
            self.size += ENTRY_BYTES
            row = self._rows[sets] = memoryview(self.bit_set(bits).bits or b"")
        return row
