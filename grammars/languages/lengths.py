"""How many strings a language has, and of which lengths. With these, counters need not be states."""

import numpy as np

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages.language import CODE_POINTS, Language, Strings
from strictcall.grammars.languages.tables import kernel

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
    table, settled = _overshoots(language.moves, language.accepting, rows)
    return table.copy(), settled


def is_empty(strings: Strings) -> bool:
    language, low, high = strings
    if language.is_everything or (not low and high is None):
        return language.is_empty or (high is not None and low > high)
    table = overshoots(language, low)
    overshoot = table.item(min(low, len(table) - 1), 0)
    return overshoot == ENDLESS or (high is not None and low + overshoot > high)


def size(strings: Strings) -> int:
    """The number of strings, or ENDLESS if there are too many to count."""
    return strings.language.derived(_size_of, strings.min_length, strings.max_length)


def _size_of(language: Language, low: int, high: int | None) -> int:
    widths = np.bincount(language.classes, np.diff([*language.cuts, CODE_POINTS]))
    sources, columns = np.nonzero(language.moves >= 0)
    targets, states = language.moves[sources, columns], len(language.moves)
    ways, total = np.eye(1, states)[0], 0.0  # how many strings of this length lead to each state
    for length in range(min(_MAX_CELLS // (len(sources) + 1000), states + 1 if high is None else high + 1)):
        total += ways[language.accepting].sum() if length >= low else 0
        ways = np.bincount(targets, ways[sources] * widths[columns], states).clip(max=ENDLESS)
        if total >= ENDLESS or length == high or not ways.any():
            return min(int(total), ENDLESS)
    return ENDLESS


def between(low: int, high: int | None) -> Language:
    """All strings of these lengths."""
    last = low if high is None else high
    if last > _MAX_CELLS:
        raise TooLarge("the length is too great for a property name")
    moves = np.arange(1, last + 2)
    moves[last] = last if high is None else -1
    return Language.from_table([0], [0], moves[:, None], np.arange(last + 1) >= low)


@kernel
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
            return table[:row], True
    return table, False
