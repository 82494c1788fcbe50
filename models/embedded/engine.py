"""The embedded engine: our own decode loop, in a thread of its own, in which the running jobs take turns."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import AsyncGenerator

import numpy as np

from strictcall.grammars import Compiler, Grammar, Vocabulary
from strictcall.models.embedded.network import Network, State
from strictcall.models.embedded.prefix_cache import PrefixCache
from strictcall.models.engine import Job, Run
from strictcall.models.errors import EngineFault, EngineStopped, GenerationError
from strictcall.models.lookahead import shortest_run, take_forced_run
from strictcall.models.sampler import Sampler, score
from strictcall.models.settings import ModelSettings

logger = logging.getLogger(__name__)


class _Sequence:
    """A job in progress. `state` has seen the first `position` of `tokens`."""

    def __init__(self, job: Job, grammar: Grammar, vocabulary: Vocabulary) -> None:
        self.job, self.tokens = job, list(job.prompt)
        self.matcher = grammar.matcher()
        self.sampler = Sampler(job.sampling, vocabulary.width, vocabulary.stop_tokens, job.voluntary_token)
        self.state: State = None
        self.position = self.cached_tokens = 0
        self.abandoned = False
        self.outbox: asyncio.Queue[Run | GenerationError | None] = asyncio.Queue()  # None ends it.
        self._loop = asyncio.get_running_loop()

    @property
    def written(self) -> int:
        return len(self.tokens) - len(self.job.prompt)

    def send(self, item: Run | GenerationError | None) -> None:
        try:
            self._loop.call_soon_threadsafe(self.outbox.put_nowait, item)
        except RuntimeError:  # The consumer's event loop has closed.
            self.abandoned = True


class EmbeddedEngine:
    def __init__(
        self, network: Network, vocabulary: Vocabulary, compiler: Compiler, context_length: int, settings: ModelSettings
    ) -> None:
        self.context_length = context_length
        self.prefixes = PrefixCache(network, settings.prefix_cache_bytes if network.can_resume else 0)
        self._chunk = settings.prompt_chunk if network.can_resume else context_length
        self._network, self._vocabulary, self._compiler, self._settings = network, vocabulary, compiler, settings
        self._shortest_run = shortest_run(settings, network.device_type) if network.can_resume else None
        self._mask = np.zeros(vocabulary.words, np.int32)
        self._running: list[_Sequence] = []
        self._waiting: deque[_Sequence] = deque()
        self._closed = False
        self._changed = threading.Condition()  # Guards the two above.
        self._thread = threading.Thread(target=self._serve, name="strictcall-engine", daemon=True)
        self._thread.start()

    async def generate(self, job: Job) -> AsyncGenerator[Run, None]:
        grammar = await asyncio.to_thread(self._compiler.compile, job.grammar)  # Cached, unless evicted meanwhile.
        sequence = _Sequence(job, grammar, self._vocabulary)
        with self._changed:
            if self._closed:
                raise EngineStopped()
            self._waiting.append(sequence)
            self._changed.notify()
        try:
            while (item := await sequence.outbox.get()) is not None:
                if isinstance(item, GenerationError):
                    raise item
                yield item
        finally:
            sequence.abandoned = True

    def is_healthy(self) -> bool:
        return not self._closed

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _serve(self) -> None:
        try:
            while self._admit():
                self._running = [sequence for sequence in self._running if self._take_turn(sequence)]
        finally:
            with self._changed:
                self._closed = True
            for sequence in (*self._running, *self._waiting):
                sequence.send(EngineStopped())

    def _admit(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._running or self._waiting)
            while self._waiting and len(self._running) < self._settings.max_running:
                self._running.append(self._waiting.popleft())
            return not self._closed

    def _take_turn(self, sequence: _Sequence) -> bool:
        """Whether the sequence goes on. Whatever goes wrong here is this sequence's fault alone."""
        try:
            if not sequence.abandoned and (self._awaits_twin(sequence) or self._step(sequence)):
                return True
            self._keep_prefix(sequence)
            sequence.send(None)
        except GenerationError as error:
            sequence.send(error)
        except Exception:
            logger.exception("A request failed in the engine")
            sequence.send(EngineFault())
        sequence.state = None
        return False

    def _awaits_twin(self, sequence: _Sequence) -> bool:
        """The choices of one request share a prompt. One reads it, and the others then find it cached."""
        reading = (other.job for other in self._running if other.state is not None and not other.written)
        job = sequence.job
        return sequence.state is None and any((job.salt, job.prompt) == (other.salt, other.prompt) for other in reading)

    def _step(self, sequence: _Sequence) -> bool:
        """One forward pass, over a chunk of the prompt or the newest tokens. False once the job is done."""
        job = sequence.job
        reusable = len(job.prompt) - 1  # The last token is always computed, for its logits.
        if sequence.state is None:
            sequence.position, sequence.state = self.prefixes.find(job.salt, job.prompt[:reusable])
            sequence.cached_tokens = sequence.position

        # A state that cannot be cropped is of use to the same prompt only if it is kept one token early.
        checkpoint = len(job.prompt) if self._network.can_crop else reusable
        goal = checkpoint if sequence.position < checkpoint else len(sequence.tokens)
        chunk = sequence.tokens[sequence.position : min(goal, sequence.position + self._chunk)]
        logits, sequence.state = self._network.forward(chunk, sequence.position, sequence.state)
        sequence.position += len(chunk)
        if sequence.position == checkpoint:
            self._keep_prefix(sequence)
        return sequence.position < len(sequence.tokens) or self._write_token(sequence, logits)

    def _write_token(self, sequence: _Sequence, logits: np.ndarray) -> bool:
        sampling = sequence.job.sampling
        sequence.matcher.fill_mask(self._mask)
        token = sequence.sampler.pick(logits, self._mask)
        if not sequence.matcher.advance(token):
            raise RuntimeError(f"the matcher refused token {token}, which its mask allowed")
        is_stop = token in self._vocabulary.stop_tokens
        forced = [] if is_stop else take_forced_run(sequence.matcher, sampling, self._shortest_run)
        run = (token, *forced)[: sampling.max_tokens and sampling.max_tokens - sequence.written]
        sequence.tokens += run
        scores = () if sampling.top_logprobs is None else (score(logits, token, sampling.top_logprobs),)
        sequence.send(Run(run, scores, sequence.cached_tokens))
        return not is_stop and sequence.written != sampling.max_tokens

    def _keep_prefix(self, sequence: _Sequence) -> None:
        if sequence.state is not None:
            self.prefixes.keep(sequence.job.salt, sequence.tokens[: sequence.position], sequence.state)
