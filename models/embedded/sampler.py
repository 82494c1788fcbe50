"""Picks tokens on the model's device, without waiting for it. Only allowed tokens are looked at, so no setting can
beat the grammar.

A draw depends on the seed and on its place in the reply alone. So one that is thrown away with a wrong guess leaves no
trace, and a seed gives the same reply with guesses and without.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from strictcall.grammars import Vocabulary
from strictcall.models.engine import LOWEST_LOGPROB, Job, Score
from strictcall.models.errors import GenerationError
from strictcall.models.lookahead import has_penalties
from strictcall.models.masks import allowed_tokens, withhold

LOWEST_EXPONENT = -80.0  # Below this, float32 gives subnormal numbers, which are many times slower.
FEW_TOKENS = 2048  # Up to this many, fetching their rows of the output layer is quicker than using all of it.


@dataclass(frozen=True)
class Choice:
    """A place in the reply where a token is drawn."""

    place: int
    allowed: Tensor
    columns: Tensor | None
    """The tokens whose logits are needed, or None for all."""

    volunteer: int | None
    """The job's voluntary token, if it is among those that may come here. It is then left out of `allowed`."""


@dataclass(frozen=True)
class Pick:
    token: int
    score: Score | None


class Sampler:
    def __init__(self, job: Job, vocabulary: Vocabulary, device: torch.device) -> None:
        self._sampling, self._voluntary = job.sampling, job.voluntary_token
        self._vocabulary, self._device = vocabulary, device
        self._seed = random.getrandbits(64) if job.sampling.seed is None else job.sampling.seed
        self._generator = torch.Generator(device)
        self._seen: set[int] = set()
        self._offsets: Tensor | None = None  # Biases, less the penalties so far.
        if job.sampling.logit_bias or has_penalties(job.sampling):
            offsets = np.zeros(vocabulary.width, np.float32)
            offsets[list(job.sampling.logit_bias)] = list(job.sampling.logit_bias.values())
            self._offsets = torch.from_numpy(offsets).to(device, non_blocking=True)

    def choice(self, mask: np.ndarray, place: int) -> Choice:
        """`mask` is overwritten."""
        if self._sampling.ignore_eos:
            withhold(mask, self._vocabulary.stop_tokens)
        may_volunteer = self._voluntary is not None and withhold(mask, (self._voluntary,))
        allowed = _listed(mask.tobytes(), self._vocabulary.width, self._device)
        needs_all = may_volunteer or self._sampling.top_logprobs is not None or len(allowed) > FEW_TOKENS
        return Choice(place, allowed, None if needs_all else allowed, self._voluntary if may_volunteer else None)

    def draw(self, choice: Choice, logits: Tensor) -> Tensor:
        """The numbers that `read_pick` makes a `Pick` of. `logits` are those of the choice's columns."""
        scores = logits = logits.float()
        if self._offsets is not None:
            scores = logits + (self._offsets if choice.columns is None else self._offsets[choice.columns])
        masked = scores.index_select(0, choice.allowed) if choice.columns is None else scores
        token = choice.allowed[self._index(masked, f"{choice.place}")]
        if choice.volunteer is not None:
            unmasked = self._index(scores, f"{choice.place} unmasked")
            token = torch.where(unmasked == choice.volunteer, unmasked, token)
        numbers = [token, logits.amax(0, keepdim=True)]
        if (alternatives := self._sampling.top_logprobs) is not None:
            # Under the model alone, so that a token forced by the grammar shows how unwilling the model was.
            logprobs = logits.log_softmax(0).clamp(min=LOWEST_LOGPROB)
            numbers += [logprobs[token], *logprobs.topk(alternatives)]
        return torch.cat(numbers)

    def penalise(self, token: int) -> None:
        if self._offsets is not None and has_penalties(self._sampling):
            presence = 0 if token in self._seen else self._sampling.presence_penalty
            self._offsets[token].sub_(self._sampling.frequency_penalty + presence)
            self._seen.add(token)

    def _index(self, scores: Tensor, draw: str) -> Tensor:
        sampling = self._sampling
        if sampling.temperature == 0:
            return scores.argmax(0, keepdim=True)
        exponents = (scores - scores.amax()).div_(max(sampling.temperature, 1e-20))
        weights = exponents.nan_to_num_().clamp_(min=LOWEST_EXPONENT).exp_()
        # Tokens that tie with the last one that is kept are kept too.
        if sampling.top_k is not None and sampling.top_k < len(weights):
            weights *= weights >= weights.topk(sampling.top_k).values[-1]
        if sampling.top_p < 1:
            weights *= weights >= _least_of_nucleus(weights, sampling.top_p)
        # A race of exponential clocks. Unlike a running sum, it seldom changes its result when logits round otherwise.
        self._generator.manual_seed(random.Random(f"{self._seed} {draw}").getrandbits(63))
        clocks = torch.empty_like(weights).uniform_(generator=self._generator).log_().neg_()
        return weights.div_(clocks).argmax(0, keepdim=True)


def fetch(draws: Sequence[Tensor]) -> list[list[float]]:
    """The numbers of all draws of a pass. Only here does the host wait for the device."""
    numbers = iter(torch.cat(list(draws)).tolist() if draws else ())
    return [list(islice(numbers, len(draw))) for draw in draws]


def read_pick(numbers: list[float]) -> Pick:
    token, highest, *scored = numbers
    if not math.isfinite(highest):
        raise GenerationError("the model's logits are not numbers; it may need a wider dtype")
    if not scored:
        return Pick(int(token), None)
    logprob, *top = scored
    count = len(top) // 2
    return Pick(int(token), Score(logprob, tuple(zip(map(int, top[count:]), top[:count], strict=True))))


def _least_of_nucleus(weights: Tensor, top_p: float) -> Tensor:
    total, candidates = weights.sum(), weights
    if weights.is_cpu:  # There, sorting is slow. Tokens below this bound weigh less than 1 - top_p together.
        candidates = weights[weights >= ((1 - top_p) * total / len(weights)).clamp(max=1)]
    likely = candidates.sort(descending=True).values
    return likely[torch.searchsorted(likely.cumsum(0), top_p * total[None]).clamp_(max=len(likely) - 1)]


@lru_cache(maxsize=64)
def _listed(mask: bytes, width: int, device: torch.device) -> Tensor:
    """The same few masks come again and again, so they stay on the device."""
    tokens = np.flatnonzero(allowed_tokens(np.frombuffer(mask, np.int32), width))
    return torch.from_numpy(tokens).to(device, non_blocking=True)
