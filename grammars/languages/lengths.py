"""How many strings a language has, and of which lengths. With these, counters need not be states."""

from functools import lru_cache

import numpy as np
from numba import njit

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages.language import Language, Strings

ENDLESS = 1 << 30  # more than any length or count that matters
_MAX_CELLS = 1 << 20


@lru_cache(maxsize=256)
def overshoots(language: Language, min_length: int) -> np.ndarray:
    """[short, state]: by how much the shortest way on of at least `short` characters exceeds `short`.

    Rows soon repeat, so the last stands for all that follow it. Where there is no way on, the entry is ENDLESS.
    """
    most_rows = min(min_length + 1, max(2, _MAX_CELLS // language.moves.size * 8))
    table, settled = _overshoots(language.moves, language.accepting, most_rows)
    if not settled and len(table) <= min_length:
        raise TooLarge("the minimum length is too great to combine with the pattern")
    return table


def is_empty(strings: Strings) -> bool:
    language, low, high = strings
    if language.is_everything or (not low and high is None):
        return language.is_empty or (high is not None and low > high)
    overshoot = overshoots(language, low).item(-1, 0)
    return overshoot == ENDLESS or (high is not None and low + overshoot > high)


@lru_cache(maxsize=256)
def size(strings: Strings) -> int:
    """The number of strings, up to ENDLESS."""
    language, low, high = strings
    widths = np.bincount(language.classes, np.diff([*language.cuts, 0x110000]))
    return _size(language.moves, language.accepting, widths, min(low, ENDLESS), ENDLESS if high is None else high)


def as_language(strings: Strings) -> Language:
    """The same strings with the lengths built in, for where a complement must stay one language."""
    language, low, high = strings
    if not low and high is None:
        return language
    last = low if high is None else high
    if last > _MAX_CELLS:
        raise TooLarge("the length is too great for a property name")
    moves = np.arange(1, last + 2)
    moves[last] = last if high is None else -1
    return language & Language.from_table([0], [0], moves[:, None], np.arange(last + 1) >= low)


@njit(cache=True, nogil=True)
def _overshoots(moves: np.ndarray, accepting: np.ndarray, most_rows: int) -> tuple[np.ndarray, bool]:
    states = len(moves)
    table = np.empty((most_rows, states), np.int32)
    for state in range(states):
        table[0, state] = 0 if accepting[state] else ENDLESS
    changed = True
    while changed:  # states are numbered outward from the start, so backward sweeps settle at once
        changed = False
        for state in range(states - 1, -1, -1):
            for target in moves[state]:
                if target >= 0 and table[0, target] + 1 < table[0, state]:
                    table[0, state] = table[0, target] + 1
                    changed = True
    for row in range(1, most_rows):
        changed = False
        for state in range(states):
            least = ENDLESS
            for target in moves[state]:
                if target >= 0 and table[row - 1, target] < least:
                    least = table[row - 1, target]
            table[row, state] = least
            changed |= least != table[row - 1, state]
        if not changed:
            return table[:row].copy(), True
    return table, False


@njit(cache=True, nogil=True)
def _size(moves: np.ndarray, accepting: np.ndarray, widths: np.ndarray, low: int, high: int) -> int:
    ways = np.zeros(len(moves))
    ways[0] = 1
    total, work, length = 0.0, 0, 0
    while length <= high:
        following, more = np.zeros(len(moves)), False
        for state in range(len(moves)):
            if ways[state]:
                total += ways[state] if accepting[state] and length >= low else 0
                for column, target in enumerate(moves[state]):
                    if target >= 0:
                        following[target] = min(following[target] + ways[state] * widths[column], ENDLESS)
                        more = True
        work += len(moves)
        if total >= ENDLESS or work > 16 * _MAX_CELLS or (high == ENDLESS and length > len(moves)):
            return ENDLESS
        if not more:
            break
        ways, length = following, length + 1
    return int(total)
