"""The embedded engine's thread, and the way of jobs into it and of tokens out of it."""

import asyncio
import threading
import weakref
from collections import deque
from collections.abc import AsyncGenerator

from strictcall.grammars import Compiler
from strictcall.grammars.pace import other_replies_wait, paced
from strictcall.models.embedded.costs import PassCost
from strictcall.models.embedded.guesses import Guesser
from strictcall.models.embedded.network import Network
from strictcall.models.embedded.odds import Odds
from strictcall.models.embedded.sampler import Sampler
from strictcall.models.embedded.scheduler import Scheduler
from strictcall.models.embedded.sequence import Send, Sequence
from strictcall.models.engine import Job, Run
from strictcall.models.errors import EngineStopped, GenerationError
from strictcall.models.lookahead import has_penalties
from strictcall.models.settings import ModelSettings


class EmbeddedEngine:
    def __init__(
        self, network: Network, cost: PassCost, compiler: Compiler, context_length: int, settings: ModelSettings
    ) -> None:
        self.context_length = context_length
        self.scheduler = Scheduler(network, cost, context_length, settings)
        self._network, self._compiler, self._settings = network, compiler, settings
        self._shortest_run = settings.min_forced_run if settings.forced_runs != "off" and network.can_resume else None
        self._odds = Odds()
        self._waiting: deque[Sequence] = deque()
        self._closed = False
        self._changed = threading.Condition()  # Guards the two above.
        self._thread = threading.Thread(target=self._serve, name="strictcall-engine", daemon=True)
        self._thread.start()

    async def generate(self, job: Job) -> AsyncGenerator[Run, None]:
        outbox: asyncio.Queue[Run | GenerationError | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def send(item: Run | GenerationError | None) -> None:
            try:
                loop.call_soon_threadsafe(outbox.put_nowait, item)
            except RuntimeError:  # The consumer's event loop has closed.
                sender.is_over = True

        sequence = await asyncio.to_thread(self._new_sequence, job, send)
        sender = weakref.proxy(sequence)  # A cycle would keep every ended request until a long collection.
        with self._changed:
            if self._closed:
                raise EngineStopped()
            self._waiting.append(sequence)
            self._changed.notify()
        try:
            while (item := await outbox.get()) is not None:
                if isinstance(item, GenerationError):
                    raise item
                yield item
        finally:
            sequence.is_over = True

    def is_healthy(self) -> bool:
        return not self._closed

    def prefix_cache_bytes(self) -> int:
        return self.scheduler.prefixes.size

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    @paced(other_replies_wait)
    def _new_sequence(self, job: Job, send: Send) -> Sequence:
        grammar = self._compiler.compile(job.grammar)  # Cached, unless evicted meanwhile.
        sampler = Sampler(job, grammar.vocabulary, self._network.device)
        # A penalty depends on the token before, which is not known until the guess has been checked.
        may_guess = self._settings.guesses == "on" and self._network.is_flat and not has_penalties(job.sampling)
        guesser = Guesser(job.prompt, grammar.vocabulary, self._odds) if may_guess else None
        return Sequence(job, grammar, sampler, guesser, self._shortest_run, send)

    def _serve(self) -> None:
        try:
            while self._admit():
                self.scheduler.step()
        finally:
            with self._changed:
                self._closed = True
            for sequence in (*self.scheduler.running, *self._waiting):
                sequence.send(EngineStopped())

    def _admit(self) -> bool:
        running = self.scheduler.running
        with self._changed:
            self._changed.wait_for(lambda: self._closed or running or self._waiting)
            while self._waiting and len(running) < self._settings.max_running:
                running.append(self._waiting.popleft())
            return not self._closed
