"""Runs one target under atheris: guided.py TARGET [libFuzzer's options, then folders of cases or cases to replay].

A target has `new_case(rng)`, `changed(case, rng)`, and `run(case)`, which raises on a fault.
"""

import gc
import importlib
import json
import random
import sys
from types import FunctionType

import atheris
from cases import encoded
from numba.core.dispatcher import Dispatcher

target = importlib.import_module(f"fuzz_{sys.argv[1]}")


def instrument():
    """All our functions but Numba's kernels, whose bytecode must stay as it is."""
    objects = gc.get_objects()
    kernels = {each.py_func for each in objects if issubclass(type(each), Dispatcher)}
    for function in {each for each in objects if type(each) is FunctionType} - kernels:
        if function.__globals__.get("__name__", "").startswith("strictcall."):
            atheris.instrument_func(function)


def mutate(data, max_size, seed):
    rng = random.Random(seed)
    is_known = data.startswith(b"[") and rng.random() < 0.95
    mutant = encoded(target.changed(json.loads(data), rng) if is_known else target.new_case(rng))
    return mutant if len(mutant) <= max_size else data


def run(data):
    if data.startswith(b"["):  # libFuzzer tries an empty input and a line break of its own.
        target.run(json.loads(data))


if __name__ == "__main__":
    for seed in range(50):  # Downloads and kernels that compile would look like a hang.
        run(mutate(b"", 4096, seed))
    instrument()
    atheris.Setup([sys.argv[0], *sys.argv[2:]], run, custom_mutator=mutate)
    atheris.Fuzz()
