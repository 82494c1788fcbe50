"""Where a parse stands, and the two things done from there: read a token, and find every token that can be read.

A position is `(node, then)`: what is being read, and what comes after it. `then` is `(resume, detail, outer)`, and
`resume(detail, outer)` builds the next positions when they are needed. `outer` holds the `then`s of the enclosing
level: several, where alternatives share one nested value. All are immutable and compare by value, so equal parses
meet in one cached state. Every position can be completed, so a token is allowed if any position is left after it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Protocol

from strictcall.grammars.masks.subtrie import Shared, Subtrie, TokenSet
from strictcall.grammars.masks.trie import Trie, TrieArrays

Outer = frozenset["Then"]
Then = tuple[Callable[[Any, Outer], list["Position"]], Any, Outer]
Position = tuple["Node", Then]

NOWHERE: Outer = frozenset()


class Node(Protocol):
    @property
    def lasting(self) -> bool:
        """Whether states that hold this node are worth caching. Long counts and texts seldom come again."""

    def feed(self, at: int, then: Then, step: Step) -> None:
        """Read `step.data` from `at`. If nothing is left of it, go past this node where that takes no byte."""

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        """Find the tokens below `trie` that can be read from here."""


class Step:
    """The reading of one token's bytes."""

    __slots__ = ("data", "marks", "positions", "resumed")

    def __init__(self, positions: Iterable[Position], data: bytes, at: int = 0) -> None:
        self.data = data
        self.positions: list[Position] = []
        self.marks: list[tuple[Mark, Then, int]] = []
        self.resumed: set[tuple[Then, int]] = set()
        for node, then in positions:
            node.feed(at, then, self)

    def resume(self, then: Then, at: int) -> None:
        """Go on with `then`, as a node has ended before `data[at]`."""
        if (then, at) in self.resumed:
            return
        self.resumed.add((then, at))
        positions = then[0](then[1], then[2])
        if 0 < at == len(self.data):
            self.positions += positions
        else:
            for node, then in positions:
                node.feed(at, then, self)


class Found:
    """The search for a mask. A doubtful token may or may not be allowed: only reading it will tell."""

    __slots__ = ("_doubtful", "marks", "resumed", "sets", "special", "tokens")

    def __init__(self, positions: Iterable[Position] = (), trie: Any = None) -> None:
        self.sets: list[TokenSet] = []
        self.tokens: list[int] = []
        self.special: list[int] = []
        self.marks: list[Subtrie] = []
        self.resumed: set[tuple[Then, Subtrie]] = set()
        self._doubtful: Found | None = None
        for node, then in positions:
            node.collect(trie, then, self)

    @property
    def doubtful(self) -> Found:
        if self._doubtful is None:
            self._doubtful = Found()
            self._doubtful.marks = self.marks
        return self._doubtful

    def doubts(self) -> set[int]:
        return set() if self._doubtful is None else self._doubtful.everything()

    def everything(self) -> set[int]:
        """Every token that may be allowed."""
        return self.doubts().union(self.tokens, self.special, *self.sets)

    def resume(self, then: Then, trie: Subtrie) -> None:
        """Go on with `then`, as a node has ended at `trie`."""
        self.sets.append(trie.ends)
        if (then, trie) not in self.resumed:
            self.resumed.add((then, trie))
            for node, then in then[0](then[1], then[2]):
                node.collect(trie, then, self)


class Mark:
    """A point that takes no bytes, where the walk stops and tells its caller."""

    lasting = True

    def __init__(self, meaning: object = None) -> None:
        self.meaning = meaning

    def feed(self, at: int, then: Then, step: Step) -> None:
        step.marks.append((self, then, at))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        if self.meaning is None:
            found.marks.append(trie)
        else:
            found.resume(then, trie)


class Special:
    """One whole token out of some, whatever it spells."""

    lasting = True

    def __init__(self, tokens: Iterable[int]) -> None:
        self.tokens = frozenset(tokens)

    def feed(self, at: int, then: Then, step: Step) -> None:
        if not step.data:
            step.positions.append((self, then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        if trie.at_boundary:
            found.special += self.tokens


def merged(positions: list[Position]) -> tuple[Position, ...]:
    """Join positions that differ only in what encloses them. Nested alternatives would otherwise multiply."""
    if len(positions) == 1:
        return (positions[0],)
    outers: dict[tuple[Node, Any, Any], Outer] = {}
    for node, (resume, detail, outer) in positions:
        known = outers.setdefault((node, resume, detail), outer)
        if known is not outer:
            outers[node, resume, detail] = known | outer
    return tuple([(node, (resume, detail, outer)) for (node, resume, detail), outer in outers.items()])


def leave(outer: Outer) -> list[Position]:
    """The positions of the enclosing level."""
    return [position for resume, detail, beyond in outer for position in resume(detail, beyond)]


@cache
def single_bytes() -> Subtrie:
    """A vocabulary in which each byte is a token."""
    return Shared(Trie(TrieArrays.of([bytes([byte]) for byte in range(256)])), 8).root


def next_bytes(positions: Iterable[Position]) -> frozenset[int]:
    """Every byte that may come next, and perhaps some that a guard will refuse."""
    found = Found(positions, single_bytes())
    found.special.clear()
    return frozenset(found.everything())
