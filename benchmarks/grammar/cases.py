"""Schemas with values that they accept and reject, read from users' files or from a MaskBench folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from strictcall.benchmarks.inputs import blaming, read_json_lines
from strictcall.server.check.documents import Skipped, find_subjects
from strictcall.server.jsontext import parse_json

MAX_NESTING = 256  # Real schemas go deeper than a request may.


class Case(BaseModel, coerce_numbers_to_str=True):
    id: str
    schema_: dict[str, Any] | bool
    valid: list[Any] = []
    invalid: list[Any] = []


class Tokenized(NamedTuple):
    schema: Any
    valid: list[list[int]]
    invalid: list[list[int]]


class MaskBenchTest(BaseModel):
    valid: bool
    data: Any


def read_cases(path: Path) -> list[Case]:
    if path.is_dir():
        return [case for file in sorted(path.rglob("*.json")) for case in read_cases(file)]
    if ".jsonl" in path.suffixes:
        return [case for cases in read_json_lines(path, lambda line: cases_in(line, path.stem)) for case in cases]
    with blaming(path):
        return cases_in(parse_json(path.read_bytes(), MAX_NESTING), path.stem)


def cases_in(document: Any, name: str) -> list[Case]:
    """One of our cases, one of MaskBench's, or whatever `strictcall check` reads: a schema, tools or a request."""
    if isinstance(document, dict) and "schema" in document and document.keys() & {"valid", "invalid", "tests", "id"}:
        case = Case.model_validate({"id": name, "schema_": document["schema"]} | document)
        for test in map(MaskBenchTest.model_validate, document.get("tests") or []):
            (case.valid if test.valid else case.invalid).append(test.data)
        return [case]
    schemas = {each.name: each.schema for each in find_subjects(document) if not isinstance(each, Skipped)}
    return [
        Case(id=f"{name} {tool}", schema_=schema, valid=schema.get("examples", []) if isinstance(schema, dict) else [])
        for tool, schema in schemas.items()
    ]


def tokenize(case: Case, tokenizer: Any) -> Tokenized:
    valid, invalid = ([tokens_of(value, tokenizer) for value in values] for values in (case.valid, case.invalid))
    return Tokenized(case.schema_, valid, invalid)


def tokens_of(value: Any, tokenizer: Any) -> list[int]:
    """After a line break, so that SentencePiece puts no space before the value."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    lead, whole = (
        tokenizer.encode("\n" + each, add_special_tokens=False, split_special_tokens=True) for each in ("", text)
    )
    return whole[len(lead) :]
