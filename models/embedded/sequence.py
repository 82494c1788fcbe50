"""A job in progress: what it feeds to the next pass, and what it keeps of the result."""

from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from strictcall.grammars import Grammar
from strictcall.models.embedded.guesses import Guesser
from strictcall.models.embedded.network import Feed
from strictcall.models.embedded.sampler import Choice, Pick, Sampler
from strictcall.models.engine import Job, Run
from strictcall.models.errors import DeadEnd, GenerationError
from strictcall.models.lookahead import take_forced_run

Send = Callable[[Run | GenerationError | None], None]  # None ends the job.


@dataclass
class Draft:
    """Guessed runs, each a token and those that it forces. A token is drawn before each run, and after the last."""

    runs: list[list[int]] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)

    @property
    def tokens(self) -> list[int]:
        return [token for run in self.runs for token in run]


class Sequence:
    """`state` has seen the first `position` of `tokens`."""

    def __init__(
        self,
        job: Job,
        grammar: Grammar,
        sampler: Sampler,
        guesser: Guesser | None,
        shortest_run: int | None,
        send: Send,
    ) -> None:
        self.job, self.sampler, self.send = job, sampler, send
        self.tokens = list(job.prompt)
        self.state: Any = None
        self.position = self.cached_tokens = 0
        self.is_started = self.is_over = False
        self.context = copy_context()  # The request's, so that what is logged of it has its id.
        self.draft = Draft()
        self.next_feed: Feed | None = None
        self.is_light = grammar.is_light
        self._matcher, self._vocabulary = grammar.matcher(), grammar.vocabulary
        self._guesser, self._shortest_run = guesser, shortest_run
        self._mask = np.zeros(grammar.vocabulary.words, np.int32)

    @property
    def written(self) -> int:
        return len(self.tokens) - len(self.job.prompt)

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.position

    @property
    def uncached(self) -> int:
        return len(self.job.prompt) - self.cached_tokens

    def plan_feed(self, count: int, least_chance: float) -> None:
        """The next `count` unread tokens. After the last of them come the guesses that are likely enough."""
        self.draft = self._draft(least_chance) if count == self.unread else Draft()
        ends = accumulate(map(len, self.draft.runs), initial=count - 1)
        wanted = [(end, choice.columns) for end, choice in zip(ends, self.draft.choices, strict=False)]
        tokens = self.tokens[self.position : self.position + count] + self.draft.tokens
        self.next_feed = Feed(tokens, self.position, self.state, wanted)

    def accept(self, feed: Feed, picks: list[Pick]) -> None:
        """Keeps the guessed runs as long as the model drew their tokens, and then the token that it drew next."""
        runs, self.next_feed = self.draft.runs, None
        held = next((index for index, run in enumerate(runs) if picks[index].token != run[0]), len(runs))
        wasted = sum(map(len, runs[held:]))
        self.state, self.position = feed.state, feed.position + len(feed.tokens) - wasted
        if not picks:
            return
        self._matcher.rollback(wasted)
        token = picks[held].token
        if not (last := self._take(token)):
            raise RuntimeError(f"the matcher refused token {token}, which its mask allowed")
        tokens = [token for run in (*runs[:held], last) for token in run][: self._room]
        self.tokens += tokens
        self.sampler.penalise(token)
        if self._guesser:
            self._guesser.follow(tokens)
        self.send(Run(tuple(tokens), tuple(pick.score for pick in picks[: held + 1] if pick.score), self.cached_tokens))
        self.is_over |= token in self._vocabulary.stop_tokens or not self._room

    @property
    def _room(self) -> int:
        assert self.job.sampling.max_tokens is not None
        return self.job.sampling.max_tokens - self.written

    def _draft(self, least_chance: float) -> Draft:
        """The matcher is left at the draft's end."""
        if not (choice := self._choice(self.written)):
            raise DeadEnd
        draft, length = Draft([], [choice]), 0
        guess = self._guesser.guess(self._matcher, least_chance) if self._guesser else []
        while length < len(guess) and (run := self._take(guess[length])):
            end = length + len(run)
            if end >= self._room or not (choice := self._choice(self.written + end)):
                self._matcher.rollback(len(run))
                break
            draft.runs.append(run)
            draft.choices.append(choice)
            if run != guess[length:end]:
                break
            length = end
        return draft

    def _choice(self, place: int) -> Choice | None:
        self._matcher.fill_mask(self._mask)
        return self.sampler.choice(self._mask, place) if self._mask.any() else None

    def _take(self, token: int) -> list[int]:
        """The token and those that it forces, or nothing if it is not allowed. The matcher has taken them."""
        if not self._matcher.advance(token):
            return []
        if token in self._vocabulary.stop_tokens:
            return [token]
        return [token, *take_forced_run(self._matcher, self.job.sampling, self._shortest_run)]
