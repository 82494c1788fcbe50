"""One case through one engine: its outcome, and its times in nanoseconds."""

import copy
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Literal, NamedTuple

import numpy as np

from strictcall.benchmarks.grammar.cases import Tokenized
from strictcall.benchmarks.grammar.engines import Engine, Matcher

Outcome = Literal["pass", "refused", "rejects valid", "accepts invalid", "mask disagrees", "hang or crash"]
TIMES = ["cold call", "first mask", "cold step", "warm step", "cached"]


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    why: str = ""
    times: dict[str, list[int]] = field(default_factory=dict)
    late: list[bool] = field(default_factory=list)  # For each invalid value: did it get as far as its last token?


class Walk(NamedTuple):
    accepted: bool
    steps: list[int]
    disagrees: bool = False


def walk(matcher: Matcher, tokens: list[int], row: np.ndarray) -> Walk:
    fill, advance, is_complete = matcher
    steps = []
    for token in tokens:
        started = perf_counter_ns()
        fill()
        taken = advance(token)
        steps.append(perf_counter_ns() - started)
        allowed = bool(row[token // 32] >> token % 32 & 1)
        if not (allowed and taken):
            return Walk(False, steps, disagrees=allowed)
    return Walk(bool(is_complete()), steps)


def replay(case: Tokenized, engine: Engine, row: np.ndarray, refusals: tuple[type[Exception], ...]) -> Result:
    twin = copy.deepcopy(case.schema)  # An engine may not know it again by its identity.
    started = perf_counter_ns()
    try:
        grammar = engine.compile(case.schema)
    except refusals as error:
        return Result("refused", str(error)[:200])
    first = engine.start(grammar)
    if not case.valid:
        first[0]()
    setup = perf_counter_ns() - started

    valid = [walk(engine.start(grammar) if place else first, tokens, row) for place, tokens in enumerate(case.valid)]
    invalid = [walk(engine.start(grammar), tokens, row) for tokens in case.invalid]
    if any(each.disagrees for each in valid + invalid):
        return Result("mask disagrees")
    if wrong := [place for place, each in enumerate(invalid) if each.accepted]:
        return Result("accepts invalid", f"invalid[{wrong[0]}]")
    if wrong := [place for place, each in enumerate(valid) if not each.accepted]:
        return Result("rejects valid", f"valid[{wrong[0]}]")

    times = {"first mask": [setup]}
    if valid:
        cold, warm = valid[0].steps, walk(engine.start(grammar), case.valid[-1], row).steps
        times = {"cold call": [setup + sum(cold)], "first mask": [setup + cold[0]]}
        times |= {"cold step": cold[1:], "warm step": warm}
    started = perf_counter_ns()
    engine.start(engine.compile(twin))[0]()
    times["cached"] = [perf_counter_ns() - started]
    late = [len(each.steps) == len(tokens) for each, tokens in zip(invalid, case.invalid, strict=True)]
    return Result("pass", times=times, late=late)
