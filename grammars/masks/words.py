"""The node that reads one of several fixed words."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from strictcall.grammars.masks.positions import Found, Step, Then
from strictcall.grammars.masks.subtrie import Shared, Subtrie

WORD_BYTES = 200  # a word's share of the sets that are built for each key or unique item
_FEW = 8  # for more words, their paths are remembered together
_LAST = b"\xff"  # UTF-8 has no such byte, so `text + _LAST` sorts after all words that begin with `text`
_NO_PATH = ((), None, 0)

Paths = tuple[list[int], list[tuple[bytes, Subtrie]]]


class WordSet(frozenset[bytes]):
    """Also sorted, so that the words which begin alike stand together."""

    __slots__ = ("ordered",)

    def __init__(self, words: Iterable[bytes]) -> None:
        self.ordered = sorted(self)

    def has_start(self, text: bytes) -> bool:
        first = bisect_left(self.ordered, text)
        return first < len(self) and self.ordered[first].startswith(text)

    def paths(self, text: bytes, trie: Subtrie) -> Paths:
        """After `text`: the tokens that end within a word, and each word whose end one reaches, with what is below."""
        index = bisect_right(self.ordered, text)
        end = bisect_left(self.ordered, text + _LAST, index)
        is_many = end - index > _FEW
        if is_many and (known := trie.memo.get((self, text))):
            return known
        passed: list[int] = []
        reached = []
        ordered, memo, firsts, done = self.ordered, trie.memo, trie.children, len(text)
        stop = done + trie.shared.trie.longest + 1
        while index < end:
            word = ordered[index]
            index += 1
            rest = word[done:stop]
            tokens, below, length = memo.get(rest) or trie.path(rest) if rest[0] in firsts else _NO_PATH
            passed += tokens
            if below is not None:
                reached.append((word, below))
            elif index < end:  # no token goes further along this word, nor along those that begin like it
                index = bisect_left(ordered, word[: done + length + 1] + _LAST, index, end)
        if is_many:
            trie.shared.hold(self, 120 * len(self))
            return trie.remember((self, text), (list(set(passed)), reached), 40 * len(passed) + 64 * len(reached))
        return passed, reached


Pile = tuple[WordSet, ...]  # a set that grows word by word


def piled(pile: Pile, words: Iterable[bytes]) -> Pile:
    """The pile with these words too. Its sets halve in size, so all earlier piles together take little room."""
    top = frozenset(words)
    while pile and len(pile[-1]) <= max(len(top), _FEW):
        pile, top = pile[:-1], top | pile[-1]
    return (*pile, WordSet(top))


def is_in(word: bytes, pile: Pile) -> bool:
    return any(word in words for words in pile)


class Words(NamedTuple):
    """One of the words, of which `text` is read. If it `records`, its `then` is given the word."""

    words: WordSet
    records: bool = False
    text: bytes = b""

    @property
    def nbytes(self) -> int:
        return WORD_BYTES * len(self.words) if self.records and not self.text else 0

    def feed(self, at: int, then: Then, step: Step) -> None:
        words, records, before = self
        text = before + step.data[at:]
        for length in range(len(before) + 1, len(text) + 1):
            if text[:length] in words:
                step.go_on(then.given(text[:length]) if records else then.ahead(), at + length - len(before))
        following = bisect_right(words.ordered, text)
        if step.data and following < len(words) and words.ordered[following].startswith(text):
            step.positions.append((Words(words, records, text), then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        words, records, text = self
        passed, reached = words.paths(text, trie)
        if len(passed) > Shared.LISTED:
            found.sets.append(trie.memo.get(self) or trie.remember(self, trie.shared.token_set(passed)))
        else:
            found.tokens += passed
        for word, below in reached:
            if records:
                found.go_on_from(then.given(word), below)
            else:
                found.go_on(then, below)


def word(text: bytes) -> Words:
    return Words(WordSet([text]))
