"""The load, in rounds. After each, the server comes to rest, and what it still holds is noted."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from strictcall.benchmarks.request import Json
from strictcall.benchmarks.soak import wire
from strictcall.benchmarks.soak.client import connect, send
from strictcall.benchmarks.soak.plan import Job, Kind
from strictcall.benchmarks.soak.process import Missed, Server, comes_true, expect, serving
from strictcall.benchmarks.soak.tenants import KEYS, SETTINGS, rules_broken
from strictcall.benchmarks.soak.verdict import FAULTS, Outcome, judge
from strictcall.benchmarks.soak.wire import Answer

ROUNDS = 10
SETTLING_SECONDS = 10
CACHE_BYTES = 32 << 20  # Small, so that they are full early.
CACHES = ("strictcall_grammar_cache_bytes", "strictcall_prefix_cache_bytes")
BUSY = ("strictcall_replies_waiting", "strictcall_replies_running", "strictcall_queue_taken")
IDLE_LOAD = 0.05


@dataclass(frozen=True)
class Bounds:
    requests: int
    clients: int
    seconds: float
    memory: int


@dataclass(frozen=True)
class Record:
    kind: Kind
    api: str
    is_streamed: bool
    key: str
    outcome: Outcome
    reason: str = ""
    request_id: str = ""
    calls: dict[str, str] = field(default_factory=dict)
    """The tool of each finished call, by its id."""

    against_policy: tuple[str, ...] = ()
    """Under the key with no policy, these show that the model does try what the policy forbids."""

    exchange: Json | None = None
    """Kept of a fault, to reproduce it."""


@dataclass(frozen=True)
class Rest:
    requests: int
    memory: int
    threads: int
    files: int
    children: int
    load: float
    """The share of a core that it uses, which shows work that no gauge counts."""

    metrics: dict[str, float]


@dataclass
class Run:
    records: list[Record] = field(default_factory=list)
    rests: list[Rest] = field(default_factory=list)
    """The first is before the load."""

    audit: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    seconds: float = 0
    stopped: str | None = None


def run_load(
    run: Run, model: Path, jobs: Iterator[Job], bounds: Bounds, flags: list[str], advance: Callable[[], None]
) -> None:
    """Fills `run`, which so keeps what was measured however this ends."""
    with TemporaryDirectory() as folder:
        settings, audit, store = (Path(folder, name) for name in ("settings.toml", "audit.jsonl", "store"))
        settings.write_text(SETTINGS)
        audit.touch()
        own = ("--settings", settings, "--audit-log", audit, "--max-running", 48)
        caches = ("--grammar-cache-bytes", CACHE_BYTES, "--prefix-cache-bytes", CACHE_BYTES)
        try:
            with serving(model, *own, *caches, *flags, STRICTCALL_STORE=store) as server:
                run.log = server.log
                _run_rounds(run, server, jobs, bounds, advance)
        except (Missed, httpx2.HTTPError) as error:
            run.stopped = str(error)
        finally:
            run.audit = audit.read_text().splitlines()


def _run_rounds(run: Run, server: Server, jobs: Iterator[Job], bounds: Bounds, advance: Callable[[], None]) -> None:
    server.http.headers["authorization"] = f"Bearer {KEYS['open']}"
    server.http.post("/v1/responses", json={"input": "Open the store.", "max_output_tokens": 1})
    run.rests.append(_at_rest(server, run))
    started = time.monotonic()

    async def client(share: Iterator[Job]) -> None:
        async with connect(server.url) as http:
            for job in share:
                expect(server.process.poll() is None, "the server ended")
                expect(run.seconds < bounds.seconds, "it ran past --max-minutes")
                expect(server.process.memory_info().rss < bounds.memory, "the server grew past --max-memory")
                run.records.append(record_of(job, await send(http, job)))
                run.seconds = time.monotonic() - started
                advance()

    async def one_round(share: Iterator[Job]) -> None:
        await asyncio.gather(*(client(share) for _ in range(bounds.clients)))

    while left := bounds.requests - len(run.records):
        asyncio.run(one_round(islice(jobs, min(left, max(bounds.requests // ROUNDS, 100)))))
        run.rests.append(_at_rest(server, run))


def record_of(job: Job, answer: Answer | None) -> Record:
    outcome, reason = judge(job, answer)
    head = (job.kind, job.api, job.is_streamed, job.key, outcome, reason)
    if answer is None:
        return Record(*head)
    calls = {id: call.name for id, call in answer.calls.items()}
    if outcome not in (*FAULTS, "dead end"):
        return Record(*head, answer.request_id, calls, (*rules_broken(job.request, [*answer.calls.values()]),))
    path, body = wire.write(job.api, job.request, job.is_streamed)
    written = {"text": answer.text, "calls": [call.model_dump() for call in answer.calls.values()]}
    return Record(*head, answer.request_id, calls, exchange={"path": path, "body": json.dumps(body), **written})


def _at_rest(server: Server, run: Run) -> Rest:
    """The clients have just left, which the server is given a little time to notice."""
    process = server.process
    expect(process.poll() is None, "the server ended")

    def look() -> Rest:
        metrics, load = server.metrics(), process.cpu_percent(interval=0.5) / 100
        counts = (process.memory_info().rss, process.num_threads(), process.num_fds(), len(process.children()))
        return Rest(len(run.records), *counts, load, metrics)

    def has_settled() -> bool:
        looks.append(rest := look())
        is_busy = any(map(rest.metrics.get, BUSY)) or rest.load > IDLE_LOAD
        return not is_busy and rest.files <= (run.rests or looks)[0].files

    looks: list[Rest] = []
    comes_true(has_settled, SETTLING_SECONDS)
    return looks[-1]
