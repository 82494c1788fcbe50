"""From scores to tables and a plot."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

from strictcall.benchmarks.accuracy.scoring import FAILURES, RIGHT, Score, has_impossible_property
from strictcall.benchmarks.intervals import Estimate, paired_difference, proportion
from strictcall.benchmarks.reply import fault_in_call
from strictcall.benchmarks.report.contents import Bars, Cell, Table

Scores = dict[str, list[Score]]  # by target
ALL, APART = "all", "impossible enum (apart)"


def by_category(scores: list[Score]) -> dict[str, list[Score]]:
    categories: dict[str, list[Score]] = defaultdict(list)
    apart: list[Score] = []
    for each in scores:
        (apart if has_impossible_property(each.case) else categories[each.case.category]).append(each)
    together = [each for own in categories.values() for each in own]
    return {name: own for name, own in {**categories, ALL: together, APART: apart}.items() if own}


def percent(hits: list[bool]) -> Estimate:
    return proportion(sum(hits), len(hits)).times(100)


def accuracy(scores: list[Score]) -> Estimate:
    return percent([each.verdict == RIGHT for each in scores])


def figures(scores: Scores) -> tuple[list[Table], Bars]:
    split = {target: by_category(own) for target, own in scores.items() if own}
    bars = {target: {name: accuracy(own) for name, own in each.items()} for target, each in split.items()}
    rows: list[dict[str, Cell]] = []
    for name in dict.fromkeys(name for categories in split.values() for name in categories):
        sizes = [str(len(categories.get(name, []))) for categories in split.values()]  # Unequal if the run was cut.
        cases = int(sizes[0]) if len(set(sizes)) == 1 else " / ".join(sizes)
        rows.append({"category": name, "cases": cases} | {f"{target} %": own.get(name) for target, own in bars.items()})
    counted = {target: each[ALL] for target, each in split.items() if ALL in each}
    tables = [
        Table("Accuracy", rows, "Each case weighs the same in `all`."),
        Table("Validity, and failures by kind", [failures_of(*each) for each in counted.items()]),
        Table("Differences", list(differences(counted)), "On the cases that both were asked, in points of accuracy."),
        Table("Cases that only some got right", list(disputes(scores)), in_terminal=False, grouped_by=("case",)),
    ]
    return tables, Bars("Accuracy", "% of cases", bars)


def failures_of(target: str, scores: list[Score]) -> dict[str, Cell]:
    """A reply that was cut off says so, and none of its calls would be run."""
    finished = [each for each in scores if each.reply.outcome in ("valid", "invalid")]
    valid = [not fault_in_call(call, each.case.request) for each in finished for call in each.reply.calls.values()]
    verdicts = Counter(each.verdict for each in scores)
    row: dict[str, Cell] = {"target": target, "calls": len(valid), "valid %": percent(valid) if valid else None}
    return row | {verdict: verdicts[verdict] for verdict in [RIGHT, *FAILURES]}


def differences(scores: Scores) -> Iterator[dict[str, Cell]]:
    right = {target: {each.case.id: each.verdict == RIGHT for each in own} for target, own in scores.items()}
    for first, second in combinations(right, 2):
        if gains := [
            is_right - right[second][case] for case, is_right in right[first].items() if case in right[second]
        ]:
            yield {
                "first": first,
                "second": second,
                "only first right": gains.count(1),
                "only second right": gains.count(-1),
                "first - second": paired_difference(gains.count(1), gains.count(-1), len(gains)).times(100),
            }


def disputes(scores: Scores) -> Iterator[dict[str, Cell]]:
    cases: dict[str, dict[str, Score]] = defaultdict(dict)
    for target, own in scores.items():
        for each in own:
            cases[each.case.id][target] = each
    for case, targets in cases.items():
        if len({each.verdict == RIGHT for each in targets.values()}) > 1:
            for target, each in targets.items():
                calls = [f"{call.name} {call.arguments}" for call in each.reply.calls.values()]
                reply = "\n".join(calls) or each.reply.text or each.why
                yield {"case": case, "target": target, "verdict": each.verdict, "reply": reply[:600]}
