"""The command."""

import argparse
import signal
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from strictcall.benchmarks.grammar.built_in import CASES
from strictcall.benchmarks.grammar.cases import read_cases
from strictcall.benchmarks.inputs import positive
from strictcall.benchmarks.report.contents import Cell, Report, Table
from strictcall.benchmarks.report.folder import add_out_flag, make_folder, publish
from strictcall.benchmarks.report.terminal import progress, say
from strictcall.benchmarks.request import Json, checked
from strictcall.benchmarks.soak.drills import files, store, tools
from strictcall.benchmarks.soak.drills.postgres import NoPostgres
from strictcall.benchmarks.soak.figures import FULL_LENGTH, Figure, figure, figures_of
from strictcall.benchmarks.soak.load import Bounds, Run, run_load
from strictcall.benchmarks.soak.plan import Plan, takes_objects
from strictcall.benchmarks.soak.process import Missed
from strictcall.benchmarks.soak.tiny import save_tiny_model
from strictcall.server.errors import CommandError

Drill = Callable[[Path, Path], str]
DRILLS: dict[str, Drill] = {
    "kill -9 during writes to SQLite": store.kill_on_sqlite,
    "kill -9 during writes to PostgreSQL": store.kill_on_postgres,
    "The database stops, or stops answering": store.database_goes_away,
    "The disk fills up": files.disk_fills_up,
    "The disk is full at the start": files.disk_is_full_at_the_start,
    "Cached files are damaged": files.caches_are_damaged,
    "MCP servers hang": tools.mcp_servers_hang,
}
METHOD = [
    "Clients send a seeded mix of requests to a real server on loopback, which has keys, a policy and an audit log. "
    "Its model is tiny and has random weights, so it tries whatever the masks allow.",
    "The client checks each finished call against its schema, the policy and the audit log. After each round it notes "
    "what the server still holds. Each drill starts a server of its own.",
]


def parse(arguments: list[str]) -> argparse.Namespace:
    description = (
        "Hold a server of our own under mixed load, then put it through faults. Exits 1 if a figure is missed."
    )
    parser = argparse.ArgumentParser(prog="strictcall bench soak", description=description)
    add, count = parser.add_argument, positive(int)
    add("cases", metavar="PATH", type=Path, nargs="*", help="schemas, as `bench grammar` takes them (a few built in)")
    add("--requests", "-n", type=count, default=FULL_LENGTH, metavar="N", help="in all (%(default)s)")
    add("--clients", "-c", type=count, default=64, metavar="N", help="at once (%(default)s)")
    add("--only", choices=["load", "drills"], help="leave out the other part")
    add("--family", metavar="NAME", help="the tool-call format under load (hermes)")
    add("--seed", type=int, default=0, help="chooses the requests (%(default)s)")
    add("--max-minutes", type=positive(float), default=45, metavar="N", help="the load stops here (%(default)s)")
    add("--max-memory", type=count, default=2048, metavar="MIB", help="or if the server grows to this (%(default)s)")
    add_out_flag(parser, "soak")
    return parser.parse_intermixed_args(arguments)


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    if sys.platform != "linux":
        raise CommandError("the soak needs Linux, where one process can limit another's files")
    schemas = read_schemas(options.cases)
    make_folder(options.out)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that our servers end too
    run, drilled = Run(), []
    stopped: str | None = "Ctrl-C"  # until the end is reached
    with TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
        model = save_tiny_model(Path(folder, "model"), schemas[:: 1 + len(schemas) // 500])
        if options.only != "drills":
            load(run, model, schemas, options)
        for name, drill in DRILLS.items() if options.only != "load" else ():
            drilled.append(run_drill(name, drill, model))
        stopped = None
    figures = [*(figures_of(run, options.requests) if options.only != "drills" else ()), *drilled]
    status = publish(report_on(run, figures, options, stopped), options.out)
    return status or int(any(each.verdict == "MISSED" for each in figures))


def load(run: Run, model: Path, schemas: list[Json], options: argparse.Namespace) -> None:
    bounds = Bounds(options.requests, options.clients, options.max_minutes * 60, options.max_memory << 20)
    flags = ["--family", options.family] if options.family else []
    with progress(options.requests) as advance:
        run_load(run, model, Plan(schemas, options.seed).jobs(), bounds, flags, advance)


def read_schemas(paths: list[Path]) -> list[Json]:
    """Those that the client's own validator can load."""
    schemas = []
    for case in [case for path in paths for case in read_cases(path)] if paths else CASES:
        with suppress(ValueError):
            schemas += [checked(case.schema_)] if isinstance(case.schema_, dict) else []
    if not any(map(takes_objects, schemas)):
        raise CommandError("none of the cases is a valid schema of objects, which a tool needs")
    return schemas


def run_drill(name: str, drill: Drill, model: Path) -> Figure:
    say(f"Drill: {name}")
    target = "it carries on"
    with TemporaryDirectory() as scratch:
        try:
            return figure(name, drill(model, Path(scratch)), target, True)
        except (Missed, httpx2.HTTPError) as error:
            return figure(name, error, target, False)
        except NoPostgres as error:
            return Figure(name, str(error), target, "not run")


def report_on(run: Run, figures: list[Figure], options: argparse.Namespace, stopped: str | None) -> Report:
    outcomes: dict[str, Counter[str]] = {}
    for record in sorted(run.records, key=lambda record: (record.api, record.is_streamed)):
        way = f"{record.api}, {'streamed' if record.is_streamed else 'whole'}"
        outcomes.setdefault(way, Counter())[record.outcome] += 1
    rests: list[dict[str, Cell]] = [
        {"requests": rest.requests, "MiB": rest.memory >> 20, "threads": rest.threads, "files": rest.files}
        for rest in run.rests
    ]
    tables = [
        Table("Outcomes", [{"API": way, **counts} for way, counts in outcomes.items()]),
        Table("At rest", rests),
        Table("Figures", [each._asdict() for each in figures]),
    ]
    raw = {
        "reasons": Counter(f"{each.kind}: {each.reason}" for each in run.records if each.reason),
        "faults": [asdict(record) for record in run.records if record.exchange],
        "metrics": [rest.metrics for rest in run.rests],
        "log": [line for line in run.log if " INFO " not in line],
    }
    return Report("soak", METHOD, vars(options), tables, [], raw, stopped)
