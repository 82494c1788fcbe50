"""Tables on standard output; progress and remarks on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.box
import rich.table
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from strictcall.benchmarks.report.contents import Cell, Table, spell
from strictcall.server.errors import printable

REMARKS = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(remark: str) -> None:
    REMARKS.print(printable(remark))


@contextmanager
def progress(total: int) -> Iterator[Callable[[], None]]:
    # Seldom drawn, since its thread takes the interpreter from what is being timed.
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=REMARKS, refresh_per_second=1, disable=not REMARKS.is_terminal) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)


def show(table: Table) -> None:
    def text(cell: Cell) -> Text:
        value, interval = spell(cell)
        return Text.assemble(printable(value), (printable(f" ({interval})") if interval else "", "dim"))

    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in table.headings:
        is_text = any(isinstance(row.get(heading), str) for row in table.rows)
        grid.add_column(text(heading), justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*(text(row.get(heading)) for heading in table.headings))
    console = Console() if Console().is_terminal else Console(width=240)  # A file has no edge to wrap at.
    console.print(Text(printable(table.title), "bold"), grid, Text(f"{printable(table.note)}\n".lstrip(), "dim"))
