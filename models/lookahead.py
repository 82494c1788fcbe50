"""Tokens that need no step of their own, because the grammar leaves the model no choice. Both engines ask here."""

from itertools import takewhile

from strictcall.grammars import Matcher
from strictcall.models.conversation import Sampling
from strictcall.models.settings import ModelSettings


def shortest_run(settings: ModelSettings, device_type: str) -> int | None:
    """For vLLM: how long a forced run must be to be appended, or None. Only on a CPU has a gain been measured."""
    is_on = device_type == "cpu" if settings.forced_runs == "auto" else settings.forced_runs == "on"
    return settings.min_forced_run if is_on else None


def has_penalties(sampling: Sampling) -> bool:
    return bool(sampling.presence_penalty or sampling.frequency_penalty)


def take_forced_run(matcher: Matcher, sampling: Sampling, shortest: int | None) -> list[int]:
    """The tokens that must come next. The matcher has taken them."""
    # A token that is not sampled has no log-probability, and a sampler that never sees it cannot penalise it.
    if shortest is None or sampling.top_logprobs is not None or has_penalties(sampling):
        return []
    run = matcher.forced_tokens()
    return list(takewhile(matcher.advance, run)) if len(run) >= shortest else []
