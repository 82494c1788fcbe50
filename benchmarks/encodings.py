"""What the grammar of a call costs in each encoding, as a ratio to JSON in the same run.

python -m strictcall.benchmarks.encodings CASES [--match PATTERN]
"""

import argparse
import gc
import re
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from strictcall.benchmarks.grammar.cases import Tokenized, read_cases
from strictcall.benchmarks.grammar.command import load_tokenizer
from strictcall.benchmarks.grammar.engines import Strictcall, empty_row
from strictcall.benchmarks.grammar.replay import replay
from strictcall.grammars import Encoding, SchemaError, write_object
from strictcall.models.call_grammar import arguments_schema
from strictcall.models.conversation import Tool
from strictcall.models.families import FAMILIES

ROWS = {
    "JSON": "hermes",
    "pairs, Qwen": "qwen3-coder",
    "pairs, GLM": "glm-4.7",
    "pairs, DeepSeek": "deepseek-v4",
    "literals, Python": "llama-pythonic",
    "literals, Gemma": "gemma4",
}
ENCODINGS = {name: FAMILIES[row].encoding for name, row in ROWS.items()}
MARKER_TOKENS = ["<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "｜DSML｜", '<|"|>']  # as in their models
FIGURES = ("cold call", "warm step")


def engine_for(encoding: Encoding | None, tokenizer: Any, row: Any) -> Strictcall:
    engine, options = Strictcall(tokenizer, row), arguments_schema(Tool("any"), encoding).options
    compile_schema = engine.compile
    engine.compile = lambda schema: compile_schema(schema, options)  # type: ignore[assignment, misc]
    return engine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="what `strictcall bench grammar` reads")
    parser.add_argument("--match", default="", help="a pattern to find in a case's id")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM3-3B")
    options = parser.parse_args()
    tokenizer = load_tokenizer(options.tokenizer)
    tokenizer.add_tokens(MARKER_TOKENS, special_tokens=True)
    row = empty_row(tokenizer)
    engines = {name: engine_for(encoding, tokenizer, row) for name, encoding in ENCODINGS.items()}

    cases = [case for case in read_cases(options.cases) if re.search(options.match, case.id) and case.valid]
    times: dict[tuple[str, str], list[int]] = defaultdict(list)
    names, counted = list(ENCODINGS), 0
    gc.freeze()  # As the server does. A collection of all the cases would be charged to one encoding.
    for case in (case for case in cases if isinstance(case.valid[0], dict)):
        names = names[1:] + names[:1]  # The first to meet a pattern compiles it for all.
        results = {}
        for name in names:
            tokens = tokenizer.encode(write_object(case.valid[0], ENCODINGS[name]), add_special_tokens=False)
            if tokens:
                results[name] = replay(Tokenized(case.schema_, [tokens], []), engines[name], row, (SchemaError,))
        if len(results) == len(names) and all(result.outcome == "pass" for result in results.values()):
            counted += 1
            for name, result in results.items():
                for figure in FIGURES:
                    times[name, figure] += result.times[figure]

    print(f"{counted} of {len(cases)} cases\n{'':18}{'tokens':>8}" + "".join(f"{each + ' µs':>22}" for each in FIGURES))
    for name in ENCODINGS:
        means = [(mean(times[name, figure]), mean(times["JSON", figure])) for figure in FIGURES]
        cells = "".join(f"{own / 1000:14.2f} ({own / json:5.2f})" for own, json in means)
        print(f"{name:18}{len(times[name, 'warm step']) / counted:8.1f}{cells}")


if __name__ == "__main__":
    main()
