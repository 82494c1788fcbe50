"""Intervals cover the truth as often as they say."""

import math

import numpy as np
import pytest

from strictcall.benchmarks.intervals import bootstrap, paired_difference, percentile, proportion, ratio_of_sums


@pytest.mark.parametrize(("count", "share"), [(6, 0.5), (20, 0.5), (100, 0.9), (500, 0.99)])
def test_a_percentiles_interval_covers_it(count, share):
    truth, samples = -math.log(1 - share), np.random.default_rng(0).exponential(size=(600, count))
    covered = [low <= truth <= high for _, low, high in (percentile(list(each), share) for each in samples)]
    assert 0.94 <= np.mean(covered) < 0.995


def test_too_few_values_give_no_upper_bound():
    assert percentile(list(range(1, 101)), 0.5) == (50, 40, 61)  # The textbook ranks.
    assert percentile(list(range(1, 101)), 0.99) == (99, 97, math.inf)
    assert bootstrap(lambda row: row[0].mean(), [(1,), (3,)]) == (2, -math.inf, math.inf)


def test_wilsons_interval():
    assert proportion(81, 263) == pytest.approx((0.3080, 0.2553, 0.3662), abs=1e-4)
    assert proportion(0, 20) == pytest.approx((0, 0, 0.1611), abs=1e-4)


def test_a_bootstrap_keeps_pairs_together():
    values = np.random.default_rng(0).normal(10, 1, 400)
    assert ratio_of_sums([(x, 2 * x) for x in values]) == (0.5, 0.5, 0.5)
    _, low, high = bootstrap(lambda row: row[0].mean(), [(x,) for x in values])
    assert high - low == pytest.approx(2 * 1.96 / 20, rel=0.15)


@pytest.mark.parametrize(("count", "win", "loss"), [(20, 0.05, 0), (300, 0.005, 0), (300, 0.1, 0.05)])
def test_the_interval_of_a_difference_holds_when_few_cases_differ(count, win, loss):
    draws = np.random.default_rng(0).multinomial(count, [win, loss, 1 - win - loss], 1000)
    intervals = [paired_difference(wins, losses, count) for wins, losses, _ in draws]
    assert np.mean([each.low <= win - loss <= each.high for each in intervals]) > 0.93
    assert max(each.high - each.low for each in intervals) < 3 / count**0.5
