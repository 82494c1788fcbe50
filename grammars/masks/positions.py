"""Where a parse stands, and the two things done from there: read a token, and find every token that can be read.

A position is `(node, then)`: what is being read, and what comes after it. Nodes are immutable and compare by value.
Every position can be completed, so a token is allowed if any position is left after it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import Any, Protocol

from strictcall.grammars.masks.subtrie import Shared, Subtrie, TokenSet
from strictcall.grammars.masks.trie import Trie
from strictcall.grammars.pace import give_way

Position = tuple["Node", "Then"]
Recorded = dict[Hashable, Any] | None  # what each recorder has already found, as several may hold the same one
Resume = Callable[..., list[Position]]


class Node(Protocol):
    @property
    def nbytes(self) -> int | None:
        """What caching a state of this node takes beyond the usual, or None if it is unlikely to come again."""

    def feed(self, at: int, then: Then, step: Step) -> None:
        """Read `step.data` from `at`. With no data at all, go past this node if that takes no byte."""

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        """Find the tokens below `trie` that can be read from here."""


class Then:
    """What comes after a node: `resume(detail, outer)`, built once, when a parse or a mask first gets there.

    `outer` is what comes after the enclosing level, so a chain of these is the parser's stack.
    """

    __slots__ = ("built", "detail", "memo", "outer", "resume")

    def __init__(self, resume: Resume, detail: Any = None, outer: Any = None) -> None:
        self.resume, self.detail, self.outer = resume, detail, outer
        self.built: list[Position] | None = None
        self.memo: dict[Hashable, Any] = {}

    def ahead(self) -> list[Position]:
        positions = self.built
        if positions is None:
            positions = self.built = self.resume(self.detail, self.outer)
        return positions

    def given(self, text: bytes | None, keep: bool = True) -> list[Position]:
        """What comes after a node that records its text. No positions, if that text is refused.

        A mask covers many tokens at once, and passes None: the answer must then allow all that any text would.
        """
        positions = self.memo.get(text)
        if positions is None:
            positions = self.resume(self.detail, self.outer, text)
            if keep:
                self.memo[text] = positions
        return positions

    def nested(self, resume: Resume, detail: Any) -> Then:
        """The one `Then` of this kind inside this one, so that a loop comes back to states that it has seen."""
        return self.memo.get((resume, detail)) or self.memo.setdefault((resume, detail), Then(resume, detail, self))

    def forget(self) -> None:
        """Drop what is built here and further out. Loops make cycles, which would wait for the garbage collector."""
        then: Then | None = self
        while then is not None and (then is self or then.memo):
            then.built = None
            then.memo.clear()
            then = then.outer


def merged(positions: list[Position]) -> tuple[Position, ...]:
    """One position for each node. Nested alternatives would otherwise multiply."""
    if len(positions) == 1 or len(dict(positions)) == len(positions):
        return tuple(positions)
    thens: dict[Node, list[Then]] = {}
    for node, then in positions:
        thens.setdefault(node, []).append(then)
    return tuple([(node, _joined(each)) for node, each in thens.items()])


def _joined(thens: list[Then]) -> Then:
    """Any of these. Those that differ only in what encloses them become one."""
    members: dict[Then, None] = {}
    for then in thens:
        members |= dict.fromkeys(then.detail if then.resume is _any_of else (then,))
    if len(members) == 1:
        return thens[0]
    memo, key = min(members, key=id).memo, frozenset(members)
    joined = memo.get(key)
    if joined is None:
        alike: dict[tuple[Resume, Hashable], list[Then]] = {}
        for member in members:
            alike.setdefault((member.resume, member.detail), []).append(member)
        parts = [
            same[0] if len(same) == 1 else _joined([each.outer for each in same]).nested(*kind)
            for kind, same in alike.items()
        ]
        joined = memo[key] = parts[0] if len(parts) == 1 else Then(_any_of, tuple(parts))
    return joined


def _any_of(members: tuple[Then, ...], outer: None, *text: bytes | None) -> list[Position]:
    results = (member.given(text[0], False) if text else member.ahead() for member in members)
    return list(merged([position for positions in results for position in positions]))


class Step:
    """The reading of one token's bytes."""

    __slots__ = ("data", "marks", "positions", "recorded")

    def __init__(self, positions: Iterable[Position], data: bytes, at: int = 0, recorded: Recorded = None) -> None:
        self.data, self.recorded = data, recorded
        self.positions: list[Position] = []
        self.marks: tuple[tuple[Mark, Then, int], ...] = ()
        for node, then in positions:
            node.feed(at, then, self)

    def go_on(self, positions: list[Position], at: int) -> None:
        """A node has ended before `data[at]`, and these positions follow it."""
        if 0 < at == len(self.data):
            self.positions += positions
        else:
            for node, then in positions:
                node.feed(at, then, self)


class Found:
    """The search for a mask. A doubtful token may or may not be allowed: only reading it will tell."""

    __slots__ = ("doubts", "marks", "recorded", "sets", "special", "tokens")

    def __init__(self, positions: Iterable[Position] = (), trie: Any = None, recorded: Recorded = None) -> None:
        self.recorded = recorded  # in a recorder, its end counts even where no token goes past it
        self.sets: list[TokenSet] = []
        self.tokens: list[int] = []
        self.special = self.doubts = _NO_TOKENS
        self.marks: tuple[Subtrie, ...] = ()
        for node, then in positions:
            node.collect(trie, then, self)

    def go_on(self, then: Then, trie: Subtrie) -> None:
        """A node has ended at `trie`. If no token goes further, what follows is not even built."""
        self.sets.append(trie.ends)
        if trie.goes_on or self.recorded is not None:
            for node, after in then.built or then.ahead():
                node.collect(trie, after, self)

    def go_on_from(self, positions: list[Position], trie: Subtrie) -> None:
        """Likewise for a node that records its text, which may have been refused."""
        if positions:
            self.sets.append(trie.ends)
            for node, then in positions if trie.goes_on or self.recorded is not None else ():
                node.collect(trie, then, self)

    def everything(self) -> frozenset[int]:
        """Every token that may be allowed, but for the special ones that surely are."""
        return self.doubts.union(self.tokens, *self.sets)


_NO_TOKENS: frozenset[int] = frozenset()


class Mark:
    """A point that takes no bytes, where reading stops and tells its caller. A mask passes one that has a meaning."""

    nbytes = 0

    def __init__(self, meaning: object = None) -> None:
        self.meaning = meaning

    def feed(self, at: int, then: Then, step: Step) -> None:
        step.marks += ((self, then, at),)

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        if self.meaning is None:
            found.marks += (trie,)
        else:
            found.go_on(then, trie)


class _Nothing:
    """Stands where an encoding has no punctuation."""

    nbytes = 0

    def feed(self, at: int, then: Then, step: Step) -> None:
        step.go_on(then.ahead(), at)

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        for node, after in then.ahead():
            node.collect(trie, after, found)


NOTHING_TO_READ = _Nothing()


class Special:
    """One whole token out of some, whatever it spells."""

    nbytes = 0

    def __init__(self, tokens: Iterable[int]) -> None:
        self.tokens = frozenset(tokens)

    def feed(self, at: int, then: Then, step: Step) -> None:
        if not step.data:
            step.positions.append((self, then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        if trie.at_boundary:
            found.special |= self.tokens


def ending_in(node: Node) -> Then:
    """The bottom of a stack: this node, again and again."""
    return Then(_again, node, Then(_again))


def _again(node: Node, outer: Then) -> list[Position]:
    return [(node, outer.nested(_again, node))]


def after_special(positions: Iterable[Position], token: int) -> list[Position]:
    """The positions after a token that is taken by its id."""
    waiting = Step(positions, b"").positions
    return [
        each for node, then in waiting if isinstance(node, Special) and token in node.tokens for each in then.ahead()
    ]


@cache
def _single_bytes() -> Shared:
    spellings = [bytes([byte]) for byte in range(256)]
    return Shared(Trie.of(spellings), spellings)


def next_bytes(positions: Iterable[Position]) -> frozenset[int]:
    """Every byte that may come next, and perhaps some that a guard will refuse."""
    give_way()
    shared = _single_bytes()
    if shared.size > 8 << 20:
        shared.clear()
    return Found(positions, shared.root).everything().intersection(range(256))
