"""`strictcall bench grammar`: real engines, and faulty ones that it must find out."""

import json
import os
import time

import pytest
from tokenizing import SMOLLM2

from strictcall.benchmarks.grammar.built_in import CASES
from strictcall.benchmarks.grammar.engines import ENGINES, Entry
from strictcall.benchmarks.request import validator_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


class Faulty:
    """Takes anything, after a millisecond, unless the schema's title says otherwise."""

    def __init__(self, tokenizer, row):
        self.row = row

    def compile(self, schema):
        if schema["title"] == "refused":
            raise ValueError("No")
        if schema["title"] == "crash":
            os._exit(1)
        time.sleep(60 if schema["title"] == "hang" else 0.02)
        return schema["title"]

    def start(self, title):
        def fill():
            time.sleep(0.001)
            self.row[:] = 0 if title == "rejects valid" else -1

        return fill, lambda token: title != "mask disagrees", lambda: True


def test_the_built_in_values_are_labelled_rightly():
    for case in CASES:
        assert list(map(validator_of(case.schema_).is_valid, case.valid + case.invalid)) == [True, True, False], case.id


def test_real_engines_pass_the_built_in_schemas(bench):
    engines = ["strictcall", "llguidance", "xgrammar"]
    run = bench("grammar", "--tokenizer", SMOLLM2, "--timeout", 120, *(f"-e{engine}" for engine in engines))
    assert [(row["engine"], row["pass"]) for row in run.tables["Outcomes"]] == [(each, len(CASES)) for each in engines]
    means = {row["engine"]: row for row in run.tables["Mean time"]}
    for row in run.tables["Against the fastest peer"]:
        ours, *peers = (means[engine][row["figure"]]["value"] for engine in engines)
        assert row["ratio"]["value"] == pytest.approx(ours / min(peers))


def test_each_fault_costs_one_case(bench, json_lines, monkeypatch):
    monkeypatch.setitem(ENGINES, "faulty", Entry("pytest", Faulty))
    monkeypatch.setitem(ENGINES, "broken", Entry("pytest", lambda *_: 1 / 0))
    titles = ["hang", "refused", "rejects valid", "crash", "mask disagrees", "accepts invalid", "pass"]
    cases = [
        {"id": title, "schema": {"title": title}, "valid": [[1, 2]], "invalid": [1] * (title == "accepts invalid")}
        for title in titles
    ]
    run = bench("grammar", json_lines(*cases), "-efaulty", "-ebroken", "--tokenizer", SMOLLM2, "--timeout", 1)
    outcomes = ["hang or crash" if title in ("hang", "crash") else title for title in titles]
    assert [each["outcome"] for each in run.results["results"]] == outcomes
    assert "broken is left out" in run.printed
    times = run.results["results"][-1]["times"]
    assert times["cold call"] == [times["first mask"][0] + sum(times["cold step"])]
    assert len(times["warm step"]) == len(times["cold step"]) + 1 and min(times["warm step"]) >= 1e6
    assert min(times["first mask"] + times["cached"]) >= 21e6


def test_a_maskbench_folder_and_users_files(bench, tmp_path):
    (folder := tmp_path / "maskbench" / "data").mkdir(parents=True)
    tests = [{"valid": True, "data": 12}, {"valid": False, "data": "12"}]
    files = {
        folder / "number.json": {"schema": {"type": "integer"}, "tests": tests},
        tmp_path / "tools.json": [{"name": "f", "input_schema": {"type": "object"}}],
        tmp_path / "word.json": {"type": "string", "examples": ["a word"]},
    }
    for path, document in files.items():
        path.write_text(json.dumps(document))
    run = bench("grammar", folder.parent, *list(files)[1:], "-ellguidance", "--tokenizer", SMOLLM2)
    found = [(each["case"], len(each["times"]), each["late"]) for each in run.results["results"]]
    assert found == [("number", 5, [False]), ("tools f", 2, []), ("word schema", 5, [])]
    (folder / "bad.json").write_text('{"schema":\n oops}')
    assert "bad.json: Not valid JSON: Expecting value at line 2" in bench("grammar", folder).printed
