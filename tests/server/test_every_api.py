"""One table of cases through all four APIs, each on its vendor's SDK, and what else they must do alike."""

import logging
from itertools import product

import anthropic
import openai
import pytest
from agents import AGENTS, Said, Task
from google.genai import errors
from scripted import scripted_model
from serving import HELLO, LAMP, WEATHER, call, closed, open_request, serving, tool, wait_until
from vendor_sdks import SAY_HELLO, Anthropic, Gemini

ECHO = tool("echo", closed(value={}))
TOOLS = (WEATHER, LAMP, ECHO, tool("wait"))
OSLO, ROME = ("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Rome"})
HALL = ("set_lamp", {"room": "hall", "on": True})
ODD = ("echo", {"value": ['é "\\ \n\u2028😀 </tool_call>', 10**25, -0.5, None, {"user_name": {}}]})
COUNT = closed(n={"type": "integer", "minimum": 1})
SDK_ERRORS = (openai.APIError, anthropic.APIError, errors.APIError, AssertionError)


def written(*calls):
    return "\n".join(call(*each) for each in calls)


# What is asked, what the model writes, and what the client gets.
CASES = {
    "text": (Task(), "Hi there", Said("Hi there")),
    "text among tools": (Task(tools=TOOLS), "Hi", Said("Hi")),
    "a call": (Task(tools=TOOLS), written(OSLO), Said(calls=[OSLO])),
    "text, then calls": (Task(tools=TOOLS), "Yes.\n" + written(OSLO, HALL, ROME), Said("Yes.", [OSLO, HALL, ROME])),
    "no arguments": (Task(tools=TOOLS), written(("wait", {})), Said(calls=[("wait", {})])),
    "odd values": (Task(tools=TOOLS), written(ODD), Said(calls=[ODD])),
    "required": (Task(tools=TOOLS, mode="required"), written(OSLO, HALL), Said(calls=[OSLO, HALL])),
    "named": (Task(tools=TOOLS, name="set_lamp"), written(HALL), Said(calls=[HALL])),
    "subset": (Task(tools=TOOLS, allowed=("set_lamp", "wait")), written(HALL), Said(calls=[HALL])),
    "one at most": (Task(tools=TOOLS, parallel=False), written(OSLO), Said(calls=[OSLO])),
    "none": (Task(tools=TOOLS, mode="none"), "Hi", Said("Hi")),
    "format": (Task(schema=COUNT), '{"n": 3}', Said('{"n": 3}')),
    "format or a call": (Task(tools=TOOLS, schema=COUNT), written(OSLO), Said(calls=[OSLO])),
    "cut text": (Task(max_tokens=16), "word " * 50, Said(" ".join(["word"] * 16), is_cut=True)),
    "cut call": (Task(tools=TOOLS, max_tokens=25), call("get_weather", {"city": "Oslo " * 50}), Said(is_cut=True)),
}
# What is asked, and what the model must not be able to write.
FORBIDDEN = {
    "a wrong value": (Task(tools=TOOLS), written(("set_lamp", {"room": "attic", "on": True}))),
    "an undeclared tool": (Task(tools=TOOLS), written(("format_disk", {}))),
    "text when required": (Task(tools=TOOLS, mode="required"), "Hi"),
    "another than the named": (Task(tools=TOOLS, name="set_lamp"), written(OSLO)),
    "a call when none": (Task(tools=TOOLS, mode="none"), written(OSLO)),
    "a wrong reply": (Task(schema=COUNT), '{"n": 0}'),
}


@pytest.mark.parametrize(("task", "script", "wanted"), CASES.values(), ids=CASES)
def test_every_api_asks_the_same_and_gives_the_same(server, task, script, wanted):
    server.play(script)
    start = len(server.engine.jobs)
    for (api, agent), stream in product(AGENTS.items(), (False, True)):
        if agent.can(task):
            said = agent(server, task).turn(stream)
            assert (said, said.prompt_tokens) == (wanted, len(server.engine.jobs[-1].prompt)), api
    first, *others = server.engine.jobs[start:]
    assert len(others) >= 5 and all(job == first for job in others)


@pytest.mark.parametrize(("task", "script"), FORBIDDEN.values(), ids=FORBIDDEN)
def test_no_api_lets_through_what_the_request_forbids(server, task, script):
    server.play(script)
    for agent, stream in product(AGENTS.values(), (False, True)):
        with pytest.raises(SDK_ERRORS, match="the grammar does not allow"):
            agent(server, task).turn(stream)


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (Task(tools=(WEATHER, tool("ship", closed(box={"$ref": "#/$defs/Box"})))), "'ship'.*#/properties/box"),
        (Task(tools=(WEATHER, WEATHER)), "get_weather"),
        (Task(tools=TOOLS, name="missing"), "missing"),
        (Task("word " * 5000), r"prompt is too long: \d+ tokens > 4095"),
    ],
)
def test_every_api_refuses_by_name_before_its_stream(server, task, cause):
    for agent in AGENTS.values():
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError, errors.ClientError), match=cause):
            agent(server, task).turn(stream=True)


def test_a_second_turn_has_one_prompt_in_every_api_and_it_extends_the_first(server):
    prompts = set()
    for new_agent, stream in product(AGENTS.values(), (False, True)):
        server.play(script := "Let me look.\n" + written(OSLO, ODD), "Rain.")
        agent = new_agent(server, Task(tools=TOOLS, max_tokens=200))
        agent.turn(stream)
        agent.answer(["rain", '{"é": 1}'])
        assert agent.turn(stream) == Said("Rain.")
        first, second = server.engine.prompts[-2:]
        assert second.startswith(first + script)
        prompts.add(second)
    assert len(prompts) == 1


ROUTES = {
    "chat": ("/v1/chat/completions", {}),
    "responses": ("/v1/responses", {"messages": None, "input": HELLO, "store": False}),
    "anthropic": ("/v1/messages", {"max_tokens": 4000}),
    "gemini": ("/v1/models/any:streamGenerateContent?alt=sse", {"contents": SAY_HELLO}),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ROUTES)
def test_a_client_leaving_stops_its_generation(server, caplog, api, stream):
    server.play("word " * 2000)
    server.engine.delay, (path, fields) = 0.02, ROUTES[api]
    with open_request(server, path if stream else path.replace("streamG", "g"), stream=stream, **fields):
        wait_until(lambda: server.engine.running == 1)
    wait_until(lambda: server.engine.running == 0, seconds=5)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("api", "sign", "count"),
    [
        ("chat", ":\n\n", 2),
        ("responses", "event: response.in_progress\n", 3),
        ("anthropic", "event: ping\n", 2),
        ("gemini", "\n\n\n\n", 1),
    ],
)
def test_a_silent_stream_is_kept_alive_in_a_way_that_its_sdk_ignores(api, sign, count):
    with serving(scripted_model("Hi", delay=0.1), keep_alive_seconds=0.01) as server:
        path, fields = ROUTES[api]
        assert server.http.post(path, json={"messages": HELLO, "stream": True} | fields).text.count(sign) >= count
        assert AGENTS[api](server, Task()).turn(stream=True) == Said("Hi")


def test_each_sdk_sends_its_key_in_its_own_way_and_knows_a_wrong_one():
    with serving(scripted_model("Hi"), api_key="right") as server:
        assert Anthropic(server, "right").sdk.models.list().data
        assert (gemini := Gemini(server, "right")).sdk.models.generate_content(model="g", contents="Hello").text == "Hi"
        assert gemini.post("generateContent?key=right").is_success
        assert Anthropic(server).post(headers={"x-api-key": "right", "authorization": "Bearer another"}).is_success

        with pytest.raises(anthropic.AuthenticationError, match="x-api-key"):
            Anthropic(server, "wrong").sdk.models.list()
        with pytest.raises(errors.ClientError, match="UNAUTHENTICATED"):
            (gemini := Gemini(server, "wrong")).sdk.models.list()
        assert gemini.post("generateContent?key=wrong").json()["error"]["code"] == 401
        assert Anthropic(server).refusal(401).type == "authentication_error"


def test_a_number_that_a_parsed_call_could_not_hold_cannot_be_written(server):
    server.play(call("echo", '{"value": 1e999}'))
    for agent in AGENTS.values():
        with pytest.raises(SDK_ERRORS, match="the grammar does not allow"):
            agent(server, Task(tools=TOOLS)).turn(stream=False)
