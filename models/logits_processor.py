"""A grammar as a transformers `LogitsProcessor`, for `model.generate` with no server."""

from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessor

from strictcall.grammars import Grammar, Vocabulary
from strictcall.models.errors import DeadEnd
from strictcall.models.masks import allowed_tokens


def vocabulary_of(model: Any, tokenizer: Any) -> Vocabulary:
    """The tokenizer's vocabulary, with the stop tokens that `model.generate` ends on."""
    stops = model.generation_config.eos_token_id
    return Vocabulary.from_tokenizer(tokenizer, stop_tokens=[stops] if isinstance(stops, int) else stops)


class GrammarProcessor(LogitsProcessor):
    """Holds what each row writes after its prompt to `grammar`. It serves one `generate` call at a time.

    Each row is read from `input_ids` at each step, so beam search may reorder rows and a draft may be taken back.
    """

    supports_continuous_batching = False

    def __init__(self, grammar: Grammar) -> None:
        if not grammar.vocabulary.stop_tokens:
            raise ValueError("the vocabulary has no stop token, so generation could not end with the grammar")
        self.grammar = grammar
        self.reset()

    def reset(self) -> None:
        """Takes the next input as a prompt, even if it looks like a step of the last generation."""
        self._rows: list[_Row] = []
        self._last_ids = np.empty((0, 0), np.int64)
        self._prompt_length = 0
        self._width: int | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.FloatTensor:
        count, width = scores.shape
        if self._width not in (None, width):
            raise ValueError(
                f"the number of logits went from {self._width} to {width}: "
                "a GrammarProcessor serves one vocabulary, so an assistant model must have the same tokenizer"
            )
        ids = input_ids.cpu().numpy().astype(np.int64)
        if not self._is_next_step(ids):
            self._prompt_length = ids.shape[1]
        self._last_ids, self._width = ids, width

        self._rows += [_Row(self.grammar) for _ in range(count - len(self._rows))]
        written = ids[:, self._prompt_length :].tolist()
        masks = [row.allowed_after(tokens, width) for row, tokens in zip(self._rows, written, strict=False)]
        allowed = torch.from_numpy(np.stack(masks)).to(scores.device)
        # Where another processor has banned all that the grammar allows (as `min_new_tokens` can), the grammar wins.
        masked = torch.where(allowed, scores, -torch.inf)
        is_stuck = masked.amax(dim=1, keepdim=True).isneginf()
        return masked.masked_fill_(allowed & is_stuck, 0)  # type: ignore[return-value]

    def _is_next_step(self, ids: np.ndarray) -> bool:
        """transformers does not say when a generation starts. Within one, a row adds one token to what was seen."""
        length = ids.shape[1]
        seen = {row.tobytes() for row in self._last_ids[:, : length - 1]}
        return length > self._prompt_length and all(row.tobytes() in seen for row in ids[:, :-1])


class _Row:
    def __init__(self, grammar: Grammar) -> None:
        self._matcher, self._stop_tokens = grammar.matcher(), grammar.vocabulary.stop_tokens
        self._mask = np.zeros(grammar.vocabulary.words, np.int32)
        self._taken: list[int] = []

    def allowed_after(self, tokens: list[int], width: int) -> np.ndarray:
        if self._move_to(tokens):
            self._matcher.fill_mask(self._mask)
            allowed = allowed_tokens(self._mask, width)
        else:  # Finished and padded, or a beam or a draft that is lost. It must still have a token to sample.
            allowed = np.zeros(width, bool)
            allowed[list(self._stop_tokens)] = True
        if not allowed.any():
            raise DeadEnd
        return allowed

    def _move_to(self, tokens: list[int]) -> bool:
        """Whether the grammar takes all of `tokens`, and they hold no stop token."""
        if self._taken != tokens[: len(self._taken)]:
            kept = next((i for i, (a, b) in enumerate(zip(self._taken, tokens, strict=False)) if a != b), len(tokens))
            self._matcher.rollback(len(self._taken) - kept)
            del self._taken[kept:]
        for token in tokens[len(self._taken) :]:
            if token in self._stop_tokens or not self._matcher.advance(token):
                return False
            self._taken.append(token)
        return True
