"""One step of the engine: choose what goes into a pass, run it, and hand out the result."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic

import torch

from strictcall.models.embedded.costs import PassCost
from strictcall.models.embedded.network import Feed, Network
from strictcall.models.embedded.sampler import fetch, read_pick
from strictcall.models.embedded.sequence import Sequence
from strictcall.models.embedded.shares import SLOW_CHUNK, Shares
from strictcall.models.errors import EngineFault, GenerationError
from strictcall.models.settings import ModelSettings

logger = logging.getLogger(__name__)

Batch = list[tuple[Sequence, Feed]]


class Scheduler:
    def __init__(self, network: Network, cost: PassCost, context_length: int, settings: ModelSettings) -> None:
        self.running: list[Sequence] = []
        self.prefixes = network.new_prefix_cache(settings.prefix_cache_bytes)
        self._network, self._cost = network, cost
        self._shares = Shares(self.running, settings.max_running)
        self._chunk = settings.prompt_chunk if network.can_resume else context_length

    @torch.inference_mode()
    def step(self) -> None:
        for sequence in self.running:
            if not (sequence.is_started or sequence.is_over or self._awaits_twin(sequence)):
                self._start(sequence)
        started = [sequence for sequence in self.running if sequence.is_started]
        batch = self._plan([sequence for sequence in self._shares.due(started) if not sequence.is_over])
        for group in [batch] if batch and self._network.is_flat else [[each] for each in batch]:
            self._run(group)
        for sequence in [each for each in self.running if each.is_over and not self._shares.is_stepping(each)]:
            self._end(sequence)

    def _awaits_twin(self, sequence: Sequence) -> bool:
        """Whether another request is about to read what this one begins with, which it will then find cached."""
        job = sequence.job
        for other in self.running:
            if other.is_started and not other.written and other.job.salt == job.salt:
                end = other.position + self._chunk if self._network.is_flat else None
                if job.prompt[:end] == other.job.prompt[:end]:
                    return True
        return False

    def _start(self, sequence: Sequence) -> None:
        with _isolated(sequence):
            # The last token is always computed, for its logits.
            sequence.position, sequence.state = self.prefixes.find(sequence.job.salt, sequence.job.prompt[:-1])
            sequence.cached_tokens, sequence.is_started = sequence.position, True

    def _plan(self, sequences: list[Sequence]) -> Batch:
        """Every reply goes on. Prompts share one chunk, and the one with least left to read comes first."""
        batch, budget, least_chance = [], self._chunk, self._cost.least_chance(len(sequences))
        for sequence in sorted(sequences, key=lambda sequence: sequence.unread):
            count = sequence.unread
            if not sequence.written:
                # A state that cannot go back is of use to the same prompt only if it is kept one token early.
                stops_early = count > 1 and self._network.can_resume and not self._network.is_flat
                count = min(count - stops_early, budget if self._network.is_flat else self._chunk)
                if self._network.can_resume and self._shares.reads_slowly(sequence):
                    count = min(count, SLOW_CHUNK)
                budget -= count
            if count and not sequence.next_feed:
                self._step_grammar(sequence, partial(sequence.plan_feed, count, least_chance))
            if count and not self._shares.is_stepping(sequence) and sequence.next_feed:
                batch.append((sequence, sequence.next_feed))
        return batch

    def _run(self, batch: Batch) -> None:
        started = monotonic()
        try:
            logits = iter(self._network.forward([feed for _, feed in batch]))
            draws = [each.sampler.draw(choice, next(logits)) for each, _ in batch for choice in each.draft.choices]
            numbers = iter(fetch(draws))
        except Exception as error:
            if len(batch) == 1:
                _fail(batch[0][0], error)
            else:
                for each in batch:  # Find whose fault it is.
                    self._run([each])
            return
        for sequence, feed in batch:
            self._accept(sequence, feed, [next(numbers) for _ in sequence.draft.choices])
        self._shares.count_pass([sequence for sequence, _ in batch], monotonic() - started)

    def _accept(self, sequence: Sequence, feed: Feed, drawn: list[list[float]]) -> None:
        was_reading = not sequence.written
        self._step_grammar(sequence, lambda: sequence.accept(feed, list(map(read_pick, drawn))))
        is_reusable = self._network.is_flat or sequence.position == len(sequence.job.prompt) - 1
        if was_reading and is_reusable and not self._shares.is_stepping(sequence):
            with _isolated(sequence):
                self._keep_prefix(sequence)

    def _step_grammar(self, sequence: Sequence, step: Callable[[], None]) -> None:
        self._shares.step_grammar(sequence, _isolated(sequence)(step))

    def _end(self, sequence: Sequence) -> None:
        with _isolated(sequence):
            self._keep_prefix(sequence)
        sequence.state = None
        sequence.send(None)
        self.running.remove(sequence)
        self._shares.forget(sequence)

    def _keep_prefix(self, sequence: Sequence) -> None:
        if sequence.state is not None:
            self.prefixes.keep(sequence.job.salt, sequence.tokens[: sequence.position], sequence.state)


@contextmanager
def _isolated(sequence: Sequence) -> Iterator[None]:
    """Whatever goes wrong in here is this sequence's fault alone."""
    try:
        yield
    except Exception as error:
        _fail(sequence, error)


def _fail(sequence: Sequence, error: Exception) -> None:
    if not isinstance(error, GenerationError):
        sequence.context.run(logger.error, "A request failed in the engine", exc_info=error)
        error = EngineFault()
    sequence.state, sequence.is_over = None, True
    sequence.send(error)
