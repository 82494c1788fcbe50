"""The folder that a run leaves: `results.json` and `report.html`."""

import argparse
import json
import math
import platform
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import cpuinfo
import psutil

from strictcall.benchmarks.inputs import blaming
from strictcall.benchmarks.intervals import Estimate
from strictcall.benchmarks.report.contents import Report
from strictcall.benchmarks.report.page import render
from strictcall.benchmarks.report.terminal import say, show

FORMAT = 1


def add_out_flag(parser: argparse.ArgumentParser, benchmark: str) -> None:
    default = Path("bench-results", f"{benchmark}-{datetime.now():%Y%m%d-%H%M%S}")
    parser.add_argument("--out", type=Path, default=default, metavar="FOLDER", help="for the results (%(default)s)")


def make_folder(folder: Path) -> None:
    """Before the run, so that no run ends with nowhere to write."""
    with blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Figures take seconds to work out, and Ctrl-C in that time would lose all that was measured."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def publish(report: Report, folder: Path) -> int:
    """Returns the command's exit status."""
    about = describe_machine(report.packages)
    results = {"format": FORMAT, "benchmark": report.benchmark, **about, "stopped": report.stopped}
    results |= {"settings": report.settings, "tables": {table.title: table.rows for table in report.tables}}
    with blaming(folder):
        (folder / "results.json").write_text(json.dumps(plain(results | report.raw), default=str))
        (folder / "report.html").write_text(render(report, about), "utf-8", "backslashreplace")
    for table in report.tables:
        if table.in_terminal and table.rows:
            show(table)
    if report.stopped:
        say(f"Stopped early: {report.stopped}. What was measured is kept.")
    say(f"Wrote {folder / 'report.html'} and {folder / 'results.json'}")
    return {None: 0, "Ctrl-C": 130}.get(report.stopped, 1)


def describe_machine(packages: list[str]) -> dict[str, object]:
    return {
        "date": datetime.now().astimezone().isoformat(" ", "seconds"),
        "processor": f"{cpuinfo.get_cpu_info().get('brand_raw', platform.machine())}, {psutil.cpu_count()} threads",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "versions": {name: each.version for name in ["strictcall", *packages] for each in distributions(name=name)},
    }


def plain(value: Any) -> Any:
    """JSON has no infinity, so it is null."""
    if isinstance(value, Estimate):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items()}
    if isinstance(value, list):
        return [plain(child) for child in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
