"""A request that is ready to run: each of its choices is a stream of events."""

import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace

from strictcall.models.engine import Engine, Job, Score
from strictcall.models.errors import GenerationError
from strictcall.models.events import Event, Finish, Logprob, Usage
from strictcall.models.parser import TurnParser

logger = logging.getLogger(__name__)

SEED_STRIDE = 0x9E3779B97F4A7C15  # Large and odd, so that the choices of nearby seeds do not coincide.


@dataclass(frozen=True)
class Turn:
    engine: Engine
    job: Job
    new_parser: Callable[[], TurnParser]
    stop_tokens: frozenset[int]
    spell: Callable[[int], bytes]

    @property
    def prompt_tokens(self) -> int:
        return len(self.job.prompt)

    async def stream(self, choice: int = 0) -> AsyncGenerator[Event, None]:
        """Ends with a `Finish`, or raises `GenerationError`. Closing or cancelling it frees the engine."""
        parser, cached_tokens = self.new_parser(), 0
        try:
            async with aclosing(self.engine.generate(self._job_for(choice))) as runs:
                async for run in runs:
                    cached_tokens = run.cached_tokens
                    for i, token in enumerate(run.tokens):
                        for event in self._parse(parser, token, run.scores[i] if run.scores else None):
                            yield event
                        if parser.ended:
                            break
                    if parser.ended:
                        break
            if not parser.ended:
                for event in parser.finish(None):
                    yield event
        except GenerationError:
            raise
        except Exception as error:
            logger.exception("A request failed")
            raise GenerationError("generation failed; the server's log has the cause") from error
        usage = Usage(self.prompt_tokens, parser.tokens, cached_tokens, parser.reasoning_tokens)
        yield Finish(parser.reason, usage, parser.stop_text)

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
