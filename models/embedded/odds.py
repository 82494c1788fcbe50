"""How often each kind of guess has held. Only these rates pass from one request to another, never any text."""

from collections.abc import Hashable

MEMORY = 100  # A rate follows about this many of the latest guesses of its kind.


class Odds:
    def __init__(self) -> None:
        self._rates: dict[Hashable, tuple[float, int]] = {}

    def chance(self, kind: Hashable) -> float:
        return self._rates.get(kind, (0.5, 1))[0]

    def count(self, kind: Hashable, held: bool) -> None:
        rate, guesses = self._rates.get(kind, (0.5, 1))
        guesses = min(guesses + 1, MEMORY)
        self._rates[kind] = rate + (held - rate) / guesses, guesses
