"""What the benchmarks of servers share: their flags, and a run that keeps its results however it ends."""

import argparse
import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any

from strictcall.benchmarks.connection import Connection
from strictcall.benchmarks.inputs import positive
from strictcall.benchmarks.report.contents import Cell
from strictcall.benchmarks.report.terminal import say
from strictcall.benchmarks.spending import Budget, CapReached
from strictcall.benchmarks.targets import Target

SDKS = ["openai", "anthropic", "google-genai"]
TARGET_HELP = """a base URL, openai:MODEL, anthropic:MODEL or gemini:MODEL, followed by any of ,name=TEXT
,api=chat|responses|anthropic|gemini ,model=NAME ,key=VARIABLE ,paid=true|false ,strict=true|false ,extra=JSON"""


def add_target_flags(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, positive(int)
    add("targets", metavar="TARGET", nargs="*", help=TARGET_HELP)
    add("--targets", dest="targets_file", metavar="FILE", type=Path, help="a file with a target on each line")
    add("--max-tokens", type=count, default=1024, metavar="N", help="unless a request has its own (%(default)s)")
    add("--timeout", type=positive(float), default=120, metavar="SECONDS", help="for a whole reply (%(default)s)")
    add("--max-paid-tokens", type=count, default=1_000_000, metavar="N", help="the run stops here (%(default)s)")
    add("--yes", action="store_true", help="call paid targets without asking")
    add("--seed", type=int, default=0, help="chooses the sample (%(default)s)")
    add("--bfcl", metavar="PATH", type=Path, help="bfcl-eval's wheel or folder; by default it is fetched once")


def describe(target: Target) -> dict[str, Cell]:
    return {"target": target.name, **target.model_dump(include={"url", "api", "model"})}


def settings(options: argparse.Namespace, targets: list[Target]) -> dict[str, Any]:
    return vars(options) | {"targets": [target.model_dump() for target in targets]}


def run(
    targets: list[Target], options: argparse.Namespace, measure: Callable[[list[Connection]], Awaitable[None]]
) -> str | None:
    """Returns why the run stopped early, if it did."""

    async def connected() -> None:
        budget = Budget(options.max_paid_tokens)
        connections = [Connection(target, options.timeout, budget) for target in targets]
        try:
            for connection in connections:
                if problem := await connection.find_model():
                    say(f"{connection.target.name} lists no model: {problem}")
            await measure(connections)
        finally:
            for connection in connections:
                await connection.http.aclose()

    try:
        asyncio.run(connected())
    except CapReached as error:
        return str(error)
    except KeyboardInterrupt:
        return "Ctrl-C"
    return None


async def share_out(jobs: Iterable[Callable[[], Awaitable[None]]], clients: int) -> None:
    """Each client takes the next job when it has done one. At the cap, replies that are paid for still come in."""
    queue = iter(jobs)

    async def client() -> None:
        for job in queue:
            await job()

    for result in await asyncio.gather(*(client() for _ in range(clients)), return_exceptions=True):
        if result:
            raise result
