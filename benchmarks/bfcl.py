"""The `multiple` questions of the Berkeley Function Calling Leaderboard, read from its wheel."""

import json
import zipfile
from dataclasses import dataclass
from typing import Any

JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


@dataclass(frozen=True)
class Question:
    text: str
    functions: list[dict[str, Any]]
    right_tool: str


def read_questions(wheel: str) -> list[Question]:
    def with_json_types(node: dict[str, Any]) -> dict[str, Any]:
        kind = node.get("type")
        return node | {"type": JSON_TYPES.get(kind, kind)} if isinstance(kind, str) else node

    with zipfile.ZipFile(wheel) as files:
        cases, answers = (
            files.read(f"bfcl_eval/data/{folder}BFCL_v4_multiple.json").splitlines()
            for folder in ("", "possible_answer/")
        )
    questions = []
    for line, answer in zip(cases, answers, strict=True):
        case = json.loads(line, object_hook=with_json_types)
        functions = [each | {"name": each["name"].replace(".", "_")} for each in case["function"]]
        (right_tool,) = json.loads(answer)["ground_truth"][0]
        questions.append(Question(case["question"][0][-1]["content"], functions, right_tool.replace(".", "_")))
    return questions
