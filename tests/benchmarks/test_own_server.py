"""The benchmarks against strictcall itself, through each of its APIs."""

import re

import pytest
from mock_api import APIS
from scripted import scripted_model
from serving import call, serving


def targets(server):
    return [f"{server.url}/v1,api={api}" for api in APIS]


@pytest.mark.parametrize(
    ("workload", "script"),
    [
        ("loop", call("find_order", {"order": 7})),
        ("structured", '{"name": "Ada", "age": 30, "city": "Oslo", "hobbies": []}'),
    ],
)
def test_every_api_is_asked_the_same(bench, workload, script):
    with serving(scripted_model(script)) as server:
        flags = ["-w", workload, "--schemas", "seen", "-n", 1, "--warm-up", 0]
        run = bench("latency", *targets(server), *flags)
    assert {each["outcome"] for each in run.results["samples"]} == {"valid"}
    # Stamps differ on one server, only OpenAI's formats have a name, and Gemini wraps a tool's result in an object.
    prompts = [
        re.sub(r"\d{6}| \(person\)|<tool_response>.*?</tool_response>", "", each, flags=re.S)
        for each in server.engine.prompts
    ]
    assert prompts == prompts[: len(prompts) // 4] * 4
    assert {job.sampling.temperature for job in server.engine.jobs} == {0}


def test_a_real_model_calls_through_each_api(bench, granite):
    with serving(granite) as server:
        flags = ["-w", "small", "--schemas", "new", "-n", 1, "--warm-up", 0, "--timeout", 600]
        run = bench("latency", *targets(server), *flags)
    assert [row["model"].removeprefix("models/") for row in run.tables["Targets"]] == [granite.name] * 4
    for sample in run.results["samples"]:
        assert [each["name"] for each in sample["calls"].values()] == ["get_weather"] and sample["outcome"] == "valid"
        assert 0 < sample["first_token"] <= sample["tool_name"] <= sample["last_argument"] <= sample["end"]
