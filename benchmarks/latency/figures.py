"""From samples to tables and plots. A request that failed is in every figure, as one that never arrived."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import get_args

import numpy as np

from strictcall.benchmarks.intervals import Estimate, bootstrap, percentile, quantile, ratio_of_sums
from strictcall.benchmarks.latency.plan import Group
from strictcall.benchmarks.latency.run import Sample
from strictcall.benchmarks.reply import Outcome, Reply
from strictcall.benchmarks.report.contents import Bars, Cell, Curves, Table

Groups = dict[Group, dict[str, list[Sample]]]
PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}


def is_good(reply: Reply) -> bool:
    return reply.outcome in ("valid", "text")


def calls(reply: Reply) -> int:
    """A structured reply counts as one."""
    return max(len(reply.calls), 1) if reply.outcome == "valid" else 0


def tokens(reply: Reply) -> int:
    return (reply.output_tokens or 0) if is_good(reply) else 0


def whole_reply(reply: Reply) -> float:
    return reply.end if is_good(reply) else math.inf


TIMES: dict[str, Callable[[Reply], float]] = {
    "first token": lambda reply: reply.first_token or math.inf,
    "tool's name": lambda reply: reply.tool_name or math.inf,
    "complete call": lambda reply: (reply.last_argument or reply.end) if calls(reply) else math.inf,
    "whole reply": whole_reply,
}
RATES = {"tokens/s": tokens, "calls/s": calls}


def known_rates(samples: list[Sample]) -> dict[str, Callable[[Reply], int]]:
    """A target that does not report its tokens has no rate of them, rather than one of zero."""
    lacks_usage = any(is_good(each.reply) and each.reply.output_tokens is None for each in samples)
    return {name: count for name, count in RATES.items() if not (lacks_usage and count is tokens)}


def by_group(samples: list[Sample], targets: list[str]) -> Groups:
    groups: Groups = defaultdict(lambda: {target: [] for target in targets})
    for sample in samples:
        groups[sample.group][sample.target].append(sample)
    return {group: {target: own for target, own in each.items() if own} for group, each in groups.items()}


def milliseconds(samples: list[Sample], time: Callable[[Reply], float], share: float = 0.5) -> Estimate:
    return percentile([time(sample.reply) for sample in samples], share).times(1000)


def own_rate(samples: list[Sample], count: Callable[[Reply], int], share: float) -> Estimate:
    """The rate that this share of the requests reached."""
    paces = [each.reply.end / count(each.reply) if count(each.reply) else math.inf for each in samples]
    return percentile(paces, share).inverse()


def throughput(samples: list[Sample], count: Callable[[Reply], int]) -> Estimate:
    seconds = np.array([each.gap for each in samples])
    if samples[0].group.load.clients:  # Their replies end in bursts. The same total is shared out by time in flight.
        in_flight = np.array([each.reply.end for each in samples])
        seconds = in_flight * seconds.sum() / in_flight.sum()
    return ratio_of_sums([(count(each.reply), own) for each, own in zip(samples, seconds, strict=True)])


def against_fastest(target: str, samples: dict[str, list[Sample]]) -> Estimate | None:
    """The ratio of median times to the fastest other target, over the requests that both were sent."""
    times = {name: {(each.task, each.step): whole_reply(each.reply) for each in own} for name, own in samples.items()}
    ours = times.pop(target)
    theirs = min(times.values(), key=lambda each: quantile(list(each.values()), 0.5), default={})
    pairs = [(time, theirs[request]) for request, time in ours.items() if request in theirs]
    return bootstrap(lambda row: np.divide(quantile(row[0], 0.5), quantile(row[1], 0.5)), pairs) if pairs else None


def tables(groups: Groups) -> Iterator[Table]:
    def table(title: str, cells: Callable[[Group, str], dict[str, Cell]], note: str, in_terminal: bool = True) -> Table:
        rows = [
            {"workload": group.workload, "schemas": group.schemas, "load": str(group.load), "target": target}
            | cells(group, target)
            for group, targets in groups.items()
            for target in targets
        ]
        return Table(title, rows, note, in_terminal, grouped_by=Group._fields)

    def summary(group: Group, target: str) -> dict[str, Cell]:
        own = groups[group][target]
        cells: dict[str, Cell] = {name: milliseconds(own, whole_reply, share) for name, share in PERCENTILES.items()}
        cells |= {"p50 / fastest other": against_fastest(target, groups[group])} if len(groups[group]) > 1 else {}
        return cells | {name: throughput(own, count) for name, count in known_rates(own).items()}

    def stage(group: Group, target: str, time: Callable[[Reply], float], share: float = 0.5) -> Estimate | None:
        """Blank if no target ever got there, as with a tool's name in a workload without tools."""
        is_reached = any(time(each.reply) < math.inf for own in groups[group].values() for each in own)
        return milliseconds(groups[group][target], time, share) if is_reached else None

    def stages(group: Group, target: str) -> dict[str, Cell]:
        return {name: stage(group, target, time) for name, time in TIMES.items()}

    def outcomes(group: Group, target: str) -> dict[str, Cell]:
        counts = Counter(sample.reply.outcome for sample in groups[group][target])
        return {outcome: counts[outcome] for outcome in get_args(Outcome)}

    def usage(group: Group, target: str) -> dict[str, Cell]:
        replies, cells = [sample.reply for sample in groups[group][target]], dict[str, Cell]()
        for kind in ("input", "cached", "output"):
            known = [count for reply in replies if (count := getattr(reply, f"{kind}_tokens")) is not None]
            cells[kind] = round(np.mean(known)) if known else None
        return cells

    def times(group: Group, target: str) -> dict[str, Cell]:
        return {
            f"{name} {label}": stage(group, target, time, share)
            for name, time in list(TIMES.items())[:-1]
            for label, share in PERCENTILES.items()
        }

    def rates(group: Group, target: str) -> dict[str, Cell]:
        return {
            f"{name} {label}": own_rate(groups[group][target], count, share)
            for name, count in known_rates(groups[group][target]).items()
            for label, share in PERCENTILES.items()
        }

    yield table("Whole reply", summary, "Milliseconds, and the rates of all clients together. ∞: failed, or unbounded.")
    yield table("Median time to each stage", stages, "Milliseconds.")
    yield table("Outcomes", outcomes, "Requests.")
    yield table("Tokens", usage, "The mean of a request, as the target reports them.")
    yield table("Percentiles of each stage", times, "Milliseconds.", in_terminal=False)
    yield table("Rates of single requests", rates, "p90 is the rate that 90% of requests reached.", in_terminal=False)


def failures(samples: list[Sample]) -> Table:
    counts = Counter((each.target, each.reply.outcome, each.reply.detail) for each in samples if each.reply.detail)
    rows: list[dict[str, Cell]] = [
        {"target": target, "outcome": outcome, "requests": count, "cause": cause[:300]}
        for (target, outcome, cause), count in counts.most_common(10)
    ]
    return Table("Commonest failures", rows)


def plots(groups: Groups) -> Iterator[Bars | Curves]:
    """Bars for one load, and for a sweep, latency against throughput."""
    bars: dict[str, dict[str, Estimate]] = defaultdict(dict)
    sweeps: dict[str, dict[str, list[tuple[str, float, Estimate]]]] = defaultdict(lambda: defaultdict(list))
    for group, targets in groups.items():
        for target, own in targets.items():
            label, median = f"{group.workload}, {group.schemas}", milliseconds(own, whole_reply)
            bars[target][label] = median
            sweeps[label][target].append((str(group.load), throughput(own, is_good).value, median))
    if len({group.load for group in groups}) > 1:
        for label, series in sweeps.items():
            yield Curves(f"Latency against throughput: {label}", "good replies a second", "median ms", series)
    elif bars:
        yield Bars("Median time for a whole reply", "ms", bars)
