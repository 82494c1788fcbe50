"""What a report holds, in no format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from strictcall.benchmarks.intervals import Estimate

Cell = str | int | float | Estimate | None


@dataclass
class Table:
    """Each row maps a column's heading to its cell. The cells under `grouped_by` are shown once, above their rows."""

    title: str
    rows: list[dict[str, Cell]]
    note: str = ""
    in_terminal: bool = True
    grouped_by: tuple[str, ...] = ()

    @property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(heading for row in self.rows for heading in row if heading not in self.grouped_by))

    @property
    def sections(self) -> list[tuple[str, list[dict[str, Cell]]]]:
        groups = groupby(self.rows, lambda row: ", ".join(str(row[heading]) for heading in self.grouped_by))
        return [(title, list(rows)) for title, rows in groups]

    def is_text(self, heading: str) -> bool:
        return any(isinstance(row.get(heading), str) for row in self.rows)


@dataclass
class Bars:
    """For each series, such as a target, a bar in each group."""

    title: str
    unit: str
    series: dict[str, dict[str, Estimate]]
    logarithmic: bool = False


@dataclass
class Curves:
    """For each series, labelled points."""

    title: str
    x_unit: str
    y_unit: str
    series: dict[str, list[tuple[str, float, Estimate]]]


@dataclass
class Report:
    benchmark: str
    method: list[str]
    settings: dict[str, Any]
    tables: list[Table]
    plots: Sequence[Bars | Curves]
    raw: dict[str, Any]
    stopped: str | None = None
    packages: list[str] = field(default_factory=list)


def spell(cell: Cell) -> tuple[str, str]:
    """A cell's text, and that of its interval."""
    if isinstance(cell, Estimate):
        says_something = math.isfinite(cell.value) and (cell.low > 0 or cell.high < math.inf)
        return number(cell.value), f"{number(cell.low)} to {number(cell.high)}" if says_something else ""
    return "" if cell is None else cell if isinstance(cell, str) else number(cell), ""


def number(value: float) -> str:
    if not math.isfinite(value):
        return "∞" if math.isinf(value) else "?"
    decimals = 0 if isinstance(value, int) or not value else max(0, 2 - math.floor(math.log10(abs(value))))
    return f"{value:,.{min(decimals, 4)}f}"
