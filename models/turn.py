"""A request that is ready to run: each of its choices is a stream of events."""

import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace

from strictcall.grammars import Description, Reader
from strictcall.grammars.pace import ordinary, rest_after
from strictcall.models.engine import Engine, Job, Run, Score
from strictcall.models.errors import GenerationError
from strictcall.models.events import Event, Finish, Logprob, Usage
from strictcall.models.parser import TurnParser

logger = logging.getLogger(__name__)

SEED_STRIDE = 0x9E3779B97F4A7C15  # Large and odd, so that the choices of nearby seeds do not coincide.


@dataclass(frozen=True)
class ThinkingLimit:
    """After `budget` tokens of reasoning, `closer` is written for the model, and a new job writes the answer."""

    budget: int
    closer: tuple[int, ...]
    answer: Description
    new_reader: Callable[[], Reader]


@dataclass(frozen=True)
class Turn:
    engine: Engine
    job: Job
    new_parser: Callable[[], TurnParser]
    stop_tokens: frozenset[int]
    spell: Callable[[int], bytes]
    thinking_limit: ThinkingLimit | None = None

    @property
    def prompt_tokens(self) -> int:
        return len(self.job.prompt)

    async def stream(
        self, choice: int = 0, on_run: Callable[[Run], None] = lambda _: None
    ) -> AsyncGenerator[Event, None]:
        """Ends with a `Finish`, or raises `GenerationError`. Closing or cancelling it frees the engine."""
        parser, limit, cached_tokens = self.new_parser(), self.thinking_limit, None
        job: Job | None = self._job_for(choice)
        try:
            while job is not None:
                written: list[int] = []
                async with aclosing(self._tokens(job, on_run)) as tokens:
                    async for token, score, cached in tokens:
                        cached_tokens = cached if cached_tokens is None else cached_tokens
                        written.append(token)
                        started = time.thread_time()
                        events = self._parse(parser, token, score)
                        await rest_after(parser, time.thread_time() - started)
                        for event in events:
                            yield event
                        if parser.ended or _is_reached(limit, parser):
                            break
                job = _answering(job, written, limit) if limit and _is_reached(limit, parser) else None
                if job and limit:
                    for event in parser.close_reasoning(len(limit.closer), limit.new_reader()):
                        yield event
            if not parser.ended:
                for event in parser.finish(None):
                    yield event
        except GenerationError:
            raise
        except Exception as error:
            logger.exception("A request failed")
            raise GenerationError("generation failed; the server's log has the cause") from error
        usage = Usage(self.prompt_tokens, parser.tokens, cached_tokens or 0, parser.reasoning_tokens)
        yield Finish(parser.reason, usage, parser.stop_text)

    async def _tokens(
        self, job: Job, on_run: Callable[[Run], None]
    ) -> AsyncGenerator[tuple[int, Score | None, int], None]:
        async with aclosing(self.engine.generate(job)) as runs:
            with ordinary(runs):
                async for run in runs:
                    on_run(run)
                    for i, token in enumerate(run.tokens):
                        yield token, run.scores[i] if run.scores else None, run.cached_tokens

    def _job_for(self, choice: int) -> Job:
        if (seed := self.job.sampling.seed) is None:
            return self.job
        return replace(self.job, sampling=replace(self.job.sampling, seed=(seed + choice * SEED_STRIDE) % 2**63))

    def _parse(self, parser: TurnParser, token: int, score: Score | None) -> list[Event]:
        if token in self.stop_tokens:
            return parser.finish(token)
        if score is None:
            return parser.feed(token)
        top = tuple(self._logprob(*alternative) for alternative in score.top)
        return parser.feed(token, self._logprob(token, score.logprob, top))

    def _logprob(self, token: int, logprob: float, top: tuple[Logprob, ...] = ()) -> Logprob:
        utf8 = self.spell(token)
        return Logprob(utf8.decode(errors="replace"), utf8, logprob, top)


def _is_reached(limit: ThinkingLimit | None, parser: TurnParser) -> bool:
    return limit is not None and parser.is_reasoning and parser.reasoning_tokens >= limit.budget


def _answering(job: Job, reasoning: list[int], limit: ThinkingLimit) -> Job | None:
    """The job that goes on after the closer, if there is room. The prefix cache already holds nearly all its prompt."""
    room = (job.sampling.max_tokens or 0) - len(reasoning) - len(limit.closer)
    prompt, sampling = (*job.prompt, *reasoning, *limit.closer), replace(job.sampling, max_tokens=room)
    return replace(job, prompt=prompt, grammar=limit.answer, sampling=sampling) if room > 0 else None
