"""`strictcall bench accuracy`: BFCL's real cases and checker, users' own cases, and resuming."""

import json
import signal
import zipfile

import pytest
from mock_api import CALL

from strictcall.benchmarks.accuracy.cases import sample
from strictcall.benchmarks.accuracy.scoring import has_impossible_property, score
from strictcall.benchmarks.bfcl import CATEGORIES, Bfcl, api_name, fetch
from strictcall.benchmarks.latency.workloads import WEATHER
from strictcall.benchmarks.reply import Reply

TOOLS = [{"function": WEATHER.model_dump()}, {"function": {"name": "get_time"}}]
EXPECTED = {"name": CALL[0], "arguments": CALL[1]}


@pytest.fixture(scope="module")
def cases():
    bfcl = Bfcl()
    return [case for category in CATEGORIES for case in bfcl.cases(category)]


def own_case(question, expected):
    return {"id": question, "messages": [{"role": "user", "content": question}], "tools": TOOLS, "expected": expected}


def question_in(body):
    return body["messages"][-1]["content"]


def first_accepted(values):
    """A value of BFCL's answers, in which each property of an object lists what it may be."""
    if isinstance(values, dict):
        return {name: first_accepted(each[0]) for name, each in values.items() if each[0] != ""}
    return [first_accepted(each) for each in values] if isinstance(values, list) else values


def test_all_of_bfcl_is_read_and_sampled_evenly(cases):
    assert len(cases) == 3491 and sum(map(has_impossible_property, cases)) == 83
    few, many = sample(cases, 22, seed=0), sample(cases, 300, seed=0)
    assert [case.category for case in few] == CATEGORIES * 2 and many[:22] == few != sample(cases, 22, seed=1)


def test_bfcls_checker_tells_right_answers_from_wrong(bench, mock, cases):
    names = ["multiple", "parallel", "irrelevance", "live_relevance"]
    asked = sample([case for case in cases if case.category in names], 12, seed=0)
    by_question = {case.request.messages[-1].content: case for case in asked}

    def answer(body):
        case = by_question[question_in(body)]
        if body["model"] == "blank" or case.expected is None:
            return [(case.request.functions[0].name, {})]
        return [(api_name(name), first_accepted(values)) for call in case.expected for name, values in call.items()]

    mock.answer = answer
    flags = [f"--category={name}" for name in names]
    run = bench("accuracy", mock.target(name="right"), mock.target(name="blank", model="blank"), *flags, "-n", 12)
    scores = {row["category"]: (row["right %"]["value"], row["blank %"]["value"]) for row in run.tables["Accuracy"]}
    assert scores == dict.fromkeys(names, (100, 0)) | {"live_relevance": (100, 100), "all": (100, 25)}
    (difference,) = run.tables["Differences"]
    assert (difference["only first right"], difference["only second right"]) == (9, 0)
    assert (run.results["settings"]["cases"], run.results["settings"]["category"]) == ("BFCL 2026.3.23", names)
    assert run.tables["Targets"][1]["model"] == "blank" and run.results["date"] in run.page


def test_bfcl_is_read_from_a_folder(bench, mock, tmp_path):
    zipfile.ZipFile(fetch()).extractall(tmp_path / "bfcl")
    assert Bfcl(tmp_path / "bfcl" / "bfcl_eval").version == "2026.3.23"
    assert bench("accuracy", mock.target(), "--bfcl", tmp_path / "bfcl", "-c", "multiple", "-n", 1).status == 0
    assert "is not bfcl-eval's wheel" in bench("accuracy", mock.target(), "--bfcl", tmp_path).printed


def test_failures_are_told_by_kind(bench, mock, json_lines):
    answers = {
        "right": [("get_time", {}), (CALL[0], {"unit": "celsius", "city": "Oslo"})],
        "no call": [],
        "wrong tool": [("get_time", {})],
        "wrong count": [CALL, CALL],
        "wrong value": [(CALL[0], CALL[1] | {"city": "Bergen"})],
        "invalid": [(CALL[0], {"city": "Oslo"})],
    }
    mock.answer = lambda body: answers[question_in(body)]
    labels = {key: [EXPECTED] for key in answers} | {"right": [EXPECTED, {"name": "get_time"}]}
    file = json_lines(*(own_case(*each) for each in labels.items()))
    run = bench("accuracy", mock.target(), mock.target("cut"), mock.target("400"), mock.target("429"), "--cases", file)
    assert {each["case"]: each["verdict"] for each in run.results["results"][:6]} == {kind: kind for kind in answers}
    good, cut, refused, limited = run.tables["Validity, and failures by kind"]
    assert (good["calls"], good["valid %"]["value"]) == (7, pytest.approx(600 / 7))
    assert (cut["cut off"], refused["refused"], limited["no reply"]) == (5, 6, 6)  # One had made its calls.


def test_a_failed_request_is_not_a_right_silence(bench, mock, json_lines):
    mock.answer = lambda body: []
    run = bench("accuracy", mock.target(), mock.target("500"), "--cases", json_lines(own_case("Hello", [])))
    assert [each["verdict"] for each in run.results["results"]] == ["right", "no reply"]
    assert "1 requests have no reply" in run.printed


def test_an_interrupted_run_resumes(bench, mock, json_lines):
    def delays(body):
        if len(mock.requests) == 3:
            signal.raise_signal(signal.SIGINT)
        return [0.5 * (len(mock.requests) == 3), 0, 0, 0]

    mock.delays, flags = delays, ["--cases", json_lines(*(own_case(str(n), "any") for n in range(5))), "--clients", 1]
    run = bench("accuracy", mock.target(), *flags)
    assert (run.status, len(run.results["results"])) == (130, 2)
    with (run.folder / "replies.jsonl").open("a") as journal:
        journal.write('\n{"key": "half a li')
    run = bench("accuracy", mock.target(), *flags)
    assert (run.status, len(run.results["results"]), len(mock.requests)) == (0, 5, 6)
    bench("accuracy", mock.target(), *flags)
    assert len(mock.requests) == 6
    bench("accuracy", mock.target(model="another"), *flags)
    assert len(mock.requests) == 11


def test_a_400_is_asked_again_on_resuming(bench, mock, json_lines):
    file = json_lines(own_case("a", "any"))
    runs = [bench("accuracy", mock.target(behaviour, name="one"), "--cases", file) for behaviour in ("400", "good")]
    assert [run.results["results"][0]["verdict"] for run in runs] == ["refused", "right"]


def test_a_value_that_trips_the_checker_is_a_wrong_answer(cases):
    case = next(case for case in cases if case.id == "simple_python_14")
    arguments = json.dumps(first_accepted(*case.expected[0].values()) | {"x_value": 10**400})
    reply = Reply(outcome="valid", calls={0: {"name": case.request.functions[0].name, "arguments": arguments}})
    result = score(case, reply, Bfcl().checker())
    assert result.verdict == "wrong value" and "OverflowError" in result.why


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"messages": []}, "expected: Field required"),
        (own_case("b", [{"name": "get_tiem"}]), "a call of 'get_tiem' is expected, which is not among the tools"),
        (own_case("a", []), "the id 'a' is used twice"),
    ],
)
def test_a_bad_case_is_told_by_line(bench, mock, json_lines, second, cause):
    assert (
        f"line 2: {cause}" in bench("accuracy", mock.target(), "--cases", json_lines(own_case("a", []), second)).printed
    )
