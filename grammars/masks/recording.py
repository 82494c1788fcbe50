"""Nodes that remember the text which they read, for what no automaton holds."""

from __future__ import annotations

from typing import NamedTuple

from strictcall.grammars.masks.lexeme import LASTING_LENGTH, Counted, State
from strictcall.grammars.masks.positions import Found, Mark, Position, Step, Then, ending_in, merged
from strictcall.grammars.masks.subtrie import Subtrie
from strictcall.grammars.masks.words import WORD_BYTES, Pile, is_in

Cursor = State | Counted

_BYTES = (*range(0x21, 0x100), *range(0x21))  # the likely ones first
_END = Mark()


class Fresh(NamedTuple):
    """A lexeme that its `then` treats alike whatever its text, but for some words: a key, or a unique item.

    `rivals` are those words, or None while a mask cannot know them. `then` may refuse them, and must
    unless the lexeme is endless. `scarce` says that the words may run out, so that what follows depends on this one.
    """

    cursor: Cursor
    text: bytes
    rivals: Pile | None
    scarce: bool

    @property
    def nbytes(self) -> int | None:
        if len(self.text) > LASTING_LENGTH or self.cursor.nbytes is None:
            return None
        return 0 if self.text or not self.rivals else WORD_BYTES * len(self.rivals[-1])

    def can_differ(self) -> bool:
        """Whether some way on leads to a word that is no rival."""
        if self.cursor.endless or not self.rivals:
            return True
        pending, pile = [(self.cursor, self.text)], self.rivals
        while pending:
            cursor, text = pending.pop()
            if cursor.accepting and not is_in(text, pile):
                return True
            for byte in _BYTES:
                if (target := cursor.step(byte)) is not None:
                    longer = text + bytes([byte])
                    if not any(words.has_start(longer) for words in pile):
                        return True
                    pending.append((target, longer))
        return False

    def feed(self, at: int, then: Then, step: Step) -> None:
        cursor, text, rivals, scarce = self
        data = step.data
        target, ends = cursor.run(data, at)
        for end in ends:
            word = text + data[at:end]
            step.go_on(then.given(word, is_in(word, rivals or ())), end)
        if target is not None:
            node = Fresh(target, text + data[at:], rivals, scarce)
            if target.endless or node.can_differ():
                step.positions.append((node, then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        cursor, text, rivals, scarce = self
        inside, rest = cursor.split(trie)
        found.sets.append(inside)
        for words in rivals or ():
            passed, reached = words.paths(text, trie)
            if not cursor.outgrows(words):  # a token on the way to one may leave no other way
                found.doubts = found.doubts.union(passed, *[below.ends for _, below in reached])
            for word, below in [*reached, (text, trie)] if text in words else reached:  # a number may end here
                found.go_on_from(then.given(word), below)
                rest = rest and rest.without(below)
        if rivals is None and not cursor.endless:
            found.doubts = found.doubts.union(inside)
        if rest is not None:
            if scarce or rivals is None:
                _doubt_what_follows(then, rest, found)
            else:
                found.go_on_from(then.given(None), rest)


def value_end() -> Then:
    """What follows the positions of a `Recorder` or a `Shortcut`."""
    return ending_in(_END)


class Recorder:
    """A whole value, which its `then` judges when it ends."""

    __slots__ = ("_inner", "_text")
    nbytes = None

    def __init__(self, inner: tuple[Position, ...], text: bytes = b"") -> None:
        self._inner, self._text = inner, text

    def feed(self, at: int, then: Then, step: Step) -> None:
        data = step.data
        recorded = step.recorded = {} if step.recorded is None else step.recorded
        if (self, at) not in recorded:
            inner = Step(self._inner, data, at, recorded)
            ends = {end for _, _, end in inner.marks}
            # Pairs may end after any member. Such a value is judged only once a parse goes past its end.
            goes_on = any(node is not _END for node, _ in inner.positions)
            if inner.positions and not goes_on:
                ends.add(len(data))
            recorded[self, at] = ends, goes_on and Recorder(merged(inner.positions), self._text + data[at:])
        ends, following = recorded[self, at]
        for end in ends:
            step.go_on(then.given(self._text + data[at:end], False), end)
        if following:
            step.positions.append((following, then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        recorded = {} if found.recorded is None else found.recorded
        if (self, trie) not in recorded:
            recorded[self, trie] = Found(self._inner, trie, recorded)
        inner = recorded[self, trie]
        found.sets += dict.fromkeys(inner.sets)
        found.tokens += set(inner.tokens)
        found.doubts |= inner.doubts
        for rest in set(inner.marks):
            _doubt_what_follows(then, rest, found)


def _doubt_what_follows(then: Then, trie: Subtrie, found: Found) -> None:
    following = Found(recorded=found.recorded)
    following.go_on_from(then.given(None), trie)
    found.doubts |= following.everything().union(following.special, trie.ends)
    found.marks += following.marks


class Shortcut:
    """Positions that all grammars have in common, searched once for all. It stands only in masks, never in a parse."""

    nbytes = 0

    def __init__(self, inner: list[Position]) -> None:
        self._inner = inner

    def feed(self, at: int, then: Then, step: Step) -> None:
        raise AssertionError("a parse knows its text, and takes no shortcut")

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        known = trie.memo.get(self)
        if known is None:
            inner, shared = Found(self._inner, trie), trie.shared
            rest = shared.subtrie([node for mark in inner.marks for node in mark.nodes.tolist()])
            known = trie.remember(self, (shared.token_set(list(inner.everything())), inner.doubts, rest))
        inside, doubts, rest = known
        found.sets.append(inside)
        if doubts:
            found.doubts |= doubts
        if rest is not None:
            found.go_on(then, rest)
