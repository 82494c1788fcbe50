"""Picks the next token from logits. It is always one that the mask allows, so no setting can beat the grammar."""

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


class Sampler:
    def __init__(
        self, sampling: Sampling, width: int, stop_tokens: frozenset[int], voluntary: int | None = None
    ) -> None:
        self._sampling, self._stop_tokens, self._voluntary = sampling, list(stop_tokens), voluntary
        self._random = np.random.default_rng(sampling.seed)
        self._seen: set[int] = set()
        self._offsets = np.zeros(width, np.float32)  # Biases, less the penalties so far.
        self._offsets[list(sampling.logit_bias)] = list(sampling.logit_bias.values())

    def pick(self, logits: np.ndarray, mask: np.ndarray) -> int:
        allowed = allowed_tokens(mask, len(logits))
        if self._sampling.ignore_eos and np.count_nonzero(allowed) > allowed[self._stop_tokens].sum():
            allowed[self._stop_tokens] = False
        if not allowed.any():
            raise DeadEnd
        if not np.isfinite(logits.max()):
            raise GenerationError("the model's logits are not numbers; it may need a wider dtype")

        if (voluntary := self._voluntary) is not None and allowed[voluntary] and np.count_nonzero(allowed) > 1:
            is_wanted = self._draw(logits + self._offsets) == voluntary
            allowed &= not is_wanted
            allowed[voluntary] = is_wanted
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
