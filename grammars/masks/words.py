"""Nodes that read one of several fixed words."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from strictcall.grammars.masks.positions import Found, Step, Then
from strictcall.grammars.masks.subtrie import Subtrie


class Words(NamedTuple):
    """Any one of these words. It does not matter which."""

    words: frozenset[bytes]

    lasting = True  # type: ignore[misc]
    endless = False  # type: ignore[misc]
    endings = range(256)  # type: ignore[misc]

    @classmethod
    def of(cls, words: Iterable[bytes]) -> Words:
        return cls(frozenset(words))

    @property
    def accepting(self) -> bool:
        return b"" in self.words

    @property
    def final(self) -> bool:
        return self.accepting and len(self.words) == 1

    def step(self, byte: int) -> Words | None:
        rests = frozenset([word[1:] for word in self.words if word and word[0] == byte])
        return Words(rests) if rests else None

    def feed(self, at: int, then: Then, step: Step) -> None:
        text, rests = step.data[at:], []
        for word in self.words:
            if text.startswith(word):
                step.resume(then, at + len(word))
            elif word.startswith(text):
                rests.append(word[len(text) :])
        if rests and text:
            step.positions.append((Words(frozenset(rests)), then))

    def spread(self, trie: Subtrie, found: Found) -> Subtrie | None:
        split = trie.memo.get(self.words)
        if split is None:
            paths = [trie.along(word) for word in self.words]
            passed = list({token for tokens, _ in paths for token in tokens})
            rest = trie.shared.subtrie([node for _, nodes in paths for node in nodes])
            size = sum(map(len, self.words)) + 100 * len(self.words) + 40 * len(passed)
            split = trie.remember(self.words, (passed, rest), size)
        found.tokens += split[0]
        return split[1]

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        rest = self.spread(trie, found)
        if rest is not None:
            found.resume(then, rest)


class Keys:
    """One of an object's names, none a prefix of another, each with its own bit.

    The detail of `then` starts with the bits of the names allowed now, and is resumed as `(detail, bit)`.
    """

    __slots__ = ("_after", "_firsts", "_words")
    lasting = True

    def __init__(self, words: list[tuple[bytes, int]]) -> None:
        self._words = words
        self._firsts = {word[0] for word, _ in words}
        self._after: dict[bytes, Keys] = {}

    def feed(self, at: int, then: Then, step: Step) -> None:
        resume, detail, outer = then
        text, begun = step.data[at:], False
        for word, bit in self._words:
            if bit & detail[0]:
                if text.startswith(word):
                    step.resume((resume, (detail, bit), outer), at + len(word))
                    return
                begun = begun or word.startswith(text)
        if begun and text:
            if text not in self._after:
                self._after[text] = Keys(
                    [(word[len(text) :], bit) for word, bit in self._words if word.startswith(text)]
                )
            step.positions.append((self._after[text], then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        if trie.children.keys().isdisjoint(self._firsts):
            return
        resume, detail, outer = then
        for word, bit in self._words:
            if bit & detail[0]:
                passed, rest = trie.path(word)
                found.tokens += passed
                if rest is not None:
                    found.resume((resume, (detail, bit), outer), rest)
