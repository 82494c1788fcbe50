"""Published and collected cases. Run with UPDATE_RESULTS=1 to rewrite the specification suite's results."""

import json
import os
from collections import Counter
from pathlib import Path

from language_samples import shared_cases
from matching import dumps, small_compiler

from strictcall.grammars import Schema, SchemaError, check
from strictcall.grammars.validation import validator_for

RESULTS = Path(__file__).with_name("spec_suite_results.json")


def _outcome(case):
    try:
        grammar = small_compiler().json_schema(case["schema"])
    except SchemaError as error:
        return f"refused: {error}"

    def accepts(value):
        matcher = grammar.matcher()
        return all(map(matcher.advance, dumps(value).encode(errors="backslashreplace"))) and matcher.is_complete()

    assert not any(map(accepts, case["invalid"])), case["id"]
    accepted = list(filter(accepts, case["valid"]))
    assert all(map(validator_for(case["schema"]).is_valid, accepted)), case["id"]
    if len(accepted) < len(case["valid"]):
        return "rejects valid"
    return "pass, guarded" if check(Schema.of(case["schema"])) else "pass"


def test_specification_suite():
    results = {case["id"]: _outcome(case) for case in shared_cases("spec-suite.jsonl.xz", "")}
    if os.environ.get("UPDATE_RESULTS"):
        RESULTS.write_text(json.dumps(results, indent=0) + "\n")
    assert results == json.loads(RESULTS.read_text())


def test_schemas_from_fault_reports():
    assert {_outcome(case) for case in shared_cases("field-schemas.jsonl", "")} <= {"pass", "pass, guarded"}


def test_real_schemas():
    outcomes = Counter(map(_outcome, shared_cases("maskbench.jsonl.xz", "")[:1500]))
    assert outcomes["pass"] + outcomes["pass, guarded"] >= 0.99 * outcomes.total()
    assert outcomes["pass, guarded"] <= 0.03 * outcomes.total()
