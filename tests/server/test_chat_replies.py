"""What a good request gets back."""

import json

import openai
import pytest
from openai.types import Model
from serving import HELLO, LAMP, SPECIFICATION, WEATHER, call, calls_of, closed, conform, error_of, json_format, named

from strictcall.models.conversation import Sampling
from strictcall.models.errors import GenerationError

OSLO = call("get_weather", {"city": "Oslo"})
HALL = call("set_lamp", {"room": "hall", "on": True})


@pytest.mark.skipif(not SPECIFICATION.exists(), reason="needs OpenAI's specification in ../shared")
def test_replies_are_really_checked_against_the_specification(server):
    chunk = server.chunks()[0]
    del chunk["choices"][0]["finish_reason"]
    with pytest.raises(ValueError, match="finish_reason"):
        conform(chunk, "CreateChatCompletionStreamResponse")


def test_text(server):
    server.play("Hej p\u00e5 dig\u2028\U0001f9a9")
    choice = server.reply()
    assert choice.message.content == "Hej p\u00e5 dig\u2028\U0001f9a9"
    assert (choice.finish_reason, choice.message.tool_calls, choice.logprobs) == ("stop", None, None)
    assert all(event.isascii() for event in server.events())


def test_content_is_null_only_beside_calls(server):
    server.play("")
    assert server.reply().message.content == ""
    server.play(OSLO)
    assert server.reply(tools=[WEATHER]).message.content is None


def test_chunks_come_in_openais_order(server):
    server.play(OSLO)
    *chunks, usage = server.chunks(tools=[WEATHER], stream_options={"include_usage": True})
    role, start, *arguments, finish = (chunk["choices"][0] for chunk in chunks)
    assert role["delta"] == {"role": "assistant"}
    [opened] = start["delta"]["tool_calls"]
    assert opened.pop("id").startswith("call_")
    assert opened == {"index": 0, "type": "function", "function": {"name": "get_weather", "arguments": ""}}
    parts = [choice["delta"]["tool_calls"][0] for choice in arguments]
    assert len(parts) > 2
    assert all(part.keys() == {"index", "function"} and part["function"].keys() == {"arguments"} for part in parts)
    assert "".join(part["function"]["arguments"] for part in parts) == '{"city": "Oslo"}'
    assert (finish["delta"], finish["finish_reason"]) == ({}, "tool_calls")
    assert all(chunk["usage"] is None for chunk in chunks)
    assert usage["choices"] == [] and usage["usage"]["total_tokens"] > 0


def test_a_stream_has_no_usage_unless_asked(server):
    assert all("usage" not in chunk and chunk["choices"] for chunk in server.chunks())


def test_usage_counts_the_prompt_once_and_every_choice(server):
    server.play("One two three")
    sent = server.engine.tokens_sent
    usage = server.whole(n=3).usage
    assert usage.prompt_tokens == len(server.engine.jobs[-1].prompt)
    assert usage.completion_tokens == server.engine.tokens_sent - sent
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
    assert server.chunks(n=3, stream_options={"include_usage": True})[-1]["usage"] == usage.to_dict()


def test_choices_are_kept_apart(server):
    server.engine.delay = 0.001
    server.play(OSLO, "It is sunny, I think", f"{HALL}\n{OSLO}")
    choices = server.whole(n=3, tools=[WEATHER, LAMP], seed=1).choices
    assert [(choice.index, choice.finish_reason, len(calls_of(choice))) for choice in choices] == [
        (0, "tool_calls", 1),
        (1, "stop", 0),
        (2, "tool_calls", 2),
    ]
    assert choices[1].message.content == "It is sunny, I think"
    assert len({job.sampling.seed for job in server.engine.jobs[-3:]}) == 3


def test_sampling_reaches_the_engine(server):
    fields = {"temperature": 0.5, "top_p": 0.9, "presence_penalty": 1, "frequency_penalty": -1, "seed": 7}
    server.whole(**fields, logit_bias={"42": -100}, max_tokens=9, max_completion_tokens=5, stop="END")
    assert server.engine.jobs[-1].sampling == Sampling(**fields, logit_bias={42: -100}, max_tokens=5, stop=("END",))


def test_a_token_limit_past_the_context_is_clamped(server):
    usage = server.whole(max_tokens=32000).usage
    assert server.engine.jobs[-1].sampling.max_tokens == server.model.context_length - usage.prompt_tokens


def test_logprobs_spell_the_content(server):
    server.play("Hej \U0001f9a9")
    choice = server.reply(logprobs=True, top_logprobs=2)
    assert bytes(byte for entry in choice.logprobs.content for byte in entry.bytes).decode() == "Hej \U0001f9a9"
    assert server.engine.jobs[-1].sampling.top_logprobs == 2


def test_stop_ends_text_but_never_a_call_or_a_structured_reply(server):
    server.play("Rain in Oslo today")
    choice = server.reply(stop=["Oslo"])
    assert (choice.message.content, choice.finish_reason) == ("Rain in ", "stop")
    server.play(OSLO)
    assert calls_of(server.reply(tools=[WEATHER], stop=["Oslo", "\n", "}"])) == [("get_weather", {"city": "Oslo"})]
    server.play('{"city": "Oslo"}')
    assert server.reply(response_format={"type": "json_object"}, stop="Oslo").message.content == '{"city": "Oslo"}'


def test_a_response_format_is_shown_to_the_model(server):
    server.play('{"mood": "calm"}')
    server.whole(response_format=json_format(closed(mood={"enum": ["calm", "eerie"]})))
    assert "eerie" in server.engine.prompts[-1]


def test_a_named_tool_is_called_once(server):
    server.play(f"{HALL}\n{HALL}")
    assert error_of(server.post(tools=[WEATHER, LAMP], tool_choice=named("set_lamp")), 500)


def test_unknown_fields_and_nulls_are_ignored(server):
    nulls = dict.fromkeys(["tool_choice", "response_format", "stop", "n", "stream", "temperature", "guided_json"])
    messages = [{"role": "user", "content": "Hello", "cache_control": {"type": "ephemeral"}, "tool_calls": None}]
    response = server.post(messages=messages, tools=[], functions=[], store=False, top_k=5, metadata={"a": 1}, **nulls)
    assert response.json()["choices"][0]["message"]["content"] == "Hi"


def test_integers_of_any_size_stay_exact(server):
    big = 10**30 + 1
    server.play(json.dumps({"id": big}))
    reply = server.reply(response_format=json_format(closed(id={"const": big})))
    assert json.loads(reply.message.content) == {"id": big}


@pytest.mark.parametrize("fault", [GenerationError("a dead end"), RuntimeError("/private/path")])
def test_a_failure_is_an_error_whole_and_streamed(server, fault):
    server.play(fault)
    error = error_of(server.post(), 500)
    assert error["type"] == "server_error" and "private" not in error["message"]
    assert json.loads(server.events()[-1]) == {"error": error}
    with pytest.raises(openai.APIError, match=error["message"]):
        list(server.sdk.chat.completions.create(model="any", messages=HELLO, stream=True))


def test_one_choice_failing_stops_the_others(server):
    server.engine.delay = 0.01
    server.play("word " * 1000, GenerationError("a dead end"))
    sent = server.engine.tokens_sent
    assert error_of(server.post(n=2), 500)["code"] == "generation_failed"
    assert server.engine.running == 0 and server.engine.tokens_sent - sent < 100


def test_any_name_is_the_served_model(server):
    listing = server.http.get("/v1/models").json()
    conform(listing, "ListModelsResponse")
    assert [Model.model_validate(card).id for card in listing["data"]] == [server.model.name]
    for name in (server.model.name, "gpt-4o"):
        assert server.sdk.models.retrieve(name).id == server.model.name
    assert server.whole().model == server.model.name


def test_health_follows_the_engine(server):
    assert server.http.get("/health").json() == {"status": "ok"}
    server.engine.healthy = False
    assert error_of(server.http.get("/health"), 503)["code"] == "engine_stopped"
