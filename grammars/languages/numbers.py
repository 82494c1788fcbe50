"""What a schema asks of a number, and the spellings that give it."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

Number = int | float


def exact(number: Number) -> Fraction:
    """The value of the number's shortest decimal spelling: 0.1 is one tenth."""
    return Fraction(repr(number)) if isinstance(number, float) else Fraction(number)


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
        lows = [(rule.low, rule.low_open) for rule in (self, other) if rule.low is not None]
        highs = [(rule.high, rule.high_open) for rule in (self, other) if rule.high is not None]
        return NumberRule(
            *max(lows, default=(None, False)),
            *min(highs, key=lambda high: (high[0], not high[1]), default=(None, False)),
            tuple(dict.fromkeys(self.multiple_of + other.multiple_of)),
            tuple(dict.fromkeys(self.not_multiple_of + other.not_multiple_of)),
            tuple(dict.fromkeys(self.excluded + other.excluded)),
        )

    def accepts(self, value: Number) -> bool:
        number = exact(value)
        if self.low is not None and (number <= exact(self.low) if self.low_open else number < exact(self.low)):
            return False
        if self.high is not None and (number >= exact(self.high) if self.high_open else number > exact(self.high)):
            return False
        return (
            all(number % exact(step) == 0 for step in self.multiple_of)
            and all(number % exact(step) != 0 for step in self.not_multiple_of)
            and all(number != exact(other) for other in self.excluded)
        )
