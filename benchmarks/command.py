"""`strictcall bench`. Each benchmark is imported only when it runs."""

import argparse
from importlib import import_module

from strictcall.server.errors import CommandError

BENCHMARKS = {
    "latency": "how long calls take, on any number of servers and hosted APIs",
    "accuracy": "how often calls are right, on BFCL's cases or your own",
    "grammar": "what masks cost, beside other grammar engines",
    "soak": "whether a server of our own holds up, under load and through faults",
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="strictcall bench", description="Measure servers and grammar engines.")
    benchmarks = parser.add_subparsers(dest="benchmark", metavar="BENCHMARK", required=True)
    for name, summary in BENCHMARKS.items():
        benchmarks.add_parser(name, help=summary, add_help=False)
    known, rest = parser.parse_known_args(arguments)
    try:
        module = import_module(f"strictcall.benchmarks.{known.benchmark}.command")
    except ModuleNotFoundError as error:
        raise CommandError(f"{error}. Install strictcall with its `bench` extra: pip install '.[bench]'") from None
    return module.main(rest)
