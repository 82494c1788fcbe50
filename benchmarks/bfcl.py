"""The Berkeley Function Calling Leaderboard's cases and checker (Patil et al.; Apache-2.0), from its own package.

A full install of bfcl-eval pins an old NumPy and brings torch, so it is only unpacked.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from platformdirs import user_cache_path

from strictcall.benchmarks.request import Json, Request
from strictcall.server.errors import CommandError

VERSION = "2026.3.23"
WITH_ANSWERS = ["simple_python", "multiple", "parallel", "parallel_multiple"]
WITH_ANSWERS += ["live_simple", "live_multiple", "live_parallel", "live_parallel_multiple"]
CATEGORIES = [*WITH_ANSWERS, "irrelevance", "live_irrelevance", "live_relevance"]
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


@dataclass(frozen=True)
class Case:
    """`expected` has each call's accepted values, as {name: {argument: [value, ...]}}. None accepts any call."""

    id: str
    category: str
    request: Request
    expected: list[Json] | None
    functions: list[Json] | None = None  # As BFCL wrote them, for its checker.


class Bfcl:
    def __init__(self, path: Path | None = None) -> None:
        """`path` is the wheel, or a folder that holds `bfcl_eval`."""
        path = path or fetch()
        self.path = path.parent if path.name == "bfcl_eval" else path
        self.data = (zipfile.Path(self.path) if zipfile.is_zipfile(self.path) else self.path) / "bfcl_eval" / "data"
        if not (self.data / "BFCL_v4_multiple.json").is_file():
            raise CommandError(f"{path} is not bfcl-eval's wheel, or a folder that holds its package with BFCL v4")
        self.version = next((each.version for each in distributions(name="bfcl_eval", path=[str(self.path)])), "v4")

    def cases(self, category: str) -> list[Case]:
        def read(folder: str) -> list[Json]:
            lines = (self.data / f"{folder}BFCL_v4_{category}.json").read_bytes().splitlines()
            return [json.loads(line) for line in lines]

        answers = {}
        if category in WITH_ANSWERS:
            answers = {each["id"]: each["ground_truth"] for each in read("possible_answer/")}
        default: list[Json] | None = [] if "irrelevance" in category else None
        return [
            Case(each["id"], category, request_of(each), answers.get(each["id"], default), each["function"])
            for each in read("")
        ]

    def checker(self) -> Callable[[Case, list[Json]], Json]:
        # Its table of models imports every vendor's SDK. The checker asks it only whether dots became underscores.
        models = SimpleNamespace(MODEL_CONFIG_MAPPING=defaultdict(lambda: SimpleNamespace(underscore_to_dot=True)))
        with (
            mock.patch.dict(sys.modules, {"bfcl_eval.constants.model_config": models}),
            mock.patch.object(sys, "path", [str(self.path), *sys.path]),
        ):
            module = import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")
        return lambda case, calls: module.ast_checker(
            case.functions, calls, case.expected, module.Language.PYTHON, case.category, "model"
        )


def fetch() -> Path:
    folder = Path(os.environ.get("STRICTCALL_CACHE_DIR") or user_cache_path("strictcall"))
    wheel = folder / f"bfcl_eval-{VERSION}-py3-none-any.whl"
    if not wheel.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            download = ["pip", "download", "--no-deps", "--only-binary", ":all:", f"bfcl-eval=={VERSION}"]
            result = subprocess.run([sys.executable, "-m", *download], cwd=scratch, capture_output=True, text=True)
            if result.returncode:
                cause = result.stderr.strip().rpartition("\n")[2]
                raise CommandError(f"BFCL was not fetched ({cause}). Give --bfcl the wheel of `{' '.join(download)}`")
            Path(scratch, wheel.name).replace(wheel)
    return wheel


def request_of(case: Json) -> Request:
    tools = [
        {"function": each | {"name": api_name(each["name"]), "parameters": json_schema(each["parameters"])}}
        for each in case["function"]
    ]
    fields = {"tools": tools, "tool_choice": "auto"} if tools else {}
    return Request.model_validate({"messages": case["question"][0], **fields})


def api_name(name: str) -> str:
    return name.replace(".", "_")


def json_schema(node: Json) -> Json:
    """BFCL writes Python's names for types."""
    schema: dict[str, Any] = dict(node)
    if "type" in node:
        schema["type"] = JSON_TYPES.get(node["type"], node["type"])
    if "properties" in node:
        schema["properties"] = {name: json_schema(child) for name, child in node["properties"].items()}
    if "items" in node:
        schema["items"] = json_schema(node["items"])
    return schema
