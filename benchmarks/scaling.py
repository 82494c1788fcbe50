"""How the grammar cost of one new call grows with its input, beside llguidance in the same run.

python -m strictcall.benchmarks.scaling [TOKENIZER ...]
"""

import argparse
import json
from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from llguidance import LLMatcher, hf
from transformers import AutoTokenizer

from strictcall.grammars import Compiler, Vocabulary

Case = tuple[Any, Any]  # a schema, and a value of it
Start = Callable[[Any], tuple[Callable[[], object], Callable[[int], bool]]]  # from a schema to `fill` and `advance`

RUNS = 5


def _closed(properties: dict[str, Any], required: bool = True) -> dict[str, Any]:
    names = list(properties) if required else []
    return {"type": "object", "properties": properties, "required": names, "additionalProperties": False}


def tools(count: int, salt: str) -> Case:
    def tool(index: int) -> dict[str, Any]:
        arguments = {
            "city": {"type": "string"},
            f"days_{salt}{index}": {"type": "integer"},
            "unit": {"enum": ["c", "f"]},
        }
        return _closed({"name": {"const": f"get_{salt}_{index}"}, "arguments": _closed(arguments)})

    arguments = {"city": "Buenos Aires", f"days_{salt}7": 12, "unit": "c"}
    return {"anyOf": [tool(index) for index in range(count)]}, {"name": f"get_{salt}_7", "arguments": arguments}


def optional_keys(count: int, salt: str) -> Case:
    names = [f"{salt}_option_{index}" for index in range(count)]
    return _closed({name: {"type": "integer"} for name in names}, False), dict.fromkeys(names[:: count // 10], 1)


def enum_values(count: int, salt: str) -> Case:
    values = [f"{salt}-{index * 7919:x}" for index in range(count)]
    return _closed({"code": {"enum": values}}), {"code": values[count // 2]}


def max_length(count: int, salt: str) -> Case:
    return _closed({salt: {"type": "string", "maxLength": count}}), {salt: "A sentence of plain words. " * 30}


WORKLOADS: list[tuple[Callable[[int, str], Case], list[int]]] = [
    (tools, [10, 100, 1000]),
    (optional_keys, [10, 100, 1000]),
    (enum_values, [100, 1000, 10_000]),
    (max_length, [1000, 100_000]),
]


def engines(tokenizer: Any) -> list[Start]:
    compiler, theirs = Compiler(Vocabulary.from_tokenizer(tokenizer)), hf.from_tokenizer(tokenizer)
    row = np.zeros(compiler.vocabulary.words, np.int32)
    address = row.ctypes.data

    def strictcall(schema: Any) -> Any:
        matcher = compiler.json_schema(schema).matcher()
        return lambda: matcher.fill_mask(row), matcher.advance

    def llguidance(schema: Any) -> Any:
        matcher = LLMatcher(theirs, json.dumps({"grammars": [{"json_schema": schema}]}), log_level=0)
        return lambda: matcher.unsafe_compute_mask_ptr(address, row.nbytes), matcher.consume_token

    return [strictcall, llguidance]


def cold_call(start: Start, schema: Any, tokens: list[int]) -> float:
    """Milliseconds to compile, and to mask and take each token. NaN if the engine does not take the value."""
    began = perf_counter()
    fill, advance = start(schema)
    for token in tokens:
        fill()
        if not advance(token):
            return float("nan")
    return 1000 * (perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", default=["HuggingFaceTB/SmolLM3-3B"])
    for name in parser.parse_args().tokenizers:
        tokenizer = AutoTokenizer.from_pretrained(name)
        starts = engines(tokenizer)
        print(f"{name}, {len(tokenizer):,} tokens\n{'':24}{'strictcall ms':>15}{'llguidance ms':>15}{'ratio':>8}")
        for workload, sizes in WORKLOADS:
            for size in sizes:
                times = []
                for run in range(RUNS):  # each run has a schema that neither engine has seen
                    schema, value = workload(size, "abcde"[run] * len(str(size)))
                    # After a line break, so that SentencePiece puts no space before the value.
                    lead, whole = (
                        tokenizer.encode("\n" + text, add_special_tokens=False) for text in ("", json.dumps(value))
                    )
                    times.append([cold_call(start, schema, whole[len(lead) :]) for start in starts])
                ours, theirs = map(median, zip(*times, strict=True))
                print(f"{workload.__name__:14}{size:>10,}{ours:15.2f}{theirs:15.2f}{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
