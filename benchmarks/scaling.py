"""How the grammar cost of one new call grows with its input, beside llguidance in the same run.

python -m strictcall.benchmarks.scaling [TOKENIZER ...]
"""

import argparse
from collections.abc import Callable
from math import nan
from statistics import median
from typing import Any

from strictcall.benchmarks.grammar.cases import Tokenized, tokens_of
from strictcall.benchmarks.grammar.command import load_tokenizer
from strictcall.benchmarks.grammar.engines import ENGINES, empty_row
from strictcall.benchmarks.grammar.replay import replay
from strictcall.benchmarks.schemas import TEXT, WHOLE, closed

Case = tuple[Any, Any]  # a schema, and a value of it

RUNS = 5


def tools(count: int, salt: str) -> Case:
    def tool(index: int) -> dict[str, Any]:
        arguments = {"city": TEXT, f"days_{salt}{index}": WHOLE, "unit": {"enum": ["c", "f"]}}
        return closed(name={"const": f"get_{salt}_{index}"}, arguments=closed(**arguments))

    arguments = {"city": "Buenos Aires", f"days_{salt}7": 12, "unit": "c"}
    return {"anyOf": [tool(index) for index in range(count)]}, {"name": f"get_{salt}_7", "arguments": arguments}


def optional_keys(count: int, salt: str) -> Case:
    names = [f"{salt}_option_{index}" for index in range(count)]
    return closed(**dict.fromkeys(names, WHOLE)) | {"required": []}, dict.fromkeys(names[:: count // 10], 1)


def enum_values(count: int, salt: str) -> Case:
    values = [f"{salt}-{index * 7919:x}" for index in range(count)]
    return closed(code={"enum": values}), {"code": values[count // 2]}


def max_length(count: int, salt: str) -> Case:
    return closed(**{salt: TEXT | {"maxLength": count}}), {salt: "A sentence of plain words. " * 30}


WORKLOADS: list[tuple[Callable[[int, str], Case], list[int]]] = [
    (tools, [10, 100, 1000]),
    (optional_keys, [10, 100, 1000]),
    (enum_values, [100, 1000, 10_000]),
    (max_length, [1000, 100_000]),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", default=["HuggingFaceTB/SmolLM3-3B"])
    for name in parser.parse_args().tokenizers:
        tokenizer = load_tokenizer(name)
        row = empty_row(tokenizer)
        engines = [
            (ENGINES[each].make(tokenizer, row), ENGINES[each].refusals) for each in ("strictcall", "llguidance")
        ]
        print(f"{name}, {len(tokenizer):,} tokens\n{'':24}{'strictcall ms':>15}{'llguidance ms':>15}{'ratio':>8}")
        for workload, sizes in WORKLOADS:
            for size in sizes:
                times = []
                for run in range(RUNS):  # each run has a schema that neither engine has seen
                    schema, value = workload(size, "abcde"[run] * len(str(size)))
                    case = Tokenized(schema, [tokens_of(value, tokenizer)], [])
                    results = [replay(case, engine, row, refusals) for engine, refusals in engines]
                    times.append([each.times.get("cold call", [nan])[0] / 1e6 for each in results])
                ours, theirs = map(median, zip(*times, strict=True))
                print(f"{workload.__name__:14}{size:>10,}{ours:15.2f}{theirs:15.2f}{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
