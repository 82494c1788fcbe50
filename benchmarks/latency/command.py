"""The command."""

import argparse
import math
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from strictcall.benchmarks import session
from strictcall.benchmarks.inputs import positive
from strictcall.benchmarks.latency import figures
from strictcall.benchmarks.latency.plan import NEW, SEEN, USUAL_COUNT, Load, Plan
from strictcall.benchmarks.latency.run import Run
from strictcall.benchmarks.latency.workloads import BFCL, BUILT_IN, load_workload
from strictcall.benchmarks.report.contents import Report, Table
from strictcall.benchmarks.report.folder import add_out_flag, make_folder, publish, uninterrupted
from strictcall.benchmarks.spending import state_cost
from strictcall.benchmarks.targets import Target, read_targets

METHOD = [
    "Every target gets the same requests, streamed through its vendor's SDK with retries off. After a warm-up the "
    "targets take turns, and another goes first each time.",
    "Never seen: each request's tools carry a new stamp. Seen before: the tools were first sent, untimed, with another "
    "message. The two have different questions.",
    "Times run from when a request was due, and include the network and the SDK. At a rate, arrivals are Poisson.",
    "Each call is validated here against its schema. A request that failed stays in the figures, with an infinite time "
    "to each stage that it did not reach. Rates count only good replies.",
    "Intervals of percentiles are order statistics, and have no upper bound when requests are too few. Those of ratios "
    "and of throughput are bootstrapped over requests. The round trip is a TCP handshake.",
]


def parse(arguments: list[str]) -> argparse.Namespace:
    def each(read: Callable[[str], Any]) -> Callable[[str], list[Any]]:
        def numbers(text: str) -> list[Any]:
            return sorted({read(part) for part in text.split(",")})

        return numbers

    parser = argparse.ArgumentParser(prog="strictcall bench latency", description="Time tool calls, side by side.")
    add, count = parser.add_argument, positive(int)
    names = f"{', '.join(BUILT_IN)} (all of these by default), {BFCL}, or a JSON Lines file; may be repeated"
    add("--workload", "-w", action="append", metavar="NAME", help=names)
    add("--requests", "-n", type=count, metavar="N", help=f"for each row of the table ({USUAL_COUNT}, more under load)")
    add("--schemas", choices=["new", "seen", "both"], default="both", help="never seen or seen before (%(default)s)")
    load = parser.add_mutually_exclusive_group().add_argument
    load("--clients", type=each(count), default=[1], metavar="N,...", help="several make a sweep (1)")
    load("--rate", type=each(positive(float)), metavar="N,...", help="arrivals a second, in place of clients")
    add("--turn", type=count, metavar="N", help="requests before the next target's turn")
    add("--warm-up", type=int, default=2, metavar="N", help="untimed requests at the start (%(default)s)")
    add("--skip", type=int, default=0, metavar="N", help="pass over the sample's first N; a run takes 2 x --requests")
    session.add_target_flags(parser)
    add_out_flag(parser, "latency")
    options = parser.parse_intermixed_args(arguments)
    if min(options.requests or math.inf, options.turn or math.inf) < max(options.clients):
        parser.error("some clients would have no request: raise --requests and --turn to at least --clients")
    return options


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    targets = read_targets(options.targets, options.targets_file)
    plan = Plan(
        workloads=[load_workload(name, options.bfcl) for name in dict.fromkeys(options.workload or BUILT_IN)],
        schemas={"new": [NEW], "seen": [SEEN], "both": [NEW, SEEN]}[options.schemas],
        loads=[Load(rate=rate) for rate in options.rate] if options.rate else [Load(n) for n in options.clients],
        count=options.requests,
        max_tokens=options.max_tokens,
        seed=options.seed,
        skip=options.skip,
        turn_size=options.turn,
    )
    warm_up = replace(plan, workloads=[load_workload("small")], schemas=[NEW], loads=[Load(1)], count=options.warm_up)
    salts = salts_for(targets)
    run = Run([warm_up.turns(f"warm {salt}") for salt in salts], [plan.turns(salt) for salt in salts])
    requests = [
        [each for turn in a + b for each in turn.requests] for a, b in zip(run.warm_ups, run.turns, strict=True)
    ]
    state_cost(zip(targets, requests, strict=True), options.max_paid_tokens, options.yes)
    make_folder(options.out)
    stopped = session.run(targets, options, run.measure)
    with uninterrupted():
        return publish(report_on(run, targets, options, stopped), options.out)


def salts_for(targets: list[Target]) -> list[str]:
    """All get the same prompts, but for targets on one server: else the second would find the first's in the cache."""
    nonce, origins = secrets.token_hex(), [target.address.origin for target in targets]
    return [f"{nonce} {origins[:place].count(origin)}" for place, origin in enumerate(origins)]


def report_on(run: Run, targets: list[Target], options: argparse.Namespace, stopped: str | None) -> Report:
    groups = figures.by_group(run.samples, [target.name for target in targets])
    trips = {name: 1000 * seconds for name, seconds in run.round_trips.items() if seconds}
    rows = [session.describe(target) | {"round trip, ms": trips.get(target.name)} for target in targets]
    samples = [
        {"target": each.target, **each.group._asdict(), "load": str(each.group.load)}
        | {"task": each.task, "step": each.step, "gap": each.gap, **each.reply.model_dump()}
        for each in run.samples
    ]
    tables = [Table("Targets", rows), *figures.tables(groups), figures.failures(run.samples)]
    settings, plots = session.settings(options, targets), list(figures.plots(groups))
    return Report("latency", METHOD, settings, tables, plots, {"samples": samples}, stopped, session.SDKS)
