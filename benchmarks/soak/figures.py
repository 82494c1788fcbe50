"""A run's figures, each beside its target."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import linear_regression
from typing import Literal, NamedTuple

from strictcall.benchmarks.soak.load import BUSY, CACHE_BYTES, CACHES, IDLE_LOAD, Rest, Run
from strictcall.benchmarks.soak.tenants import RULED

FULL_LENGTH = 10_000
FLAT_BYTES = 4096  # For each request: less than the schemas of an average one.
IDLE_THREADS = 150  # What the pools may keep: one for each of 64 clients and 48 running replies, and asyncio's own.


class Figure(NamedTuple):
    name: str
    measured: str
    target: str
    verdict: Literal["met", "MISSED", "not run"]


def figure(name: str, measured: object, target: str, is_met: bool) -> Figure:
    return Figure(name, str(measured), target, "met" if is_met else "MISSED")


def none_of(name: str, count: float) -> Figure:
    return figure(name, f"{count:g}", "0", count == 0)


def figures_of(run: Run, requests: int) -> list[Figure]:
    done = f"{len(run.records)} in {run.seconds:.0f} s" + (f", then {run.stopped}" if run.stopped else "")
    whole = figure("Requests", done, str(requests), len(run.records) == requests and not run.stopped)
    return [whole, *_replies(run), *_audit(run), *_held(run.rests), _memory(run.rests)] if run.rests else [whole]


def _replies(run: Run) -> Iterator[Figure]:
    outcomes = Counter(record.outcome for record in run.records)
    good = [record for record in run.records if record.kind == "good"]
    calling = sum(record.outcome == "call" for record in good) / max(len(good), 1)
    yield figure("Good requests that finished a call", f"{calling:.1%} of {len(good)}", "50% or more", calling >= 0.5)
    yield none_of("Invalid finished calls and replies", outcomes["invalid"])
    yield none_of("Calls that failed the server's own check", run.rests[-1].metrics["strictcall_failed_checks_total"])
    yield none_of("Replies that broke the policy", outcomes["policy broken"])
    tempted = sum(bool(record.against_policy) for record in run.records if record.key not in RULED)
    yield figure("Replies that would have, under the key with none", tempted, "some", tempted > 0)
    dead = outcomes["dead end"] / max(len(good), 1)
    yield figure("Guards' dead ends", f"{outcomes['dead end']}, or {dead:.2%} of the good", "under 1%", dead < 0.01)
    yield none_of("Other 5xx and failed streams", outcomes["server error"])
    yield none_of("Wrong statuses, and replies that broke off", outcomes["wrong answer"])
    yield none_of("Errors in the server's log", sum(" ERROR " in line or "Traceback" in line for line in run.log))


def _audit(run: Run) -> Iterator[Figure]:
    lines, unreadable = defaultdict(list), 0
    for text in run.audit:
        try:
            line = json.loads(text)
            lines[line["call_id"]].append((line["request_id"], line["key"], line["tool"], line["verdict"]))
        except (ValueError, KeyError):
            unreadable += 1
    calls = [
        (id, (each.request_id, each.key, tool, "allowed")) for each in run.records for id, tool in each.calls.items()
    ]
    unmatched = sum(lines[id] != [wanted] for id, wanted in calls)
    yield figure("Finished calls without just one right audit line", f"{unmatched} of {len(calls)}", "0", not unmatched)
    yield none_of("Audit lines that cannot be read", unreadable)


def _held(rests: list[Rest]) -> Iterator[Figure]:
    """The worst of all rests."""
    first = rests[0]
    yield none_of("At rest: replies in progress", max(rest.metrics[gauge] for rest in rests for gauge in BUSY))
    load = max(rest.load for rest in rests)
    yield figure("At rest: processor in use", f"{load:.0%}", f"{IDLE_LOAD:.0%} at most", load <= IDLE_LOAD)
    yield none_of("At rest: more open files than at first", max(rest.files for rest in rests) - first.files)
    yield none_of("At rest: child processes", max(rest.children for rest in rests))
    threads = max(rest.threads for rest in rests) - first.threads
    yield figure("At rest: more threads than at first", threads, f"{IDLE_THREADS} at most", threads <= IDLE_THREADS)
    fullest = max(rest.metrics[gauge] for rest in rests for gauge in CACHES) / CACHE_BYTES
    yield figure("At rest: the fullest cache", f"{fullest:.0%} of its cap", "100% at most", fullest <= 1)


def _memory(rests: list[Rest]) -> Figure:
    name, target = "Memory's growth in the second half", f"under {FLAT_BYTES} bytes a request"
    if rests[-1].requests < FULL_LENGTH:
        return Figure(name, f"it takes {FULL_LENGTH} requests to tell", target, "not run")
    earlier, later = rests[: len(rests) // 2 + 1], rests[len(rests) // 2 :]
    # Half of the grammars' cap is for what they share, which is dropped all at once when it is full.
    if any(max(rest.metrics[gauge] for rest in earlier) < CACHE_BYTES / 2 for gauge in CACHES):
        return figure(name, "the caches were not full by then: give more schemas", target, False)
    slope, _ = linear_regression([rest.requests for rest in later], [rest.memory for rest in later])
    span = " to ".join(f"{rest.memory / 2**20:.0f}" for rest in (later[0], later[-1]))
    return figure(name, f"{slope:.0f} bytes a request, {span} MiB", target, slope < FLAT_BYTES)
