"""Sets of strings as minimal deterministic automata over Unicode scalar values."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages import tables
from strictcall.grammars.languages.tables import DEAD, HEADER, MAX_CELLS, MAX_STATES

SURROGATES = range(0xD800, 0xE000)
CODE_POINTS = 0x110000
_MOST_DERIVED = 256

T = TypeVar("T")


class Language:
    """An immutable set of strings. Equal sets have equal tables, so they compare and hash equal.

    State 0 starts, and every state is reachable and can reach acceptance, but for the one state of `NOTHING`.
    Surrogates belong to no language: their range has a column without moves.
    """

    def __init__(self, table: np.ndarray) -> None:
        """Wrap a canonical table, as `tables.minimise` returns it. `from_table` takes any automaton."""
        self.table = table
        self._key = table.tobytes()
        self._derived: dict[Hashable, Any] = {}

    @classmethod
    def from_table(
        cls, cuts: Sequence[int], classes: Sequence[int], moves: ArrayLike, accepting: ArrayLike
    ) -> Language:
        """The language of any deterministic automaton that starts in state 0."""
        moves, accepting = np.asarray(moves, np.int32), np.asarray(accepting, bool)
        states, width = moves.shape
        _check_size(states, width)
        # The kernels do not check their indices.
        if accepting.shape != (states,) or not moves.size or moves.min() < DEAD or moves.max() >= states:
            raise ValueError("moves and accepting must describe the same states")
        if list(cuts) != sorted(set(cuts)) or cuts[0] != 0 or min(classes) < 0 or max(classes) >= width:
            raise ValueError("cuts must ascend from 0, and classes must name columns")

        ranges = {cut: at for cut, at in zip(cuts, classes, strict=True) if cut not in SURROGATES and cut < CODE_POINTS}
        ranges[SURROGATES.start] = DEAD
        ranges[SURROGATES.stop] = classes[bisect_right(cuts, SURROGATES.stop) - 1]
        starts = sorted(ranges)
        numbers: dict[int, int] = {}
        columns = [numbers.setdefault(ranges[start], len(numbers)) for start in starts]
        moves = moves.take(list(numbers), axis=1)
        moves[:, numbers[DEAD]] = DEAD
        head = [len(starts), states, len(numbers), *starts, *columns]
        return cls(tables.minimise(np.concatenate((head, accepting, moves.ravel()), dtype=np.int32)))

    @classmethod
    def of(cls, texts: Iterable[str]) -> Language:
        """Exactly these strings, less any that hold a surrogate."""
        trie: dict[tuple[int, str], int] = {}
        ends = []
        for text in texts:
            state = 0
            for character in text[:MAX_STATES]:
                state = trie.setdefault((state, character), len(trie) + 1)
            _check_size(len(trie) + 1, 1)
            ends.append(state)
        columns = {character: column for column, character in enumerate({character for _, character in trie}, 1)}
        _check_size(len(trie) + 1, len(columns) + 1)
        moves = np.full((len(trie) + 1, len(columns) + 1), DEAD, np.int32)
        moves.put([state * moves.shape[1] + columns[character] for state, character in trie], np.arange(1, len(moves)))
        accepting = np.zeros(len(moves), bool)
        accepting[ends] = True
        ranges = {0: 0} | {ord(character) + 1: 0 for character in columns}
        ranges |= {ord(character): column for character, column in columns.items()}
        cuts = sorted(ranges)
        return cls.from_table(cuts, [ranges[cut] for cut in cuts], moves, accepting)

    @cached_property
    def cuts(self) -> tuple[int, ...]:
        """The ascending starts of code point ranges, from 0."""
        return tuple(self.table[HEADER : HEADER + self.table.item(0)].tolist())

    @cached_property
    def classes(self) -> tuple[int, ...]:
        """The column of each range."""
        ranges = self.table.item(0)
        return tuple(self.table[HEADER + ranges : HEADER + 2 * ranges].tolist())

    @cached_property
    def accepting(self) -> np.ndarray:
        """bool [states]."""
        start = HEADER + 2 * self.table.item(0)
        return self.table[start : start + self.table.item(1)].astype(bool)

    @cached_property
    def moves(self) -> np.ndarray:
        """int32 [states, columns]: the next state, or -1. A view of the table, so never write to it."""
        ranges, states, columns = self.table[:HEADER].tolist()
        return self.table[HEADER + 2 * ranges + states :].reshape(states, columns)

    @property
    def is_empty(self) -> bool:
        return self._key == NOTHING._key

    @property
    def is_everything(self) -> bool:
        return self._key == EVERYTHING._key

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + len(self._key)

    def derived(self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(self, *arguments)`, kept for as long as this language is, so that one cap on memory covers both."""
        known = self._derived.get((build, arguments))
        if known is None:
            if len(self._derived) >= _MOST_DERIVED:
                self._derived.clear()
            known = self._derived[build, arguments] = build(self, *arguments)
        return known

    def matches(self, text: str) -> bool:
        cuts, classes, move = self.cuts, self.classes, self.moves.item
        state = 0
        for character in text:
            state = move(state, classes[bisect_right(cuts, ord(character)) - 1])
            if state == DEAD:
                return False
        return self.accepting.item(state)

    def __and__(self, other: Language) -> Language:
        if self.is_empty or other.is_everything or self == other:
            return self
        if other.is_empty or self.is_everything:
            return other
        return self._combined(other, tables.BOTH)

    def __or__(self, other: Language) -> Language:
        if self.is_everything or other.is_empty or self == other:
            return self
        if other.is_everything or self.is_empty:
            return other
        return self._combined(other, tables.EITHER)

    def __sub__(self, other: Language) -> Language:
        if self.is_empty or other.is_empty:
            return self
        if other.is_everything or self == other:
            return NOTHING
        return self._combined(other, tables.FIRST_ONLY)

    def __invert__(self) -> Language:
        return EVERYTHING - self

    def _combined(self, other: Language, truth: int) -> Language:
        table = tables.product(self.table, other.table, truth)
        if not len(table):
            raise TooLarge("the combined string constraints need too large an automaton")
        return Language(tables.minimise(table))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Language) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"<Language of {self.table[1]} states and {self.table[2]} columns>"


class Strings(NamedTuple):
    """The strings of a language whose length in code points is in range. Counters stay out of the automaton."""

    language: Language
    min_length: int = 0
    max_length: int | None = None

    def matches(self, text: str) -> bool:
        too_long = self.max_length is not None and len(text) > self.max_length
        return len(text) >= self.min_length and not too_long and self.language.matches(text)


def _check_size(states: int, columns: int) -> None:
    if states > MAX_STATES or states * columns > MAX_CELLS:
        raise TooLarge(f"the strings need an automaton of more than {MAX_STATES:,} states or {MAX_CELLS:,} moves")


# Spelled out, so that importing need not compile `minimise`.
NOTHING = Language(np.array([1, 1, 1, 0, 0, False, DEAD], np.int32))
EVERYTHING = Language(np.array([3, 1, 2, 0, SURROGATES.start, SURROGATES.stop, 0, 1, 0, True, 0, DEAD], np.int32))


def warm_up() -> None:
    """Compile the kernels of this module, or load them from Numba's cache."""
    _ = ~Language.of(["a"])
