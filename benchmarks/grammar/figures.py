"""From results to tables and a plot. Times cover only the schemas that every engine passes."""

from collections import Counter
from typing import get_args

import numpy as np

from strictcall.benchmarks.grammar.replay import TIMES, Outcome, Result
from strictcall.benchmarks.intervals import Estimate, percentile, ratio_of_sums
from strictcall.benchmarks.report.contents import Bars, Cell, Table

Results = dict[str, list[Result]]  # For each engine, one for each case.
MOST_FAILURES = 200


def mean(results: list[Result], time: str) -> Estimate:
    """Microseconds. One schema's steps are alike, so whole schemas are resampled."""
    rows = [(sum(each.times[time]), len(each.times[time])) for each in results if each.times.get(time)]
    return ratio_of_sums(rows).times(1 / 1000)


def ratio(ours: list[Result], theirs: list[Result], time: str) -> Estimate:
    rows = [(sum(a.times[time]), sum(b.times[time])) for a, b in zip(ours, theirs, strict=True) if a.times.get(time)]
    return ratio_of_sums(rows)


def outcomes(engine: str, results: list[Result], timed: list[Result]) -> dict[str, Cell]:
    counts, late = Counter(each.outcome for each in results), [is_late for each in timed for is_late in each.late]
    row: dict[str, Cell] = {"engine": engine, **{outcome: counts[outcome] for outcome in get_args(Outcome)}}
    return row | {"late %": 100 * float(np.mean(late)) if late else None}


def figures(ids: list[str], results: Results) -> tuple[list[Table], Bars]:
    rows = zip(*results.values(), strict=False)  # After Ctrl-C, some engines are ahead.
    passed = [row for row in rows if all(each.outcome == "pass" for each in row)]
    timed = {engine: [row[place] for row in passed] for place, engine in enumerate(results)}
    times = [time for time in TIMES if any(row[0].times.get(time) for row in passed)]
    means = {engine: {time: mean(own, time) for time in times} for engine, own in timed.items()}

    first, *peers = results or [""]
    ratios: list[dict[str, Cell]] = []
    for time in times if peers else []:
        fastest = min(peers, key=lambda peer: means[peer][time].value)
        ratios.append({"figure": time, "fastest peer": fastest, "ratio": ratio(timed[first], timed[fastest], time)})

    def at(share: float) -> list[dict[str, Cell]]:
        return [
            {"engine": engine}
            | {time: percentile([t / 1000 for each in own for t in each.times.get(time, [])], share) for time in times}
            for engine, own in timed.items()
        ]

    failures: list[dict[str, Cell]] = [
        {"engine": engine, "case": case, "outcome": each.outcome, "why": each.why}
        for engine, own in results.items()
        for case, each in zip(ids, own, strict=False)
        if each.outcome != "pass"
    ]
    note = f"Microseconds, on the {len(passed):,} schemas that every engine passes."
    tables = [
        Table("Outcomes", [outcomes(engine, own, timed[engine]) for engine, own in results.items()]),
        Table("Mean time", [{"engine": engine, **cells} for engine, cells in means.items()], note),
        Table("Median time", at(0.5), note, in_terminal=False),
        Table("99th percentile", at(0.99), note, in_terminal=False),
        Table("Against the fastest peer", ratios, f"The mean time of {first} over the peer's. Below 1 is faster."),
        Table("Failures", failures[:MOST_FAILURES], f"At most {MOST_FAILURES} are shown.", in_terminal=False),
    ]
    return tables, Bars("Mean time", "µs", means, logarithmic=True)
