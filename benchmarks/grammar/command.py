"""The command."""

import argparse
import os
import re
from contextlib import ExitStack, closing
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from strictcall.benchmarks.grammar.built_in import CASES
from strictcall.benchmarks.grammar.cases import Case, read_cases, tokenize
from strictcall.benchmarks.grammar.engines import ENGINES
from strictcall.benchmarks.grammar.figures import Results, figures
from strictcall.benchmarks.grammar.worker import CannotStart, Worker
from strictcall.benchmarks.inputs import blaming, positive
from strictcall.benchmarks.report.contents import Report
from strictcall.benchmarks.report.folder import add_out_flag, make_folder, publish, uninterrupted
from strictcall.benchmarks.report.terminal import progress, say
from strictcall.server.errors import CommandError

TURN = 50  # Schemas: enough that an engine runs with warm processor caches.
METHOD = [
    f"Each engine has its own process and one thread. They take turns of {TURN} schemas, and one runs at a time.",
    "A step fills a packed mask and takes the value's next token, both called from Python.",
    "First mask: compile a schema never seen, start a matcher, and take the first step. Cold step: each later step of "
    "its first valid value. Cold call: all of these together, the grammar's whole cost for one new request.",
    "Warm step: each step of the last valid value, after all values have run once. Cached: ask for an equal schema "
    "again, start a matcher, and fill one mask.",
    "A schema passes if all its valid values are accepted and all its invalid ones are rejected. Late: the share of "
    "invalid values that got as far as their last token. Intervals of means and ratios are bootstrapped over schemas.",
]


def parse(arguments: list[str]) -> argparse.Namespace:
    def pattern(text: str) -> str:
        try:
            return re.compile(text).pattern
        except re.error as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    parser = argparse.ArgumentParser(prog="strictcall bench grammar", description="Time grammar engines, side by side.")
    add = parser.add_argument
    add("cases", metavar="PATH", type=Path, nargs="*", help="schemas, tools, JSON Lines of cases or a MaskBench folder")
    add("--engine", "-e", action="append", choices=ENGINES, help="may be repeated (all that are installed)")
    add("--tokenizer", default="HuggingFaceTB/SmolLM3-3B", metavar="NAME", help="on the hub, or a folder (%(default)s)")
    add("--match", type=pattern, default="", metavar="REGEX", help="only the cases whose id has this")
    add("--limit", "-n", type=positive(int), metavar="N", help="only the first N cases")
    add("--timeout", type=positive(float), default=10, metavar="SECONDS", help="for one schema (%(default)s)")
    add_out_flag(parser, "grammar")
    return parser.parse_intermixed_args(arguments)


def load_tokenizer(name: str) -> Any:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # Its threads would not survive a fork.
    from transformers import AutoTokenizer

    with blaming(f"the tokenizer {name}"):
        return AutoTokenizer.from_pretrained(name, model_max_length=10**9, trust_remote_code=False)


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    cases = [case for path in options.cases for case in read_cases(path)] if options.cases else CASES
    cases = [case for case in cases if re.search(options.match, case.id)][: options.limit]
    if not cases:
        raise CommandError("there is no case" + (" whose id matches" if options.match else " in that folder"))
    engines = options.engine or [name for name, entry in ENGINES.items() if find_spec(entry.package)]
    tokenizer = load_tokenizer(options.tokenizer)
    make_folder(options.out)
    results: Results = {}
    stopped = None
    try:
        measure(cases, list(dict.fromkeys(engines)), tokenizer, options.timeout, results)
    except KeyboardInterrupt:
        stopped = "Ctrl-C"
    with uninterrupted():
        return publish(report_on(results, cases, len(tokenizer), options, stopped), options.out)


def report_on(
    results: Results, cases: list[Case], tokens: int, options: argparse.Namespace, stopped: str | None
) -> Report:
    ids = [case.id for case in cases]
    tables, plot = figures(ids, results)
    raw = [
        {"engine": engine, "case": case, **asdict(result)}
        for engine, own in results.items()
        for case, result in zip(ids, own, strict=False)
    ]
    settings = vars(options) | {"engine": list(results), "tokens": tokens}
    packages, plots = [ENGINES[engine].package for engine in results], [plot] if any(plot.series.values()) else []
    return Report("grammar", METHOD, settings, tables, plots, {"results": raw}, stopped, packages)


def measure(cases: list[Case], engines: list[str], tokenizer: Any, timeout: float, results: Results) -> None:
    with ExitStack() as stack:
        workers = []
        for engine in engines:
            try:
                workers.append(stack.enter_context(closing(Worker(engine, tokenizer, timeout))))
                results[engine] = []
            except CannotStart as error:
                say(f"{engine} is left out, as it did not start: {error}")
        if not workers:
            raise CommandError("no engine started")
        advance = stack.enter_context(progress(len(cases) * len(workers)))
        for first in range(0, len(cases), TURN):
            turn = [tokenize(case, tokenizer) for case in cases[first : first + TURN]]
            for worker in workers:
                for result in worker.run(turn):
                    results[worker.name].append(result)
                    advance()
