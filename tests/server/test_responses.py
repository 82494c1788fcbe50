"""What a good Responses request gets back, and what the model is shown."""

import json

import openai
import pytest
from pydantic import BaseModel
from responding import GET_WEATHER, NOTE, SET_LAMP, checked, events, names, post, reply, result_of, said, text_of, whole
from scripted import SMOLLM3, scripted_model
from serving import HELLO, LAMP, WEATHER, call, closed, error_of, serving, wait_until

from strictcall.models.errors import GenerationError
from strictcall.models.model import Model

OSLO, HALL = call("get_weather", {"city": "Oslo"}), call("set_lamp", {"room": "hall", "on": True})
BOTH = [GET_WEATHER, SET_LAMP]
HOME = {"type": "namespace", "name": "home", "description": "Runs the house.", "tools": [SET_LAMP, NOTE]}
THOUGHT = "<think>\nIt greets me.\n</think>\nHi"


def test_text(server):
    server.play("Hej p\u00e5 dig\u2028\U0001f9a9")
    response = reply(server, instructions="Be brief.", metadata={"run": "7"}, temperature=0.5, max_output_tokens=50)
    assert (response.status, response.output_text) == ("completed", "Hej p\u00e5 dig\u2028\U0001f9a9")
    assert (response.model, response.instructions, response.metadata) == (server.model.name, "Be brief.", {"run": "7"})
    job = server.engine.jobs[-1]
    assert (job.sampling.temperature, job.sampling.max_tokens) == (0.5, 50)
    assert response.usage.input_tokens == len(job.prompt) == response.usage.total_tokens - response.usage.output_tokens


def test_an_empty_reply_is_still_a_message(server):
    server.play("")
    assert said(reply(server)) == [("message", "")]


def test_events_come_in_openais_order(server):
    server.play(f"Let me see.\n{OSLO}\n{call('note', {'input': 'Rain'})}")
    assert names(events(server, tools=[GET_WEATHER, NOTE])) == [
        *("created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done"),
        *("output_item.added", "function_call_arguments.delta", "function_call_arguments.done", "output_item.done"),
        *("output_item.added", "custom_tool_call_input.delta", "custom_tool_call_input.done", "output_item.done"),
        "completed",
    ]


def test_the_sdks_stream_helper_parses_calls_and_formats(server):
    class Weather(BaseModel):
        city: str

    asked = {"model": "any", "input": "Hello", "text_format": Weather}
    server.play(OSLO, '{"city": "Bergen"}')
    with server.sdk.responses.stream(**asked, tools=[openai.pydantic_function_tool(Weather, name="get_weather")]) as it:
        assert it.get_final_response().output[0].parsed_arguments == Weather(city="Oslo")
    with server.sdk.responses.stream(**asked) as it:
        assert it.get_final_response().output_parsed == Weather(city="Bergen")


def test_a_tool_loop_gives_the_prompt_that_chat_gives(server):
    server.play(f"Let me see.\n{OSLO}\n{HALL}")
    first = reply(server, tools=BOTH)
    _, weather, lamp = first.output
    assert weather.call_id != lamp.call_id and weather.status == "completed"
    results = [result_of(lamp, [{"type": "input_text", "text": "Lit"}]), result_of(weather, "Rain")]
    whole(server, [*HELLO, *first.output, *results], tools=BOTH, instructions="Be brief.", store=False)

    message = server.whole(tools=[WEATHER, LAMP]).choices[0].message
    results = [
        {"role": "tool", "tool_call_id": each.id, "content": text}
        for each, text in zip(message.tool_calls, ["Rain", "Lit"], strict=True)
    ]
    server.whole([{"role": "system", "content": "Be brief."}, *HELLO, message, *results], tools=[WEATHER, LAMP])
    assert server.engine.prompts[-3] == server.engine.prompts[-1]


@pytest.mark.parametrize(
    ("choice", "allowed", "forbidden"),
    [
        ("auto", ["Hi", OSLO, f"{OSLO}\n{HALL}"], [call("get_time", {}), call("get_weather", {"city": 1})]),
        ("none", ["Hi"], [OSLO]),
        ("required", [OSLO, f"{OSLO}\n{HALL}"], ["Hi"]),
        ({"type": "function", "name": "set_lamp"}, [HALL], ["Hi", OSLO, f"{HALL}\n{HALL}"]),
        ({"type": "custom", "name": "note"}, [call("note", {"input": "Hi"})], ["Hi", OSLO]),
        ({"type": "allowed_tools", "mode": "auto", "tools": [SET_LAMP, {"type": "web_search"}]}, ["Hi", HALL], [OSLO]),
        ({"type": "allowed_tools", "mode": "required", "tools": [SET_LAMP]}, [HALL], ["Hi", OSLO]),
    ],
)
def test_tool_choice(server, choice, allowed, forbidden):
    for script in allowed:
        server.play(script)
        assert whole(server, tools=[*BOTH, NOTE], tool_choice=choice).status == "completed"
    for script in forbidden:
        server.play(script)
        assert "does not allow" in error_of(post(server, tools=[*BOTH, NOTE], tool_choice=choice), 500)["message"]


def test_at_most_one_call(server):
    server.play(f"{OSLO}\n{HALL}")
    assert "does not allow" in error_of(post(server, tools=BOTH, parallel_tool_calls=False), 500)["message"]


def test_a_namespace_comes_back_as_a_field_of_its_own(server):
    lamp, note = HALL.replace("set_lamp", "home.set_lamp"), call("home.note", {"input": "Lit"})
    server.play(f"{lamp}\n{HALL}\n{note}")
    response = reply(server, tools=[HOME, SET_LAMP])
    assert [(item.namespace, item.name) for item in response.output] == [
        *(("home", "set_lamp"), (None, "set_lamp"), ("home", "note"))
    ]
    assert server.engine.prompts[-1].count("Runs the house.") == 1
    whole(server, [*HELLO, *response.output], tools=[HOME, SET_LAMP])
    assert f"{lamp}\n{HALL}\n{note}" in server.engine.prompts[-1]


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "function", "name": "set_lamp"},
        {"type": "function", "name": "set_lamp", "namespace": "home"},
        {"type": "allowed_tools", "mode": "required", "tools": [{"type": "namespace", "name": "home"}]},
    ],
)
def test_a_choice_reaches_into_a_namespace(server, choice):
    server.play(HALL.replace("set_lamp", "home.set_lamp"))
    assert whole(server, tools=[GET_WEATHER, HOME], tool_choice=choice).output[0].namespace == "home"
    assert "get_weather" not in server.engine.prompts[-1]


def test_items_can_add_tools_and_replace_them(server):
    newer = GET_WEATHER | {"parameters": closed(town={"type": "string"})}
    server.play(f"{call('get_weather', {'town': 'Oslo'})}\n{HALL}")
    added = {"type": "additional_tools", "role": "developer", "tools": [newer, SET_LAMP]}
    first = whole(server, [added, *HELLO], tools=[GET_WEATHER])
    assert said(first) == said(whole(server, previous_response_id=first.id))


def test_a_hosted_tool_is_left_out(server):
    searched = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
    response = whole(server, [*HELLO, searched], tools=[{"type": "web_search"}, GET_WEATHER, {"type": "tool_search"}])
    assert [(tool.name, tool.strict) for tool in response.tools] == [("get_weather", True)]
    assert "search" not in server.engine.prompts[-1]


def test_a_format_is_enforced_and_shown(server):
    text = {"format": {"type": "json_schema", "name": "mood", "schema": closed(mood={"enum": ["calm", "eerie"]})}}
    server.play('{"mood": "calm"}')
    assert reply(server, text=text).text.format.schema_ == text["format"]["schema"]
    assert "eerie" in server.engine.prompts[-1]
    assert json.loads(reply(server, text={"format": {"type": "json_object"}}).output_text) == {"mood": "calm"}
    server.play('{"mood": "glad"}')
    assert error_of(post(server, text=text), 500)


@pytest.mark.parametrize("second", [HALL, call("note", {"input": "rm -rf ./build"})])
def test_a_cut_call_never_looks_finished(server, second):
    server.play(f"{OSLO}\n{second}")
    tools, seen = [*BOTH, NOTE], set()
    for limit in range(1, whole(server, tools=tools).usage.output_tokens - 1):
        stream = events(server, tools=tools, max_output_tokens=limit, store=False)
        response = stream[-1]["response"]
        assert (response["status"], response["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})
        done = [event["item_id"] for event in stream if event["type"].endswith(("arguments.done", "input.done"))]
        assert done == [event["item"]["id"] for event in stream if event["type"] == "response.output_item.done"]
        assert done == [item["id"] for item in response["output"]]
        seen.add(tuple(item.get("arguments") for item in response["output"]))
    assert seen == {(), ('{"city": "Oslo"}',)}


def test_cut_text_says_so(server):
    server.play("One two three four")
    [message] = reply(server, max_output_tokens=2).output
    assert (message.status, message.content[0].text) == ("incomplete", "One two")


@pytest.mark.parametrize(
    ("reasoning", "field"), [({"effort": "low"}, "content"), ({"effort": "low", "summary": "auto"}, "summary")]
)
def test_reasoning_is_an_item_that_can_be_sent_back(thinker, reasoning, field):
    thinker.play(THOUGHT)
    response = reply(thinker, reasoning=reasoning)
    assert said(response) == [("reasoning", "It greets me."), ("message", "Hi")]
    assert getattr(response.output[0], field) and response.usage.output_tokens_details.reasoning_tokens > 3
    whole(thinker, [*HELLO, *response.output, *HELLO], reasoning=reasoning)
    assert "It greets me." in thinker.engine.prompts[-1]


def test_reasoning_survives_a_client_that_keeps_only_its_opaque_form(thinker):
    thinker.play(THOUGHT)
    asked = {"reasoning": {"effort": "low"}, "include": ["reasoning.encrypted_content"], "store": False}
    thought, message = reply(thinker, **asked).output
    kept = {"type": "reasoning", "summary": [], "encrypted_content": thought.encrypted_content}
    whole(thinker, [*HELLO, kept, message, *HELLO], **asked)
    assert "It greets me." in thinker.engine.prompts[-1]


@pytest.mark.parametrize(
    ("effort", "expected"),
    [(None, (False, None)), ("none", (False, None)), ("minimal", (True, "low")), ("xhigh", (True, "high"))],
)
def test_effort_reaches_the_model_from_both_apis(server, monkeypatch, effort, expected):
    seen, prepare = [], Model.prepare
    monkeypatch.setattr(Model, "prepare", lambda *given: seen.append(given[1]) or prepare(*given))
    whole(server, reasoning={"effort": effort})
    server.whole(reasoning_effort=effort)
    assert [(each.thinking, each.effort) for each in seen] == [expected] * 2


def test_logprobs_spell_the_text(server):
    server.play("Hej \U0001f9a9")
    asked = {"include": ["message.output_text.logprobs"], "top_logprobs": 2}
    logprobs = reply(server, **asked).output[0].content[0].logprobs
    assert bytes(byte for entry in logprobs for byte in entry.bytes).decode() == "Hej \U0001f9a9"
    assert {len(entry.top_logprobs) for entry in logprobs} == {2}
    deltas = [event for event in events(server, **asked) if "delta" in event]
    assert [entry for event in deltas for entry in event["logprobs"]] == [entry.to_dict() for entry in logprobs]


def test_input_tokens_are_those_of_the_real_prompt(server):
    asked = {"input": "Hello", "tools": BOTH, "instructions": "Be brief.", "previous_response_id": whole(server).id}
    counted = server.sdk.responses.input_tokens.count(**asked)
    assert (counted.object, counted.input_tokens) == (
        "response.input_tokens",
        whole(server, **asked).usage.input_tokens,
    )
    assert server.sdk.responses.input_tokens.count(input="word " * 9000).input_tokens > server.model.context_length


def test_unknown_fields_and_nulls_are_ignored(server):
    items = [
        {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "opaque"},
        {
            "type": "message",
            "role": "developer",
            "content": [{"type": "input_text", "text": "Be brief."}],
            "phase": None,
        },
        *HELLO,
    ]
    nulls = dict.fromkeys(["tools", "tool_choice", "text", "reasoning", "previous_response_id", "store", "prompt"])
    more = {"include": ["reasoning.encrypted_content"], "client_metadata": {}, "background": False}
    assert post(server, items, **nulls, **more).json()["status"] == "completed"
    assert "Be brief." in server.engine.prompts[-1]


def test_an_approval_is_spent_once_the_model_has_spoken(server):
    """A client may drop the `mcp_call` from its history. The tool must not run again on each later turn."""
    asked = {"type": "mcp_approval_request", "id": "mcpr_1", "server_label": "bank", "name": "pay", "arguments": "{}"}
    approved = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}
    response = whole(server, [*HELLO, asked, approved, {"role": "assistant", "content": "Paid."}, *HELLO])
    assert said(response) == [("message", "Hi")]


def test_a_failure_is_an_error_whole_and_streamed(server):
    server.play([OSLO[:-20], GenerationError("a dead end")])
    assert error_of(post(server, tools=BOTH), 500)["code"] == "generation_failed"
    stream = events(server, tools=BOTH)
    assert names(stream)[-3:] == ["output_item.added", "function_call_arguments.delta", "failed"]
    failed = server.sdk.responses.retrieve(stream[-1]["response"]["id"])
    assert (failed.status, failed.error.message, failed.output) == ("failed", "a dead end", [])


def test_silence_is_filled_with_numbered_events():
    with serving(scripted_model("Hi", delay=0.2), keep_alive_seconds=0.03) as server:
        assert [event["type"] for event in events(server)].count("response.in_progress") > 2
        with server.sdk.responses.stream(model="any", input="Hello") as stream:
            assert stream.get_final_response().output_text == "Hi"


def test_a_client_that_leaves_frees_the_engine(server):
    server.engine.delay = 0.01
    server.play("word " * 3000)
    sent = server.engine.tokens_sent
    with server.sdk.responses.create(model="any", input="Hello", stream=True) as stream:
        next(event for event in stream if event.type == "response.output_text.delta")
    wait_until(lambda: server.engine.running == 0)
    assert server.engine.tokens_sent - sent < 1000


def test_a_keep_alive_holds_the_output_so_far():
    """OpenAI's JavaScript SDK starts afresh from it, and fails on an event for an item that it lacks."""
    script = f"{THOUGHT} there\n{OSLO}\n{call('note', {'input': 'Wet'})}"
    with serving(scripted_model(script, tokenizer=SMOLLM3, delay=0.01), keep_alive_seconds=0.002) as server:
        stream = events(server, tools=[GET_WEATHER, NOTE], reasoning={"effort": "low"})
    written, seen_open = [], set()
    for event in stream:
        if event["type"] == "response.output_item.added":
            written.append("")
        elif "delta" in event:
            written[-1] += event["delta"]
        elif event["type"] == "response.in_progress":
            output = checked(event["response"]).output
            assert list(map(text_of, output)) == written
            seen_open |= {item["type"] for item in event["response"]["output"] if item["status"] == "in_progress"}
    assert seen_open == {"reasoning", "message", "function_call", "custom_tool_call"}
