"""Picks the next token from logits. It is always one that the mask allows, so no setting can beat the grammar."""

from collections.abc import Iterable

import numpy as np

from strictcall.models.conversation import Sampling
from strictcall.models.engine import Score
from strictcall.models.errors import DeadEnd, GenerationError

LOWEST_LOGPROB = -9999.0  # JSON has no infinity.
LOWEST_EXPONENT = -80.0  # Below this, float32 gives subnormal numbers, which are many times slower.
BLOCK = 256


def allowed_tokens(mask: np.ndarray, width: int) -> np.ndarray:
    """A matcher's mask as one boolean for each logit. Logits beyond the mask are not allowed."""
    return np.unpackbits(mask.view(np.uint8), count=width, bitorder="little").view(bool)


def allows(mask: np.ndarray, token: int) -> bool:
    return bool(mask.view(np.uint8)[token >> 3] >> (token & 7) & 1)


def withhold(mask: np.ndarray, tokens: Iterable[int]) -> bool:
    """Takes tokens out of a mask, unless none would be left. Whether that changed it."""
    octets, present = mask.view(np.uint8), [token for token in tokens if allows(mask, token)]
    if not present or np.bitwise_count(octets).sum() == len(present):
        return False
    for token in present:
        octets[token >> 3] ^= 1 << (token & 7)
    return True


class Sampler:
    def __init__(
        self, sampling: Sampling, width: int, stop_tokens: frozenset[int], voluntary: int | None = None
    ) -> None:
        self._sampling, self._stop_tokens, self._voluntary = sampling, stop_tokens, voluntary
        self._random = np.random.default_rng(sampling.seed)
        self._seen: set[int] = set()
        self._offsets = np.zeros(width, np.float32)  # Biases, less the penalties so far.
        self._offsets[list(sampling.logit_bias)] = list(sampling.logit_bias.values())

    def pick(self, logits: np.ndarray, mask: np.ndarray) -> int:
        mask = mask.copy()
        if self._sampling.ignore_eos:
            withhold(mask, self._stop_tokens)
        if not mask.any():
            raise DeadEnd
        if not np.isfinite(logits.max()):
            raise GenerationError("the model's logits are not numbers; it may need a wider dtype")

        voluntary = self._voluntary
        if voluntary is not None and withhold(mask, (voluntary,)) and self._draw(logits + self._offsets) == voluntary:
            token = voluntary
        else:
            allowed = allowed_tokens(mask, len(logits))
            token = int(np.flatnonzero(allowed)[self._draw((logits + self._offsets)[allowed])])
        self._offsets[token] -= self._sampling.frequency_penalty
        if token not in self._seen:
            self._seen.add(token)
            self._offsets[token] -= self._sampling.presence_penalty
        return token

    def _draw(self, scores: np.ndarray) -> int:
        """`scores` is overwritten: at this size, a new array costs as much as the arithmetic."""
        best = int(scores.argmax())
        if self._sampling.temperature == 0 or np.isneginf(scores[best]):
            return best
        scores -= scores[best]
        scores /= max(self._sampling.temperature, 1e-20)
        weights = np.exp(np.maximum(scores, LOWEST_EXPONENT, out=scores), out=scores)
        if (top_p := self._sampling.top_p) == 1:
            return _index_at(weights, self._random.random())
        # Tokens below this bound weigh less than 1 - top_p together, so they need not be sorted.
        total = weights.sum()
        likely = np.sort(weights[weights >= min((1 - top_p) * total / len(weights), 1)])[::-1]
        last = likely[_index_at(likely, min(top_p * total / likely.sum(), 1))]
        nucleus = np.flatnonzero(weights >= last)  # Tokens that tie with the last are in it too.
        return int(nucleus[_index_at(weights[nucleus], self._random.random())])


def _index_at(weights: np.ndarray, share: float) -> int:
    """Where the running sum of `weights` reaches this share of their total. Running sums are slow, so go by blocks."""
    ends = np.add.reduceat(weights, np.arange(0, len(weights), BLOCK)).cumsum(dtype=np.float64)
    target = share * ends[-1]
    block = int(np.searchsorted(ends, target))
    sums = weights[block * BLOCK : (block + 1) * BLOCK].cumsum(dtype=np.float64)
    rest = min(target - (ends[block - 1] if block else 0), sums[-1])  # The two sums round differently.
    return block * BLOCK + int(np.searchsorted(sums, rest))


def score(logits: np.ndarray, token: int, alternatives: int) -> Score:
    """Under the model alone, so that a token forced by the grammar shows how unwilling the model was."""
    best = logits.max()
    total = best + np.log(np.exp(np.maximum(logits - best, LOWEST_EXPONENT)).sum())

    def logprob(token: int) -> float:
        return max(float(logits[token] - total), LOWEST_LOGPROB)

    return Score(logprob(token), tuple((other, logprob(other)) for other in _likeliest(logits, alternatives)))


def _likeliest(logits: np.ndarray, count: int) -> list[int]:
    if not count:
        return []
    top = np.flatnonzero(logits >= np.partition(logits, -count)[-count])
    return top[np.argsort(-logits[top], kind="stable")][:count].tolist()
