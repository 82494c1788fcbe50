"""Automata over the characters of a JSON number, written row by row.

Only `integers` and `decimals` check syntax. The others read the exact decimal value of a well-formed number, so they
are always intersected with one of those two. They refuse the spellings whose value they cannot tell.
"""

from array import array
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from math import gcd

import numpy as np

from strictcall.grammars.languages import tables
from strictcall.grammars.languages.language import Language
from strictcall.grammars.languages.tables import DEAD

EXACT_DIGITS = 15  # A decimal of this many significant digits comes back from a double unchanged.

_COLUMNS = {symbol: column for column, symbol in enumerate("+-.0123456789E", 1)} | {"e": 14}
_RANGES = dict(sorted(({0: 0} | {ord(s) + 1: 0 for s in _COLUMNS} | {ord(s): c for s, c in _COLUMNS.items()}).items()))
_WIDTH, _MINUS, _POINT, _E = 15, _COLUMNS["-"], _COLUMNS["."], _COLUMNS["e"]
_NO_DIGITS = (DEAD,) * 10


def _fork(digit: str, less: int, equal: int, greater: int) -> list[int]:
    """Where the ten digits lead, by how they compare with this one."""
    value = int(digit)
    return [less] * value + [equal] + [greater] * (9 - value)


class _Table:
    """States are added last to first, so that their targets are known. `finish` fills in state 0."""

    def __init__(self) -> None:
        self.accepting = [False]
        self.moves = [DEAD] * _WIDTH
        self.anything = self.add(True, [1] * 10, 1, 1, 1, 1)
        self.no_exponent = self.add(True, [2] * 10, 2)

    @property
    def next(self) -> int:
        return len(self.accepting)

    def add(
        self,
        accepting: bool,
        digits: Sequence[int] = _NO_DIGITS,
        point: int = DEAD,
        e: int = DEAD,
        plus: int = DEAD,
        minus: int = DEAD,
    ) -> int:
        self.moves += (DEAD, plus, minus, point, *digits, e)
        self.accepting.append(accepting)
        return len(self.accepting) - 1

    def digits(self, state: int) -> list[int]:
        return [DEAD] * 10 if state == DEAD else self.moves[state * _WIDTH + _POINT + 1 : state * _WIDTH + _E]

    def finish(self, positive: int, negative: int) -> Language:
        self.moves[_POINT + 1 : _E] = self.digits(positive)
        self.moves[_MINUS] = negative
        cells = [len(_RANGES), self.next, _WIDTH, *_RANGES, *_RANGES.values(), *self.accepting, *self.moves]
        return Language(tables.minimise(np.frombuffer(array("i", cells), np.int32)))  # `from_table` is much slower.

    def verdicts(self, below: bool) -> tuple[int, int]:
        """The states for a number known to be less, and greater, than a limit that it must be below or above."""
        return (self.no_exponent, DEAD) if below else (DEAD, self.no_exponent)

    def whole(self, limit: str, below: bool, fraction: str | None = None) -> tuple[int, int, int]:
        """Compare an integer, and then its decimals if there is a `fraction` for them.

        Gives the states after a first digit that is less than, equal to and greater than the limit's.
        """
        small, large = self.verdicts(below)
        too_long = [large] * 10
        if fraction is None:
            small = large = DEAD
        less = self.add(below, too_long, small)
        equal = self.add(below or not fraction, too_long, DEAD if fraction is None else self.fraction(fraction, below))
        greater = self.add(not below, too_long, large)
        for digit in limit[:0:-1]:
            equal = self.add(below, _fork(digit, less, equal, greater), small)
            less, greater = self.add(below, [less] * 10, small), self.add(below, [greater] * 10, small)
        return less, equal, greater

    def fraction(self, limit: str, below: bool) -> int:
        """Compare the digits after the point."""
        small, large = self.verdicts(below)
        state = self.add(True, _fork("0", small, self.next, large))
        for digit in reversed(limit):
            state = self.add(below, _fork(digit, small, state, large))
        return state

    def padded(self, limit: int, below: bool) -> int:
        """Digits, leading zeros allowed, that come to at most or at least `limit`."""
        text = str(limit)
        digits = _fork(text[0], *self.whole(text, below))
        digits[0] = self.next
        self.add(below or not limit, digits)
        return self.add(False, digits)

    def exponent(self, limit: int, below: bool) -> int:
        """What follows the `e`: an exponent of at most or at least `limit`."""
        if limit > 0 or (limit == 0 and below):
            plus, minus = self.padded(limit, below), self.anything if below else DEAD
        else:
            plus, minus = DEAD if below else self.anything, self.padded(-limit, not below)
        return self.add(False, self.digits(plus), plus=plus, minus=minus)

    def magnitude(self, limit: Decimal, below: bool) -> int:
        """An unsigned number of at most or at least `limit`, which is not zero. A mantissa must be from 1 to 9.99..."""
        whole, _, fraction = format(limit, "f").lstrip("-").partition(".")
        fraction, power = fraction.rstrip("0"), limit.adjusted()
        significant = (whole + fraction).strip("0")
        small, large = self.verdicts(below)
        if power < 0:
            zero, longer = self.add(below, point=self.fraction(fraction, below)), [[large] * 10] * 3
        else:
            zero = self.add(below, point=small)
            longer = [self.digits(state) for state in self.whole(whole, below, fraction)]

        def mantissa(within: bool, digits: Sequence[int], point: int = DEAD) -> int:
            """A state with one digit before the point: the number so far may yet prove to be a mantissa."""
            accepting = within if power == 0 else below == (power > 0)
            return self.add(accepting, digits, point, same_power if within else other_power)

        same_power, other_power = self.exponent(power, below), self.exponent(power + (-1 if below else 1), below)
        less = mantissa(below, [self.next] * 10)
        greater = mantissa(not below, [self.next] * 10)
        equal = mantissa(True, _fork("0", less, self.next, greater))
        for digit in significant[:0:-1]:
            equal = mantissa(below, _fork(digit, less, equal, greater))
        first = _fork(
            significant[0],
            mantissa(below, longer[0], less),
            mantissa(below or len(significant) == 1, longer[1], equal),
            mantissa(not below, longer[2], greater),
        )
        return self.add(False, [zero, *first[1:]])


@cache
def integers() -> Language:
    """`-?digits`, less `-0`."""
    table = _Table()
    more = table.add(True, [table.next] * 10)
    return table.finish(table.add(False, [table.add(True), *[more] * 9]), table.add(False, [DEAD, *[more] * 9]))


@cache
def decimals(max_exponent: int, max_loose_exponent: int | None) -> Language:
    """JSON numbers. Exponents are capped, differently after a mantissa from 1 to 9.99... and after any other."""
    table = _Table()

    def endings(limit: int | None) -> tuple[int, int]:
        e = DEAD
        if limit is not None:
            digits = table.padded(limit, True)
            e = table.add(False, table.digits(digits), plus=digits, minus=digits)
        fraction = table.add(True, [table.next] * 10, e=e)
        return table.add(False, [fraction] * 10), e

    loose = endings(max_loose_exponent)
    several = table.add(True, [table.next] * 10, *loose)
    one = table.add(True, [several] * 10, *endings(max_exponent))
    start = table.add(False, [table.add(True, _NO_DIGITS, *loose), *[one] * 9])
    return table.finish(start, start)


def at_most(limit: Decimal, sign: int) -> Language:
    """Numbers x with sign * x <= limit."""
    table = _Table()
    if limit > 0:
        sides = table.magnitude(limit, True), table.anything
    elif limit < 0:
        sides = DEAD, table.magnitude(limit, False)
    else:
        sides = table.add(True, _fork("0", DEAD, table.next, DEAD), table.next, table.anything), table.anything
    return table.finish(*sides[::sign])


@cache
def negative(sign: int) -> Language:
    """Numbers x with sign * x < 0."""
    table = _Table()
    sides = DEAD, table.add(False, _fork("0", DEAD, table.next, table.anything), table.next)
    return table.finish(*sides[::sign])


def multiples(modulus: int, places: int, min_exponent: int | None) -> Language:
    """Multiples of modulus / 10**places, then perhaps an exponent of at least `min_exponent`."""
    table = _Table()
    e = DEAD if min_exponent is None else table.exponent(min_exponent, False)

    def row(first: int, size: int, residue: int) -> list[int]:
        return [first + (10 * residue + digit) % size for digit in range(10)]

    # After each decimal there is a state for each residue. The places still to come supply twos and fives.
    point, size = table.add(True, _fork("0", DEAD, table.next, DEAD), e=e), modulus
    last = point
    for place in reversed(range(places)):
        later, later_size, point, size = point, size, table.next, modulus // gcd(modulus, 10 ** (places - place))
        for residue in range(size):
            digits = row(later, later_size, residue)
            if later == last:
                digits = [target if target == last else DEAD for target in digits]
            table.add(residue == 0, digits, e=e if residue == 0 else DEAD)

    # Before the point, negative places are zeros that must follow residue 0. They get a state each.
    first, zeros = table.next, max(-places, 0)
    done = first + size + zeros - 1 if zeros else first
    for index in range(size + zeros):
        residue = index if index < size else 0
        digits = row(first, size, residue)
        if zeros and residue == 0:
            digits[0] = min(first + max(index + 1, size), done)
        if table.next == done:
            table.add(True, digits, point, e)
        else:
            table.add(False, digits, point + residue if places > 0 else DEAD)
    return table.finish(done, done)


def clear_of_rounding(places: int) -> Language:
    """Numbers without an exponent that no rounding to a double moves onto a multiple of 10**-places.

    These are integers, decimals of few digits, and those whose exact digits past `places` are not all 0 or all 9.
    """
    table = _Table()
    clear = table.no_exponent
    full = table.add(True, _fork("0", DEAD, table.next, DEAD))
    whole = table.add(True, [table.next] * 10)
    zeros = nines = full
    kept = [full] * (places + 1)  # By the number of decimals read. All of these are for one more significant digit.
    for count in reversed(range(EXACT_DIGITS)):
        leading = count == 0  # A leading zero is not significant.
        row = [table.add(True, [table.next if leading else zeros, *[clear] * 8, nines])]
        zeros = table.add(True, [table.next if leading else zeros, *[clear] * 9])
        nines = table.add(True, [*[clear] * 9, nines])
        for place in reversed(range(places)):
            row.append(table.add(True, [row[-1] if leading else kept[place + 1], *[kept[place + 1]] * 9]))
        longer = table.add(True, [whole] * 10, kept[0])
        whole, kept = longer, row[::-1]
    start = table.add(False, [table.add(True, point=kept[0]), *[whole] * 9])
    return table.finish(start, start)
