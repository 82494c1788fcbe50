"""Each request's place in its grammar, for a sampler that runs in another process and takes only masks."""

import logging
from collections.abc import Sequence

import numpy as np

from strictcall.grammars import Grammar
from strictcall.models.errors import DeadEnd, EngineFault
from strictcall.models.lookahead import take_forced_run
from strictcall.models.masks import allows, withhold
from strictcall.models.vllm.order import DECLINED, Order

logger = logging.getLogger(__name__)

EVERY_TOKEN = -1


class Guide:
    """No method raises, as that would end vLLM and every request in it. A fault sets `stop_reason` instead."""

    def __init__(self, grammar: Grammar, order: Order) -> None:
        self.stop_reason: str | None = None
        """Why the request must end: `DECLINED`, or a message for its client."""

        self._order, self._matcher, self._vocabulary = order, grammar.matcher(), grammar.vocabulary
        self._has_declined = order.declined_after is not None  # At the present position.
        if not all(map(self._matcher.advance, order.declined_after or ())):
            raise ValueError("the reply so far does not fit the grammar")

    def fill_masks(self, rows: Sequence[np.ndarray], drafts: Sequence[int] = ()) -> None:
        """The mask of the next token, then the mask after each draft. Past a refused draft no row is sampled from."""
        taken = 0
        try:
            for position, row in enumerate(rows):
                if taken + 1 == position <= len(drafts):
                    taken += self._matcher.advance(drafts[taken])
                if self._fill_mask(row, self._has_declined and not taken):
                    row.fill(EVERY_TOKEN)
            if taken:
                self._matcher.rollback(taken)
        except Exception:
            self._fail()

    def take(self, tokens: Sequence[int]) -> int:
        """Takes sampled tokens, and returns how many. If not all, `stop_reason` is set."""
        taken = 0
        try:
            while taken < len(tokens) and self.stop_reason is None:
                taken += self._take(tokens[taken])
        except Exception:
            self._fail()
        return taken

    def take_forced_run(self, shortest: int | None) -> list[int]:
        try:
            return take_forced_run(self._matcher, self._order.sampling, shortest)
        except Exception:
            self._fail()
            return []

    def _fill_mask(self, row: np.ndarray, has_declined: bool) -> bool:
        """Whether the model is free to take the voluntary token, which is left out of the row if others are in it."""
        self._matcher.fill_mask(row)
        if self._order.sampling.ignore_eos:
            withhold(row, self._vocabulary.stop_tokens)
        voluntary = self._order.voluntary_token
        return voluntary is not None and withhold(row, (voluntary,)) and not has_declined

    def _take(self, token: int) -> bool:
        if self._order.voluntary_token not in (None, token):
            row, is_free = self._present_mask()
            if is_free and not allows(row, token):
                self.stop_reason = DECLINED
                return False
        if self._matcher.advance(token):
            self._has_declined = False
            return True
        if self._present_mask()[0].any():
            raise RuntimeError(f"token {token} was sampled against its mask; the logits may not be numbers")
        self.stop_reason = str(DeadEnd())
        return False

    def _present_mask(self) -> tuple[np.ndarray, bool]:
        row = np.empty(self._vocabulary.words, np.int32)
        return row, self._fill_mask(row, self._has_declined)

    def _fail(self) -> None:
        logger.exception("A request failed in its grammar")
        self.stop_reason = str(EngineFault())


class Masks:
    """The masks of a batch, in rows that are used again at every step."""

    def __init__(self, rows: int, words: int) -> None:
        self._table = np.zeros((rows, words), np.int32)
        self._rows = list(self._table)  # A matcher is quicker when it is given the same object again.

    def fill(self, batch: Sequence[tuple[Guide, Sequence[int], int]]) -> np.ndarray:
        """For each guide with its drafts, that number of rows."""
        start = 0
        for guide, drafts, count in batch:
            guide.fill_masks(self._rows[start : start + count], drafts)
            start += count
        table = self._table[:start]
        # With no token allowed, probabilities are not numbers. Let a dead end sample any, which is then refused.
        table[~table.view(bool).any(axis=1)] = EVERY_TOKEN
        return table
