from collections import Counter

import numpy as np
import pytest

from strictcall.models.conversation import Sampling
from strictcall.models.errors import GenerationError
from strictcall.models.sampler import Sampler, score

WIDTH, STOP = 40, 39


def logits_of(chances):
    logits = np.full(WIDTH, -np.inf, np.float32)
    logits[list(chances)] = np.log(list(chances.values()))
    return logits


def draws(logits, count, allowed=range(WIDTH), voluntary=None, **sampling):
    mask = np.array([sum(1 << token for token in allowed)], np.uint64).view(np.int32)
    sampler = Sampler(Sampling(**{"seed": 0} | sampling), WIDTH, frozenset({STOP}), voluntary)
    return [sampler.pick(logits, mask) for _ in range(count)]


LOGITS = logits_of({0: 0.5, 31: 0.3, 32: 0.15, STOP: 0.05})


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, {0: 0.5, 31: 0.3, 32: 0.15, STOP: 0.05}),
        ({"temperature": 0.5}, {0: 0.25, 31: 0.09, 32: 0.0225, STOP: 0.0025}),
        ({"top_p": 0.7}, {0: 0.5, 31: 0.3}),
        ({"top_p": 0}, {0: 1}),
        ({"temperature": 1e-320}, {0: 1}),
        ({"allowed": [31, 32]}, {31: 0.3, 32: 0.15}),
        ({"allowed": [32, STOP], "top_p": 0.8}, {32: 0.15, STOP: 0.05}),
        ({"logit_bias": {0: -100, 32: np.log(2)}}, {31: 0.3, 32: 0.3, STOP: 0.05}),
        ({"allowed": [31, 32], "voluntary": 31}, {31: 0.3, 32: 0.7}),
        ({"allowed": [31, 32], "voluntary": 31, "temperature": 0}, {32: 1}),
        ({"allowed": [0, 32], "voluntary": 0, "temperature": 0}, {0: 1}),
        ({"allowed": [32], "voluntary": 32}, {32: 1}),
        ({"allowed": [31, 32], "voluntary": 0}, {31: 0.3, 32: 0.15}),
        ({"ignore_eos": True}, {0: 0.5, 31: 0.3, 32: 0.15}),
        ({"ignore_eos": True, "allowed": [STOP]}, {STOP: 1}),
    ],
)
def test_tokens_come_with_the_right_chances(options, weights):
    counts = Counter(draws(LOGITS, 3000, **options))
    expected = {token: weight / sum(weights.values()) for token, weight in weights.items()}
    assert {token: count / 3000 for token, count in counts.items()} == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("top_p", [1, 0.6])
def test_chances_are_right_across_a_wide_vocabulary(top_p):
    chances = np.random.default_rng(0).permutation(np.arange(1, 1025) / 524_800)
    sampler, mask = Sampler(Sampling(top_p=top_p, seed=0), 1024, frozenset()), np.full(32, -1, np.int32)
    logits = np.log(chances, dtype=np.float32)
    counts = np.bincount([sampler.pick(logits, mask) for _ in range(10_000)], minlength=1024)
    likeliest_first = np.argsort(-chances)
    chances[likeliest_first[np.searchsorted(chances[likeliest_first].cumsum(), top_p) + 1 :]] = 0
    assert not counts[chances == 0].any()
    assert (counts / 10_000).cumsum() == pytest.approx((chances / chances.sum()).cumsum(), abs=0.02)


@pytest.mark.parametrize("temperature", [0, 1e-9, 1, 2])
@pytest.mark.parametrize("allowed", [[31], [5, 6]], ids=["banned", "impossible"])
def test_no_bias_beats_the_mask(temperature, allowed):
    bias = {0: 100, 31: -100, 5: -100}
    assert set(draws(LOGITS, 20, allowed, logit_bias=bias, temperature=temperature, top_p=0.9)) <= set(allowed)


def test_presence_is_charged_once_and_frequency_each_time():
    logits = logits_of({1: np.e**2.5, 2: np.e**1.2})
    assert draws(logits, 5, temperature=0, presence_penalty=2) == [1, 2, 1, 1, 1]
    assert draws(logits, 5, temperature=0, frequency_penalty=1) == [1, 1, 2, 1, 2]


def test_a_seed_fixes_the_draws():
    assert draws(LOGITS, 50, seed=1) == draws(LOGITS, 50, seed=1) != draws(LOGITS, 50, seed=2)


def test_a_dead_end_and_broken_logits_are_errors():
    with pytest.raises(GenerationError, match="schema"):
        draws(LOGITS, 1, allowed=[])
    with pytest.raises(GenerationError, match="logits"):
        draws(np.full(WIDTH, np.nan, np.float32), 1)


def test_scores_are_finite_and_best_first():
    scored = score(LOGITS + 7, 32, 5)
    assert scored.logprob == pytest.approx(np.log(0.15), abs=1e-5)
    assert [token for token, _ in scored.top[:4]] == [0, 31, 32, STOP]
    assert scored.top[4][1] == -9999
    assert score(LOGITS, 0, 0).top == ()
