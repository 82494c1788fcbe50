"""Picks the next token from logits. Only tokens that the mask allows are looked at, so no setting can beat it."""

import numpy as np

from strictcall.models.conversation import Sampling
from strictcall.models.engine import Score
from strictcall.models.errors import GenerationError

LOWEST_LOGPROB = -9999.0  # JSON has no infinity.


class Sampler:
    def __init__(self, sampling: Sampling, width: int, stop_tokens: frozenset[int]) -> None:
        self._sampling, self._stop_tokens = sampling, list(stop_tokens)
        self._random = np.random.default_rng(sampling.seed)
        self._seen: set[int] = set()
        self._offsets = np.zeros(width)  # Biases, less the penalties so far.
        self._offsets[list(sampling.logit_bias)] = list(sampling.logit_bias.values())

    def pick(self, logits: np.ndarray, mask: np.ndarray) -> int:
        allowed = np.unpackbits(mask.view(np.uint8), count=len(logits), bitorder="little").view(bool)
        if self._sampling.ignore_eos and allowed.sum() > allowed[self._stop_tokens].sum():
            allowed[self._stop_tokens] = False
        tokens = np.flatnonzero(allowed)
        if not len(tokens):
            raise GenerationError("the model wrote the start of a value that the schema lets it finish in no way")
        if not np.isfinite(logits.max()):
            raise GenerationError("the model's logits are not numbers; it may need a wider dtype")

        scores = np.nan_to_num(logits[tokens] + self._offsets[tokens])
        token = int(tokens[self._draw(scores) if self._sampling.temperature > 0 else scores.argmax()])
        self._offsets[token] -= self._sampling.frequency_penalty
        if token not in self._seen:
            self._seen.add(token)
            self._offsets[token] -= self._sampling.presence_penalty
        return token

    def _draw(self, scores: np.ndarray) -> int:
        with np.errstate(over="ignore"):  # A tiny temperature sends all but the best to minus infinity, rightly.
            chances = np.exp((scores - scores.max()) / self._sampling.temperature)
        chances /= chances.sum()
        if (top_p := self._sampling.top_p) < 1:
            # Tokens below this bound weigh less than 1 - top_p together, so they need not be sorted.
            likely = np.flatnonzero(chances >= min((1 - top_p) / len(chances), chances.max()))
            likely = likely[np.argsort(-chances[likely], kind="stable")]
            nucleus = likely[: np.searchsorted(chances[likely].cumsum(), top_p) + 1]
            return int(self._random.choice(nucleus, p=chances[nucleus] / chances[nucleus].sum()))
        return int(self._random.choice(len(chances), p=chances))


def score(logits: np.ndarray, token: int, alternatives: int) -> Score:
    """Under the model alone, so that a token forced by the grammar shows how unwilling the model was."""
    shifted = logits - logits.max()
    logprobs = np.maximum(shifted - np.log(np.exp(shifted).sum()), LOWEST_LOGPROB)
    count = min(alternatives, len(logits))
    top = np.argpartition(-logprobs, count - 1)[:count].tolist() if count else []
    top.sort(key=lambda other: (-logprobs[other], other))
    return Score(float(logprobs[token]), tuple((other, float(logprobs[other])) for other in top))
