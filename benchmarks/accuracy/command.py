"""The command."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from strictcall.benchmarks import session
from strictcall.benchmarks.accuracy.cases import read_own_cases, sample
from strictcall.benchmarks.accuracy.figures import Scores, figures
from strictcall.benchmarks.accuracy.journal import Journal
from strictcall.benchmarks.accuracy.scoring import Checker, check_own, score
from strictcall.benchmarks.bfcl import CATEGORIES, Bfcl, Case
from strictcall.benchmarks.connection import Connection
from strictcall.benchmarks.inputs import positive
from strictcall.benchmarks.report.contents import Cell, Report, Table
from strictcall.benchmarks.report.folder import add_out_flag, make_folder, publish, uninterrupted
from strictcall.benchmarks.report.terminal import progress, say
from strictcall.benchmarks.request import Request
from strictcall.benchmarks.spending import state_cost
from strictcall.benchmarks.targets import Target, read_targets

METHOD = [
    "Every target gets the same cases, streamed through its vendor's SDK with retries off. A request that failed is a "
    "wrong answer. Each call is validated here against its schema.",
    "The Berkeley Function Calling Leaderboard's cases (Patil et al.) are scored by its own checker. They are "
    "sent with JSON Schema's names for types, temperature 0 and tool_choice auto, and without strict. Its runner also "
    "adds hints to descriptions, so these scores are not quite the leaderboard's.",
    "A user's own case is right if the calls are the expected ones, in any order, with equal arguments.",
    "Cases in which an enum holds no value of its property's type are counted apart: no valid call has that property.",
    "Intervals of shares are Wilson's. Those of differences are Bonett and Price's, for paired cases.",
]


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="strictcall bench accuracy", description="Score tool calls, side by side.")
    add, source = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    names = f"of BFCL's {', '.join(CATEGORIES)} (all by default); may be repeated"
    source("--category", "-c", action="append", choices=CATEGORIES, metavar="NAME", help=names)
    source("--cases", type=Path, metavar="FILE", help="your own labelled cases, as JSON Lines")
    add("--sample", "-n", type=positive(int), metavar="N", help="ask N cases, spread over the categories (all)")
    add("--clients", type=positive(int), default=4, metavar="N", help="requests at a time (%(default)s)")
    session.add_target_flags(parser)
    add_out_flag(parser, "accuracy")
    return parser.parse_intermixed_args(arguments)


def load(options: argparse.Namespace) -> tuple[list[Case], Checker, str]:
    """The cases, what scores them, and where they are from."""
    if options.cases:
        return read_own_cases(options.cases), check_own, str(options.cases)
    bfcl = Bfcl(options.bfcl)
    cases = [case for name in CATEGORIES if name in (options.category or CATEGORIES) for case in bfcl.cases(name)]
    return cases, bfcl.checker(), f"BFCL {bfcl.version}"


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    targets = read_targets(options.targets, options.targets_file)
    cases, check, source = load(options)
    cases = sample(cases, options.sample, options.seed)
    requests = [case.request for case in cases]
    for request in requests:
        request.max_tokens = request.max_tokens or options.max_tokens
    journal = Journal(options.out / "replies.jsonl")

    def missing(target: Target) -> list[Request]:
        return [request for request in requests if journal.lacks(target, request)]

    async def measure(connections: list[Connection]) -> None:
        async def ask(connection: Connection, request: Request, advance: Callable[[], None]) -> None:
            journal.add(connection.target, request, await connection.send(request))
            advance()

        todo = [(each, request) for request in requests for each in connections if journal.lacks(each.target, request)]
        if kept := len(requests) * len(targets) - len(todo):
            say(f"Resuming: {kept:,} replies are kept from {journal.path}")
        with progress(len(todo)) as advance:
            await session.share_out([partial(ask, *each, advance) for each in todo], options.clients)

    state_cost(((target, missing(target)) for target in targets), options.max_paid_tokens, options.yes)
    make_folder(options.out)
    stopped = session.run(targets, options, measure)
    with uninterrupted():
        scores = {
            target.name: [score(case, reply, check) for case in cases if (reply := journal.get(target, case.request))]
            for target in targets
        }
        status = publish(report_on(scores, targets, source, options, stopped), options.out)
    if left := sum(len(missing(target)) for target in targets):
        say(f"{left:,} requests have no reply. To send only those, run this again with --out {options.out}")
    return status


def report_on(
    scores: Scores, targets: list[Target], source: str, options: argparse.Namespace, stopped: str | None
) -> Report:
    rows: list[dict[str, Cell]] = [session.describe(target) | {"cases": source} for target in targets]
    tables, plot = figures(scores)
    results = [
        {"target": target, "case": case.id, "category": case.category, "verdict": verdict, "why": why}
        | reply.model_dump()
        for target, own in scores.items()
        for case, reply, verdict, why in own
    ]
    categories = list(dict.fromkeys(result["category"] for result in results))
    settings = session.settings(options, targets) | {"cases": source, "category": categories}
    tables, plots = [Table("Targets", rows), *tables], [plot] if results else []
    return Report("accuracy", METHOD, settings, tables, plots, {"results": results}, stopped, session.SDKS)
