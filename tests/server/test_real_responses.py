"""Responses, custom tools, legacy functions and Completions: the SDK against Granite's real weights."""

import json

import pytest
from responding import GET_WEATHER, SET_LAMP, grammar_tool, result_of, said, whole
from serving import WEATHER, serving

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # as the SDK calls Completions

QUESTION = "What is the weather in Oslo?"
SUM = """\
start: NUMBER (" + " NUMBER)~1..3
NUMBER: /[0-9]{1,4}/
"""


@pytest.fixture(scope="module")
def real(granite):
    with serving(granite) as running:
        yield running


def test_a_stored_tool_loop_reuses_its_prefix(real, reusable):
    asked = {"model": "gpt-5", "tools": [GET_WEATHER, SET_LAMP], "temperature": 0, "max_output_tokens": 40}
    with real.sdk.responses.stream(input=QUESTION, **asked) as stream:
        first = stream.get_final_response()
    [call] = first.output
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Oslo"})
    results = [result_of(call, '{"sky": "snow", "celsius": -7}')]
    second = real.sdk.responses.create(input=results, previous_response_id=first.id, **asked)
    assert "-7" in second.output_text
    assert second.usage.input_tokens_details.cached_tokens >= reusable(first.usage.input_tokens)


def test_a_tool_in_a_namespace(real):
    home = {"type": "namespace", "name": "home", "description": "Controls the house.", "tools": [SET_LAMP]}
    [call] = whole(real, "Switch on the lamp in the hall.", tools=[home], temperature=0, max_output_tokens=50).output
    assert (call.namespace, call.name, json.loads(call.arguments)) == ("home", "set_lamp", {"room": "hall", "on": True})


@pytest.mark.parametrize(
    ("tool", "question", "expected"),
    [
        ({"type": "custom", "name": "shell"}, "Run this in the shell: ls /tmp", "ls /tmp"),
        (grammar_tool("regex", r"\d{4}-\d\d-\d\d", "set_date"), "Set the date to 2031/03/09.", "2031-03-09"),
        (grammar_tool("lark", SUM, "calculate"), "Calculate 17 plus 25.", "17 + 25"),
    ],
)
def test_a_custom_tool(real, tool, question, expected):
    choice = {"type": "custom", "name": tool["name"]}
    [(_, text)] = said(whole(real, question, tools=[tool], tool_choice=choice, temperature=0, max_output_tokens=50))
    assert text == expected


def test_a_legacy_function(real):
    choice = real.whole(
        [{"role": "user", "content": QUESTION}], functions=[WEATHER["function"]], temperature=0
    ).choices[0]
    assert (choice.finish_reason, json.loads(choice.message.function_call.arguments)) == (
        "function_call",
        {"city": "Oslo"},
    )


def test_a_raw_completion(real):
    completion = real.sdk.completions.create(model="any", prompt="1, 2, 3, 4,", temperature=0, stop=" 7")
    assert (completion.choices[0].text, completion.choices[0].finish_reason) == (" 5, 6,", "stop")
