"""Figures with 95% confidence intervals. A request that never got there has an infinite time."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

TAIL = 0.025
RESAMPLES = 1000
FEWEST_ROWS = 6  # Fewer would give an interval that is narrow only for want of variety.


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        return Estimate(*(each * factor for each in self))

    def inverse(self) -> "Estimate":
        return Estimate(*(1 / each if each else math.inf for each in (self.value, self.high, self.low)))


def quantile(values: Sequence[float] | np.ndarray, share: float) -> float:
    return float(np.quantile(values, share, method="inverted_cdf"))  # Nothing lies between a time and infinity.


def percentile(values: Sequence[float], share: float) -> Estimate:
    """The bounds are order statistics, which assume no distribution. Too few values give no bound: 0 or infinity."""
    count = len(values)
    below = np.arange(count + 1)  # How many values lie below the true percentile is binomial.
    ways = np.concatenate([[0], np.cumsum(np.log(count - below[:-1]) - np.log(below[1:]))])
    chances = np.cumsum(np.exp(ways + below * math.log(share) + (count - below) * math.log(1 - share)))
    low, high = np.searchsorted(chances, [TAIL, 1 - TAIL])
    ordered = [0, *sorted(values), math.inf]
    return Estimate(quantile(values, share), ordered[low], ordered[high + 1])


def proportion(hits: int, count: int) -> Estimate:
    """Wilson's interval."""
    z = NormalDist().inv_cdf(1 - TAIL)
    middle = (hits + z * z / 2) / (count + z * z)
    half = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
    return Estimate(hits / count, max(middle - half, 0), min(middle + half, 1))


def paired_difference(wins: int, losses: int, count: int) -> Estimate:
    """Of two shares of the same cases. Bonett and Price's interval, which has a width even if no case differs."""
    up, down = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
    half = NormalDist().inv_cdf(1 - TAIL) * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    return Estimate((wins - losses) / count, max(up - down - half, -1), min(up - down + half, 1))


def bootstrap(figure: Callable[[np.ndarray], float], rows: Sequence[Sequence[float]]) -> Estimate:
    """`figure` takes the rows' columns. Rows are drawn whole, so what is paired stays paired."""
    table, random = np.array(rows, float), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        value = float(figure(table.T))
        draws = [figure(table[random.integers(len(table), size=len(table))].T) for _ in range(RESAMPLES)]
    known = [draw for draw in draws if not math.isnan(draw)]
    if len(rows) < FEWEST_ROWS or not known:
        return Estimate(value, -math.inf, math.inf)
    return Estimate(value, quantile(known, TAIL), quantile(known, 1 - TAIL))


def ratio_of_sums(pairs: Sequence[tuple[float, float]]) -> Estimate:
    return bootstrap(lambda row: row[0].sum() / row[1].sum(), pairs)
