"""What is particular to Anthropic's Messages. `test_every_api.py` has what all APIs share."""

import json

import anthropic
import pydantic
import pytest
from anthropic.types import ModelInfo
from serving import HELLO, LAMP, WEATHER, call, closed
from vendor_sdks import Anthropic, anthropic_tool

from strictcall.models.errors import EngineFault

TOOLS = [anthropic_tool(WEATHER), anthropic_tool(LAMP)]
OSLO = call("get_weather", {"city": "Oslo"})
THOUGHT = "<think>\nA greeting.\n</think>\nHi"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}


@pytest.fixture
def api(server):
    return Anthropic(server)


def text(words):
    return {"type": "text", "text": words}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def test_events_come_in_order(api):
    api.server.play("Yes" + OSLO)
    events = api.events(tools=TOOLS)
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    assert [event["type"] for event in events] == ["message_start", *block, *block, "message_delta", "message_stop"]
    assert [event["index"] for event in events[1:-2]] == [0, 0, 0, 1, 1, 1]
    assert events[0]["message"]["usage"]["input_tokens"] == len(api.server.engine.jobs[-1].prompt)
    assert events[4]["content_block"]["input"] == {} and events[4]["content_block"]["id"].startswith("toolu_")


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_completes_a_loop(api, stream):
    @anthropic.beta_tool
    def get_weather(city: str) -> str:
        """The weather in a city now."""
        return f"Rain in {city}"

    api.server.play(OSLO, "It rains.")
    request = {"model": "claude", "max_tokens": 100, "messages": HELLO, "tools": [get_weather], "stream": stream}
    final = api.sdk.beta.messages.tool_runner(**request).until_done()
    assert (final.content[0].text, final.stop_reason) == ("It rains.", "end_turn")
    assert "Rain in Oslo" in api.server.engine.prompts[-1]


@pytest.mark.parametrize(
    ("flag", "beta", "is_eager"), [(None, "", False), (True, "", True), (None, "on", True), (False, "on", False)]
)
def test_input_is_streamed_as_it_is_written_only_if_asked(api, flag, beta, is_eager):
    api.server.play(OSLO)
    headers = {"anthropic-beta": "other,fine-grained-tool-streaming-2025-05-14"} if beta else {}
    events = api.events(tools=[anthropic_tool(WEATHER, eager_input_streaming=flag)], headers=headers)
    pieces = [event["delta"]["partial_json"] for event in events if event["type"] == "content_block_delta"]
    assert json.loads("".join(pieces)) == {"city": "Oslo"} and (len(pieces) > 1) == is_eager


def test_an_eager_call_that_is_cut_is_never_closed(api):
    api.server.play(call("get_weather", {"city": "Oslo " * 50}))
    request = {"tools": [anthropic_tool(WEATHER, eager_input_streaming=True)], "max_tokens": 25}
    kinds = [event["type"] for event in api.events(**request)]
    assert "content_block_delta" in kinds and "content_block_stop" not in kinds
    whole = api.whole(**request)
    assert (whole.content, whole.stop_reason) == ([], "max_tokens")


def test_a_named_tool_is_called_again_only_if_that_is_allowed(api):
    api.server.play(OSLO + "\n" + call("get_weather", {"city": "Rome"}))
    choice = {"type": "tool", "name": "get_weather", "disable_parallel_tool_use": False}
    assert [block.input["city"] for block in api.reply(tools=TOOLS, tool_choice=choice).content] == ["Oslo", "Rome"]


def test_stop_reasons(api):
    api.server.play("one two three")
    stopped = api.reply(stop_sequences=[" three"])
    assert (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence) == (
        "one two",
        "stop_sequence",
        " three",
    )
    assert api.reply(max_tokens=2).stop_reason == "max_tokens"
    full = api.whole(messages=[user(text("word " * 4050))], max_tokens=32000)
    assert full.stop_reason == "end_turn"
    api.server.play("word " * 100)
    full = api.whole(messages=[user(text("word " * 4050))], max_tokens=32000)
    assert full.stop_reason == "model_context_window_exceeded"
    assert full.usage.input_tokens + full.usage.output_tokens == 4096


def test_no_tokens_only_runs_the_prompt(api):
    jobs, reply = len(api.server.engine.jobs), api.reply(max_tokens=0)
    assert (reply.content, reply.stop_reason, reply.usage.output_tokens) == ([], "max_tokens", 0)
    assert len(api.server.engine.jobs) == jobs + 2


def test_the_older_version_samples_as_it_asks(api):
    api.whole(temperature=0.3, top_p=0.9, top_k=40, headers={"anthropic-version": "2023-06-01"})
    sampling = api.server.engine.jobs[-1].sampling
    assert (sampling.temperature, sampling.top_p, sampling.top_k) == (0.3, 0.9, 40)


def test_claude_codes_requests_share_a_prefix(api):
    def prompt(fingerprint):
        system = [text(f"x-anthropic-billing-header: cc_version={fingerprint};"), text("Be brief.")]
        system[1]["cache_control"] = {"type": "ephemeral"}
        messages = [*HELLO, {"role": "system", "content": [text("It is Monday.")]}]
        extras = {"thinking": {"type": "adaptive"}, "context_management": {"edits": []}, "metadata": {"user_id": "u"}}
        api.whole(path="/v1/messages?beta=true", system=system, messages=messages, max_tokens=32000, **extras)
        return api.server.engine.prompts[-1]

    assert (first := prompt("abc")) == prompt("xyz") and "billing" not in first
    assert first.index("Be brief.") < first.index("Hello") < first.index("It is Monday.")


def test_all_that_is_text_reaches_the_model(api):
    document = {"type": "document", "title": "T1", "source": {"type": "text", "media_type": "text/plain", "data": "T2"}}
    found = {"type": "search_result", "title": "T4", "source": "T5", "content": [text("T6")]}
    use = {"type": "tool_use", "id": "a", "name": "search", "input": {"for": "T3 é"}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [found], "is_error": True}
    messages = [user(document), {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, use]}]
    api.whole(messages=[*messages, user(result, text("T7"))])
    prompt = api.server.engine.prompts[-1]
    places = [prompt.index(piece) for piece in ("T1\nT2", '{"for": "T3 é"}', "Error: T4\nT5\nT6", "T7")]
    assert places == sorted(places)


def test_an_empty_last_message_is_no_prefill(api):
    assert api.whole(messages=[*HELLO, {"role": "assistant", "content": ""}]).usage == api.whole().usage


def test_anthropics_own_tools_are_left_out_and_cannot_be_forced(api):
    tools = [{"type": "web_search_20250305", "name": "web_search"}, *TOOLS]
    api.whole(tools=tools)
    assert "web_search" not in api.server.engine.prompts[-1]
    assert "web_search" in api.refusal(tools=tools, tool_choice={"type": "tool", "name": "web_search"}).message


def test_parse_gives_a_typed_reply(api):
    class Count(pydantic.BaseModel):
        n: int

    api.server.play('{"n": 3}')
    assert api.sdk.messages.parse(model="c", max_tokens=50, messages=HELLO, output_format=Count).parsed_output.n == 3
    api.server.play('{"n": "3"}')
    assert api.post(output_format={"type": "json_schema", "schema": Count.model_json_schema()}).status_code == 500


@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_thinking_is_returned_and_read_back(thinker, display):
    thinker.play(THOUGHT)
    api, thinking = Anthropic(thinker), {"type": "adaptive", "display": display}
    reply = api.reply(thinking=thinking)
    thought, answer = reply.content
    assert (thought.thinking, answer.text) == ("" if display == "omitted" else "A greeting.", "Hi")
    assert thought.signature and 0 < reply.usage.output_tokens_details.thinking_tokens < reply.usage.output_tokens
    api.sdk.messages.create(model="c", max_tokens=50, messages=[*HELLO, reply.to_param(), *HELLO], thinking=thinking)
    assert thinker.engine.prompts[-1].count("A greeting.") == 1


@pytest.mark.parametrize(
    ("thinking", "wanted"),
    [
        (None, (False, None)),
        ({"type": "disabled"}, (False, 0)),
        ({"type": "between_tools"}, (False, 0)),
        ({"type": "adaptive"}, (True, None)),
        ({"type": "enabled", "budget_tokens": 1024}, (True, 1024)),
    ],
)
def test_thinking_is_asked_of_the_model(api, conversations, thinking, wanted):
    api.whole(thinking=thinking, output_config={"effort": "max"})
    [asked] = conversations
    assert (asked.thinking, asked.thinking_budget, asked.effort) == (*wanted, "high")


def test_tokens_are_counted_as_a_reply_counts_them_and_past_the_context(api):
    request = {"model": "c", "messages": HELLO, "system": "Be brief.", "tools": TOOLS}
    assert api.sdk.messages.count_tokens(**request).input_tokens == api.whole(**request).usage.input_tokens
    assert api.sdk.beta.messages.count_tokens(model="c", messages=[user(text("word " * 5000))]).input_tokens > 5000


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"max_tokens": None}, "'max_tokens'"),
        ({"messages": []}, "at least one message"),
        ({"messages": [5]}, "'messages[0]'"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "'messages[0].role'"),
        ({"messages": [user(text(5))]}, "'messages[0].content[0].text'"),
        ({"messages": [user(text("a"), IMAGE)]}, "'messages[0].content[1]'"),
        ({"messages": [user({"type": "tool_result", "tool_use_id": "a", "content": [IMAGE]})]}, "not 'image'"),
        ({"messages": [user({"type": "document", "source": {"type": "url", "url": "x"}})]}, "source.type"),
        ({"messages": [user({"type": "tool_use", "id": "a", "name": "f", "input": {}})]}, "not 'tool_use'"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "{"}]}, "prefill"),
        ({"messages": [user(text("word " * 5000))]}, "prompt is too long: "),
        ({"tools": [WEATHER]}, "OpenAI's shape"),
        ({"tools": [{"name": "f"}]}, "input_schema"),
        ({"tools": [anthropic_tool(WEATHER, type="tool")]}, "no 'type'"),
        ({"tool_choice": {"type": "tool"}}, "'name'"),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": closed(a={"$ref": "#/no"})}}},
            "#/properties/a",
        ),
        ({"stop_sequences": ["x" * 2000]}, "--max-stop-length"),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "'thread'"),
        ({"tools": [{"type": "mcp_toolset", "mcp_server_name": "none"}]}, "tools[0].mcp_server_name"),
    ],
)
def test_refusals_name_their_cause(api, fields, cause):
    error = api.refusal(**fields)
    assert error.type == "invalid_request_error" and cause in error.message


def test_a_failure_in_a_stream_is_raised_by_the_sdk(api):
    api.server.play(["Hi", EngineFault()])
    assert api.events()[-1]["error"]["type"] == "api_error"
    with pytest.raises(anthropic.APIStatusError, match="the engine failed"):
        list(api.sdk.messages.create(model="c", max_tokens=9, messages=HELLO, stream=True))


def test_models_and_unknown_routes_have_anthropics_shape(api):
    [model] = api.sdk.models.list()
    assert model == api.sdk.models.retrieve("claude")
    assert ModelInfo.model_validate(model.to_dict()).max_input_tokens == 4096 and model.id == api.server.model.name
    assert api.refusal(404, path="/v1/messages/batches").type == "not_found_error"
