from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from strictcall.grammars import FreeText
from strictcall.models.conversation import Sampling
from strictcall.models.embedded.sampler import Sampler, fetch, read_pick
from strictcall.models.engine import Job
from strictcall.models.errors import GenerationError

WIDTH, STOP = 40, 39


def logits_of(chances):
    logits = np.full(WIDTH, -1e30, np.float32)
    logits[list(chances)] = np.log(list(chances.values()))
    return logits


def new_sampler(width=WIDTH, voluntary=None, device="cpu", **sampling):
    job = Job((), FreeText(), Sampling(**{"seed": 0} | sampling), voluntary_token=voluntary)
    return Sampler(job, SimpleNamespace(width=width, stop_tokens={STOP}), torch.device(device))


def drawn(sampler, logits, allowed, place=0):
    bits = np.zeros(-len(logits) // 32 * -32, bool)
    bits[allowed] = True
    choice = sampler.choice(np.packbits(bits, bitorder="little").view(np.int32), place)
    return sampler.draw(choice, logits if choice.columns is None else logits[choice.columns])


def picks(logits, count, allowed=slice(WIDTH), **options):
    sampler = new_sampler(len(logits), **options)
    for place in range(count):
        yield (pick := read_pick(*fetch([drawn(sampler, torch.from_numpy(logits), allowed, place)])))
        sampler.penalise(pick.token)


def draws(*args, **options):
    return [pick.token for pick in picks(*args, **options)]


LOGITS = logits_of({0: 0.5, 31: 0.3, 32: 0.15, STOP: 0.05})


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, {0: 0.5, 31: 0.3, 32: 0.15, STOP: 0.05}),
        ({"temperature": 0.5}, {0: 0.25, 31: 0.09, 32: 0.0225, STOP: 0.0025}),
        ({"top_p": 0.7}, {0: 0.5, 31: 0.3}),
        ({"top_p": 0}, {0: 1}),
        ({"top_k": 3}, {0: 0.5, 31: 0.3, 32: 0.15}),
        ({"top_k": 2, "top_p": 0.6}, {0: 1}),
        ({"top_k": 1, "allowed": [32, STOP]}, {32: 1}),
        ({"top_k": 1000, "allowed": [31, 32]}, {31: 0.3, 32: 0.15}),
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
    counts = Counter(draws(LOGITS, 1000, **options))
    expected = {token: weight / sum(weights.values()) for token, weight in weights.items()}
    assert {token: count / 1000 for token, count in counts.items()} == pytest.approx(expected, abs=0.045)


@pytest.mark.parametrize("top_p", [1, 0.6])
def test_chances_are_right_across_a_wide_vocabulary(top_p):
    chances = np.random.default_rng(0).permutation(np.arange(1, 1025) / 524_800)
    logits = np.log(chances, dtype=np.float32)
    counts = np.bincount(draws(logits, 3000, slice(None), top_p=top_p), minlength=1024)
    likeliest_first = np.argsort(-chances)
    chances[likeliest_first[np.searchsorted(chances[likeliest_first].cumsum(), top_p) + 1 :]] = 0
    assert not counts[chances == 0].any()
    assert (counts / 3000).cumsum() == pytest.approx((chances / chances.sum()).cumsum(), abs=0.03)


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


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"top_p": 0.5, "top_k": 2}])
def test_broken_logits_are_an_error(sampling):
    with pytest.raises(GenerationError, match="logits"):
        draws(np.full(WIDTH, np.nan, np.float32), 1, **sampling)


def test_scores_are_finite_and_best_first():
    scored = next(picks(LOGITS + 7, 1, [32], top_logprobs=5)).score
    assert scored.logprob == pytest.approx(np.log(0.15), abs=1e-5)
    assert [token for token, _ in scored.top[:4]] == [0, 31, 32, STOP]
    assert scored.top[4][1] == -9999
    assert next(picks(LOGITS, 1, top_logprobs=0)).score.top == ()


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_draw_never_waits_for_an_accelerator(temperature, monkeypatch):
    """The meta device has no data, so anything that the host would have to wait for raises."""
    monkeypatch.setattr(torch, "Generator", lambda _: torch.default_generator)
    options = {"top_p": 0.5, "top_k": 2, "logit_bias": {3: 1}, "frequency_penalty": 1, "top_logprobs": 2}
    sampler = new_sampler(voluntary=1, device="meta", temperature=temperature, **options)
    sampler.penalise(3)
    assert drawn(sampler, torch.zeros(WIDTH, device="meta"), [1, 2, 3, 4]).is_meta
