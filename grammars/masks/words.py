"""The node that reads one of several fixed words."""

from __future__ import annotations

from typing import NamedTuple

from strictcall.grammars.masks.positions import Found, Step, Then
from strictcall.grammars.masks.subtrie import Shared, Subtrie

_FEW = 8  # for more words, their paths are remembered together
_MANY = 256  # and for more than these, not one by one as well


class Words(NamedTuple):
    """`rests` is what is left of each word. With `text`, the part read so far, `then` is given the whole word."""

    rests: frozenset[bytes]
    text: bytes | None = None

    @property
    def lasting(self) -> bool:
        return True

    def feed(self, at: int, then: Then, step: Step) -> None:
        rests, text = self
        data, longer = step.data[at:], []
        for rest in rests:
            if data.startswith(rest):
                step.go_on(then.ahead() if text is None else then.given(text + rest), at + len(rest))
            elif rest.startswith(data):
                longer.append(rest[len(data) :])
        if longer and data:
            step.positions.append((Words(frozenset(longer), None if text is None else text + data), then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        rests, text = self
        passed, reached = paths(rests, trie)
        if len(passed) > Shared.LISTED:
            found.sets.append(trie.memo.get((rests,)) or trie.remember((rests,), trie.shared.token_set(passed)))
        else:
            found.tokens += passed
        for rest, below in reached:
            if text is None:
                found.go_on(then, below)
            else:
                found.go_on_from(then.given(text + rest), below)


def paths(words: frozenset[bytes], trie: Subtrie) -> tuple[list[int], list[tuple[bytes, Subtrie]]]:
    """The tokens that end within some word, and each word whose end a token reaches, with what lies below that."""
    if len(words) > _FEW and words in trie.memo:
        return trie.memo[words]
    passed: list[int] = []
    reached: list[tuple[bytes, Subtrie]] = []
    children, memo = trie.children, trie.memo
    if len(words) > _MANY:
        passed, reached = trie.paths(sorted(words))
    else:
        for word in words:
            if word[0] in children:
                tokens, below = memo.get(word) or trie.path(word)
                passed += tokens
                if below is not None:
                    reached.append((word, below))
    if len(words) > _FEW:
        return trie.remember(words, (list(set(passed)), reached), 120 * len(words) + 8 * len(passed))
    return passed, reached
