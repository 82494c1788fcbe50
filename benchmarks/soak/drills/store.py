"""The server is killed while it writes, and its database goes away or stops answering."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx2

from strictcall.benchmarks.request import Json
from strictcall.benchmarks.soak.drills.asking import expect_a_call, expect_error, respond
from strictcall.benchmarks.soak.drills.postgres import running_postgres
from strictcall.benchmarks.soak.process import PATIENCE_SECONDS, Server, comes_true, expect, serving
from strictcall.server.store.database import postgres_engine

KILLS, WRITERS, RESPONSES_PER_KILL = 3, 16, 100
BULK = [{"type": "web_search_call", "query": "x" * 50_000}, {"role": "user", "content": "Hi"}]  # Stored, never read.


def kill_on_sqlite(model: Path, scratch: Path, kills: int = KILLS) -> str:
    journal = scratch / "store-journal"  # It is there only within a transaction.
    return _kill_during_writes(model, str(scratch / "store"), journal.exists, kills)


def kill_on_postgres(model: Path, scratch: Path) -> str:
    with running_postgres() as postgres:
        watcher = postgres_engine(url := postgres.new_database())
        writers = "SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND state = 'idle in transaction'"
        with watcher.execution_options(isolation_level="AUTOCOMMIT").connect() as database:
            return _kill_during_writes(model, url, lambda: database.exec_driver_sql(writers).rowcount > 0, KILLS)


def _kill_during_writes(model: Path, place: str, is_writing: Callable[[], bool], kills: int) -> str:
    acknowledged: list[Json] = []
    for start in range(kills + 1):
        with serving(model, STRICTCALL_STORE=place) as server:
            lost = [each["id"] for each in acknowledged if not _opens(server, each)]
            expect(not lost, f"{len(lost)} acknowledged responses do not open as they were, such as {lost[:1]}")
            if start < kills:
                acknowledged += _write_until_killed(server, is_writing)
            else:
                expect_a_call(server, "after the last kill", previous_response_id=acknowledged[-1]["id"])
    return f"all {len(acknowledged)} acknowledged responses open"


def _opens(server: Server, response: Json) -> bool:
    return server.http.get(f"/v1/responses/{response['id']}").json() == response


def _write_until_killed(server: Server, is_writing: Callable[[], bool]) -> list[Json]:
    acknowledged: list[Json] = []

    def write(is_streamed: bool) -> None:
        with suppress(httpx2.TransportError):
            while True:
                reply = respond(server, input=BULK, stream=is_streamed).raise_for_status()
                last = json.loads(reply.text.rpartition("\ndata: ")[2])
                acknowledged.append(last.get("response", last))

    def is_caught_writing() -> bool:
        server.process.suspend()
        if not (is_caught := is_writing()):
            server.process.resume()
        return is_caught

    with ThreadPoolExecutor(WRITERS) as threads:
        writers = threads.map(write, [True, False] * (WRITERS // 2))
        try:
            is_due = comes_true(
                lambda: len(acknowledged) >= RESPONSES_PER_KILL and is_caught_writing(), PATIENCE_SECONDS
            )
        finally:
            server.kill()
        list(writers)  # for their errors
    expect(is_due, "the server was never caught in a write")
    return acknowledged


def database_goes_away(model: Path, scratch: Path) -> str:
    with running_postgres() as postgres, serving(model, STRICTCALL_STORE=postgres.new_database()) as server:
        first = respond(server).json()["id"]
        for fault, when in ((postgres.stopped, "stopped"), (postgres.frozen, "frozen")):
            with fault(), ThreadPoolExecutor(WRITERS) as threads:
                replies = threads.map(lambda _: respond(server), range(WRITERS))
                expect_a_call(server, f"with the database {when}", store=False)
                for reply in replies:
                    expect_error(reply, 503, "store_unavailable")
            expect_a_call(server, f"after the database was {when}", previous_response_id=first)
        expect(server.has_logged("The store failed"), "the log does not give the cause")

        with postgres.frozen():
            expect_error(respond(server), 503, "store_unavailable")
            server.process.terminate()
            expect(comes_true(lambda: server.process.poll() is not None, 30), "a frozen database holds up the exit")
    return "503 for those who need it, until it is back"
