"""Which cases are asked: a sample of BFCL's, or a user's own."""

import random
from collections import defaultdict
from itertools import count, zip_longest
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from strictcall.benchmarks.bfcl import Case
from strictcall.benchmarks.inputs import read_json_lines
from strictcall.benchmarks.request import Json, Request


class Label(BaseModel, coerce_numbers_to_str=True):
    class ExpectedCall(BaseModel, extra="forbid"):
        name: str
        arguments: Json = {}

    id: str = ""
    category: str = "own"
    expected: list[ExpectedCall] | Literal["any"]


def read_own_cases(path: Path) -> list[Case]:
    """Each line is a Chat Completions body that also has `expected`."""
    numbers, ids = count(1), set()

    def read(line: Any) -> Case:
        label, request, number = Label.model_validate(line), Request.model_validate(line), next(numbers)
        if (name := label.id or f"{path.stem} {number}") in ids:
            raise ValueError(f"the id {name!r} is used twice")
        ids.add(name)
        if isinstance(label.expected, str):
            return Case(name, label.category, request, None)
        for call in label.expected:
            if call.name not in {function.name for function in request.functions}:
                raise ValueError(f"a call of {call.name!r} is expected, which is not among the tools")
        return Case(name, label.category, request, [{call.name: call.arguments} for call in label.expected])

    return read_json_lines(path, read)


def sample(cases: list[Case], size: int | None, seed: int) -> list[Case]:
    """The categories take turns. So a run that is cut short is still balanced, and a larger sample holds a smaller."""
    categories = defaultdict(list)
    for case in cases:
        categories[case.category].append(case)
    shuffled = [random.Random(f"{seed} {name}").sample(own, len(own)) for name, own in categories.items()]
    return [case for row in zip_longest(*shuffled) for case in row if case][:size]
