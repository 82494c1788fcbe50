"""What an engine is: prompt tokens and a grammar in, runs of tokens out. It knows nothing of chats."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Protocol

from strictcall.grammars.description import Description
from strictcall.models.conversation import Sampling

LOWEST_LOGPROB = -9999.0  # JSON has no infinity.


@dataclass(frozen=True)
class Job:
    prompt: tuple[int, ...]
    grammar: Description
    sampling: Sampling
    """Its `max_tokens` is set, and fits in the context. Its `stop` is not the engine's business."""

    salt: str = ""
    """Jobs share cached prefixes only if their salts are equal."""

    voluntary_token: int | None = None
    """Where the grammar allows others too, this token keeps the chance that it has with no mask.

    It opens a call when the alternative is a structured reply. The mask removes all prose, and that weight belongs
    to the reply: shared out evenly, it would make a model that wants to answer call a tool.
    """


@dataclass(frozen=True)
class Score:
    """The log-probability of a token, and the likeliest tokens at its position with theirs."""

    logprob: float
    top: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Run:
    tokens: tuple[int, ...]
    scores: tuple[Score, ...] = ()
    """One for each token, if the job asked for them."""

    cached_tokens: int = 0
    """How much of the prompt came from the prefix cache."""


class Engine(Protocol):
    context_length: int

    def generate(self, job: Job) -> AsyncGenerator[Run, None]:
        """Tokens that obey the grammar, up to and including a stop token, or `max_tokens` of them.

        Closing or cancelling the generator stops the work. A fault is a `GenerationError` of this job alone.
        """

    def is_healthy(self) -> bool: ...

    def close(self) -> None: ...
