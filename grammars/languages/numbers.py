"""What a schema asks of a number, and the spellings that give it.

A spelling must be valid however it is read: as an exact decimal, and as the integer or double that a client parses.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

from strictcall.grammars.errors import TooLarge, Unenforceable
from strictcall.grammars.languages import numerals
from strictcall.grammars.languages.language import NOTHING, Language, Strings
from strictcall.grammars.languages.numerals import EXACT_DIGITS

Number = int | float

LENGTH = 64  # Holds a sign, 40 digits, a point and 20 decimals.
SPARE_LENGTH = 24  # Beyond the digits or leading zeros of a number in the rule.
SAFE_LENGTH = 200  # Up to here, a mantissa with a two-digit exponent neither overflows nor underflows.
MAX_LENGTH = 1000
MAX_REMAINDERS = 8192  # Over all decimal places, of which at least two are counted.
MAX_PLACES = 40
MAX_EXCLUDED = 500
MAX_AVOIDED_STEPS = 8
LARGEST = sys.float_info.max
SMALLEST = math.ulp(0.0)


def exact(number: Number) -> Decimal:
    """The value of the number's shortest decimal spelling: 0.1 is one tenth."""
    return Decimal(repr(number) if isinstance(number, float) else number)


class NumberRule(NamedTuple):
    """Conditions that all hold. Being an integer is being a multiple of 1."""

    low: Number | None = None
    low_open: bool = False
    high: Number | None = None
    high_open: bool = False
    multiple_of: tuple[Number, ...] = ()
    not_multiple_of: tuple[Number, ...] = ()
    excluded: tuple[Number, ...] = ()

    def __and__(self, other: NumberRule) -> NumberRule:
        low = high = self
        if other.low is not None and (
            self.low is None or (exact(other.low), other.low_open) > (exact(self.low), self.low_open)
        ):
            low = other
        if other.high is not None and (
            self.high is None or (exact(other.high), self.high_open) < (exact(self.high), other.high_open)
        ):
            high = other
        return NumberRule(
            low.low,
            low.low_open,
            high.high,
            high.high_open,
            _merged(self.multiple_of, other.multiple_of),
            _merged(self.not_multiple_of, other.not_multiple_of),
            _merged(self.excluded, other.excluded),
        )

    def is_unclear(self, value: Number) -> bool:
        """Whether a double is too large to hold the places of a step, so that validators differ on it."""
        steps = [step for step in self.multiple_of + self.not_multiple_of if step != 1] if type(value) is float else []
        exponents = [min(int(exact(step).as_tuple().exponent), 0) for step in steps]
        return any(abs(value) >= 10.0 ** (EXACT_DIGITS + exponent) for exponent in exponents)

    def accepts(self, value: Number) -> bool:
        number = exact(value)
        if self.low is not None and (number <= exact(self.low) if self.low_open else number < exact(self.low)):
            return False
        if self.high is not None and (number >= exact(self.high) if self.high_open else number > exact(self.high)):
            return False
        return (
            all(Fraction(number) % Fraction(exact(step)) == 0 for step in self.multiple_of)
            and all(Fraction(number) % Fraction(exact(step)) != 0 for step in self.not_multiple_of)
            and all(number != exact(other) for other in self.excluded)
        )


def _merged(first: tuple[Number, ...], second: tuple[Number, ...]) -> tuple[Number, ...]:
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


def number_strings(rule: NumberRule, plain_integers: bool) -> Strings:
    """The spellings of the rule's values. With `plain_integers`, a rule for integers takes no point or exponent."""
    is_simple = rule.multiple_of in ((), (1,)) and not rule.not_multiple_of and not rule.excluded
    return (_simple_strings if is_simple else _other_strings)(rule, plain_integers, repr(rule))


def _number_strings(rule: NumberRule, plain_integers: bool, _spelling: str) -> Strings:
    """`_spelling` keeps 2**60 apart from 2.0**60, which is equal in Python but means 1152921504606847000."""
    if len(rule.excluded) > MAX_EXCLUDED or len(rule.not_multiple_of) > MAX_AVOIDED_STEPS:
        raise TooLarge(f"more than {MAX_EXCLUDED} numbers, or the multiples of {MAX_AVOIDED_STEPS}, are excluded")
    step, avoided = _steps(rule.multiple_of, rule.not_multiple_of)
    whole = step is not None and step.places <= 0

    sides = ((rule.low, rule.low_open, -1), (rule.high, rule.high_open, 1))
    bounds = [(sign * at, is_open, sign) for at, is_open, sign in sides if at is not None]  # sign * x <= bound
    in_reach = [bound for bound in bounds if bound[0] <= 1e308]  # Short spellings stay below the others.
    named = (*(bound[0] for bound in in_reach), *rule.multiple_of, *rule.excluded)
    length = max([LENGTH, *(abs(exact(number).adjusted()) + SPARE_LENGTH for number in named)])
    if length > MAX_LENGTH:
        raise TooLarge(f"the numbers need more than {MAX_LENGTH:,} digits")

    if whole and plain_integers:
        language = numerals.integers()
    else:
        language = numerals.decimals(307, 99) if length <= SAFE_LENGTH else _doubles()
    for bound in in_reach if length <= SAFE_LENGTH else bounds:
        language &= _at_most(*bound, whole)
    if rule.excluded:
        language &= _joined(operator.and_, [_other_than(number, whole) for number in rule.excluded])
    if step:
        if step.modulus > 1 or step.places < 0:
            language &= _exact_in_a_double(max(step.places, 0))
        language &= _multiples(step)
    for other in avoided:
        language &= _non_multiples(other)
    return Strings(language, 0, length)


_simple_strings = lru_cache(maxsize=512)(_number_strings)
_other_strings = lru_cache(maxsize=32)(_number_strings)  # One of these can take megabytes.


def _joined(join: Callable[[Language, Language], Language], parts: Sequence[Language]) -> Language:
    """Join in halves, as one at a time takes quadratic work."""
    half = len(parts) // 2
    return join(_joined(join, parts[:half]), _joined(join, parts[half:])) if half else parts[0]


@lru_cache(maxsize=256, typed=True)
def _at_most(bound: Number, is_open: bool, sign: int, whole: bool) -> Language:
    """Numbers x with sign * x <= bound, or < if it is open. `whole` promises that only integers will be asked about."""
    if bound == 0 and is_open:
        return numerals.negative(sign)
    # Rounding keeps order, so no decimal up to the last valid double is rounded past it.
    if abs(bound) < 2**53:
        limit = exact(math.nextafter(bound, -math.inf) if is_open else bound)
        return numerals.at_most(Decimal(math.floor(limit)) if whole else limit, sign)

    # Up here a double and its shortest spelling are different integers, and validators use either.
    strictest = int(min(exact(bound), Decimal(bound))) - is_open
    double = float(max(-LARGEST, min(bound, LARGEST)))
    if is_open or isinstance(bound, int):
        while double > -math.inf and max(exact(double), Decimal(double)) > strictest:
            double = math.nextafter(double, -math.inf)
    rounded = numerals.at_most(exact(double), sign) if double > -math.inf else NOTHING
    return (numerals.at_most(Decimal(strictest), sign) & numerals.integers()) | (rounded - numerals.integers())


def _other_than(number: Number, whole: bool) -> Language:
    return _at_most(number, True, 1, whole) | _at_most(-number, True, -1, whole)


def _within(bound: float, is_open: bool) -> Language:
    return _at_most(bound, is_open, 1, False) & _at_most(bound, is_open, -1, False)


@cache
def _doubles() -> Language:
    """Integers, and decimals that neither overflow nor underflow, at any length."""
    not_tiny = _at_most(-SMALLEST, False, 1, False) | _at_most(-SMALLEST, False, -1, False) | _within(0.0, False)
    return numerals.integers() | (numerals.decimals(324, None) & _within(LARGEST, False) & not_tiny)


class _Step(NamedTuple):
    """modulus / 10**places, with no factor of ten left in the modulus."""

    modulus: int
    places: int

    @classmethod
    def of(cls, numbers: Sequence[Number]) -> _Step:
        """The least common multiple."""
        if min(numbers) <= 0:
            raise Unenforceable("multipleOf must be greater than 0")
        if max(numbers) >= 2**53 or min(numbers) < 10.0**-MAX_PLACES:
            raise TooLarge("multipleOf is too large or too small for an automaton")
        places = MAX_PLACES + 20
        modulus = math.lcm(*(int(Fraction(exact(number)) * 10**places) for number in numbers))
        digits = str(modulus)
        kept = digits.rstrip("0")
        return cls(int(kept), places - len(digits) + len(kept))


@lru_cache(maxsize=512)
def _steps(multiple_of: tuple[Number, ...], not_multiple_of: tuple[Number, ...]) -> tuple[_Step | None, list[_Step]]:
    modulus, places, steps = 1, 2, {}
    for number in multiple_of + not_multiple_of:
        steps[number] = _Step.of([number])
        modulus, places = math.lcm(modulus, steps[number].modulus), max(places, steps[number].places)
        if modulus * places > MAX_REMAINDERS:
            raise TooLarge("multipleOf leaves too many remainders for an automaton")
    return _Step.of(multiple_of) if multiple_of else None, [steps[number] for number in not_multiple_of]


@cache
def _exact_in_a_double(places: int) -> Language:
    """Integers, and decimals small enough that a double keeps this many places."""
    return numerals.integers() | _within(float(f"1e{EXACT_DIGITS - places}"), True)


@lru_cache(maxsize=16)
def _multiples(step: _Step) -> Language:
    """A mantissa that is a multiple at fewer places leaves room for a negative exponent, as in 1.5e-7."""
    choices = {step.places}
    if step.modulus == 1 or step.places > 4:  # JSON writers use such exponents only below 1e-4.
        choices.update(range(min(step.places, EXACT_DIGITS)))
    return _joined(operator.or_, [numerals.multiples(step.modulus, places, places - step.places) for places in choices])


@lru_cache(maxsize=16)
def _non_multiples(step: _Step) -> Language:
    plain = numerals.clear_of_rounding(max(step.places, 0)) - numerals.multiples(*step, None)
    return plain | (_within(float(f"{step.modulus}e{-step.places}"), True) & _other_than(0, False))
