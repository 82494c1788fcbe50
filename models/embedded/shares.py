"""Keeps one costly request from slowing the others: it sits out passes. A request that runs alone never waits."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from statistics import median_low
from time import monotonic

import torch

from strictcall.grammars.pace import SLICE_SECONDS, begin_rest, other_replies_wait, paced
from strictcall.models.embedded.sequence import Sequence

LONG_PROMPT = 768  # tokens, cached or not: each new one attends to them all
SLOW_CHUNK = 64  # tokens of such a prompt in one pass
PATIENCE = 1 / 8  # of a pass, for a step through one request's grammar


class Shares:
    def __init__(self, running: list[Sequence], max_running: int) -> None:
        self._running, self._helpers = running, ThreadPoolExecutor(max_running, "strictcall-grammar")
        self._steps: dict[Sequence, Future[None]] = {}
        self._rests: dict[Sequence, float] = {}
        self._pass_seconds = 0.0

    def step_grammar(self, sequence: Sequence, step: Callable[[], None]) -> None:
        """Under a heavy grammar, one step can take seconds. If it is not done soon, it goes on beside the passes."""
        if sequence.is_light:
            step()
            return
        free_seconds = PATIENCE * self._pass_seconds
        pacing = paced(other_replies_wait, free_seconds)
        self._steps[sequence] = self._helpers.submit(pacing(torch.inference_mode()(step)))
        wait([self._steps[sequence]], free_seconds + SLICE_SECONDS)

    def is_stepping(self, sequence: Sequence) -> bool:
        """If so, nothing else may touch it."""
        return sequence in self._steps and not self._steps[sequence].done()

    def due(self, sequences: list[Sequence]) -> list[Sequence]:
        """Those that take part in the next pass."""
        now, ready = monotonic(), [each for each in sequences if not self.is_stepping(each)]
        if sequences and not ready:
            wait(self._steps.values(), SLICE_SECONDS)
        return [each for each in ready if self._rests.get(each, 0) <= now] or ready

    def reads_slowly(self, sequence: Sequence) -> bool:
        """Whether it is reading a long prompt, and far more of it than most of the others had to read."""
        if sequence.written or len(sequence.job.prompt) <= LONG_PROMPT or sequence.uncached <= SLOW_CHUNK:
            return False
        others = [each.uncached for each in self._running if each is not sequence]
        return bool(others) and sequence.uncached > 2 * median_low(others)

    def count_pass(self, sequences: list[Sequence], seconds: float) -> None:
        self._pass_seconds = seconds
        for sequence in (slow := list(filter(self.reads_slowly, sequences))):
            self._rests[sequence] = begin_rest(sequence, seconds / len(slow))

    def forget(self, sequence: Sequence) -> None:
        self._steps.pop(sequence, None)
        self._rests.pop(sequence, None)
