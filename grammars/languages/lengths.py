"""How many strings a language has, and of which lengths. With these, counters need not be states."""

import numpy as np
from numba import njit

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages.language import Language, Strings

ENDLESS = 1 << 30  # more than any length or count that matters
_MAX_CELLS = 1 << 20


def overshoots(language: Language, min_length: int) -> np.ndarray:
    """[short, state]: by how much the shortest way on of at least `short` characters exceeds `short`.

    Rows soon repeat, so the last stands for all that follow it. Where there is no way on, the entry is ENDLESS.
    """
    rows = min(16 ** ((min_length.bit_length() + 3) // 4), max(2, _MAX_CELLS // language.moves.size * 8))
    table, settled = language.derived(_overshoots_of, rows)
    if not settled and len(table) <= min_length:
        raise TooLarge("the minimum length is too great to combine with the pattern")
    return table


def _overshoots_of(language: Language, rows: int) -> tuple[np.ndarray, bool]:
    return _overshoots(language.moves, language.accepting, rows)


def is_empty(strings: Strings) -> bool:
    language, low, high = strings
    if language.is_everything or (not low and high is None):
        return language.is_empty or (high is not None and low > high)
    table = overshoots(language, low)
    overshoot = table.item(min(low, len(table) - 1), 0)
    return overshoot == ENDLESS or (high is not None and low + overshoot > high)


def size(strings: Strings) -> int:
    """The number of strings, up to ENDLESS."""
    return strings.language.derived(_size_of, strings.min_length, strings.max_length)


def _size_of(language: Language, low: int, high: int | None) -> int:
    widths = np.bincount(language.classes, np.diff([*language.cuts, 0x110000]))
    return _size(language.moves, language.accepting, widths, min(low, ENDLESS), ENDLESS if high is None else high)


def between(low: int, high: int | None) -> Language:
    """All strings of these lengths."""
    last = low if high is None else high
    if last > _MAX_CELLS:
        raise TooLarge("the length is too great for a property name")
    moves = np.arange(1, last + 2)
    moves[last] = last if high is None else -1
    return Language.from_table([0], [0], moves[:, None], np.arange(last + 1) >= low)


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
