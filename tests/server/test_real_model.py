"""The SDK against Granite's real weights."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import openai
import psutil
import pydantic
import pytest
from agents import AGENTS, Task
from serving import LAMP, SHARED, WEATHER, calls_of, closed, named, open_request, serving, tool, wait_until


class Booking(pydantic.BaseModel):
    """Book a table."""

    guests: int = pydantic.Field(ge=1, le=12)
    day: Literal["friday", "saturday", "sunday"]


@pytest.fixture(scope="module")
def real(granite):
    with serving(granite) as running:
        yield running


def ask(text):
    return [{"role": "user", "content": text}]


def test_parse_gives_a_typed_reply_and_a_typed_call(real):
    request = {"model": "gpt-4o", "messages": ask("Book a table for 4 guests on saturday."), "temperature": 0}
    booking = Booking(guests=4, day="saturday")
    assert real.sdk.chat.completions.parse(**request, response_format=Booking).choices[0].message.parsed == booking
    reply = real.sdk.chat.completions.parse(**request, tools=[openai.pydantic_function_tool(Booking)])
    assert [each.function.parsed_arguments for each in reply.choices[0].message.tool_calls] == [booking]


def test_stream_gives_arguments_as_they_are_written(real):
    with real.sdk.chat.completions.stream(
        model="gpt-4o",
        messages=ask("Book a table for 2 guests on friday."),
        tools=[openai.pydantic_function_tool(Booking)],
        temperature=0,
        stream_options={"include_usage": True},
    ) as stream:
        events = [event for event in stream if event.type.startswith("tool_calls.function.arguments")]
    *deltas, done = events
    assert len(deltas) > 2 and "".join(delta.arguments_delta for delta in deltas) == done.arguments
    assert done.parsed_arguments == Booking(guests=2, day="friday")
    assert stream.get_final_completion().usage.completion_tokens > len(deltas)


def test_a_tool_loop_over_several_turns(real, reusable):
    messages, tools = ask("What is the weather in Oslo?"), [WEATHER, LAMP]

    def step():
        reply = real.whole(messages, tools=tools, temperature=0, max_tokens=80)
        messages.append(reply.choices[0].message)
        return reply

    first = step()
    assert calls_of(first.choices[0]) == [("get_weather", {"city": "Oslo"})]
    result = json.dumps({"celsius": 17, "sky": "rain"})
    messages.append({"role": "tool", "tool_call_id": messages[-1].tool_calls[0].id, "content": result})
    second = step()
    assert second.choices[0].finish_reason == "stop" and "17" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= reusable(first.usage.prompt_tokens - 1)
    messages += ask("Switch on the lamp in the study.")
    assert calls_of(step().choices[0]) == [("set_lamp", {"room": "study", "on": True})]


def test_concurrent_clients_each_get_their_own_call(real):
    def client(city):
        own = tool("get_weather", closed(city={"type": "string"}, ticket={"const": len(city)}))
        request = {"tools": [own], "tool_choice": named("get_weather"), "temperature": 0, "max_tokens": 60}
        return calls_of(real.whole(ask(f"What is the weather in {city}?"), **request).choices[0])

    cities = ["Oslo", "Paris", "Berlin", "Nairobi"]
    with ThreadPoolExecutor() as pool:
        calls = list(pool.map(client, cities))
    assert calls == [[("get_weather", {"city": city, "ticket": len(city)})] for city in cities]


def test_a_seed_repeats_and_choices_differ(real):
    def sample(seed):
        reply = real.whole(ask("Invent a word."), seed=seed, n=2, temperature=1.8, max_tokens=6)
        return [choice.message.content for choice in reply.choices]

    first = sample(2**64 - 1)
    assert first[0] != first[1] and sample(2**64 - 1) == first != sample(-(2**63))


def test_logprobs_bias_and_penalties(real):
    request = {"messages": ask("What is the capital of France?"), "temperature": 0, "max_tokens": 4}
    entries = real.reply(**request, logprobs=True, top_logprobs=3).logprobs.content
    assert all(len(entry.top_logprobs) == 3 and entry.top_logprobs[0].token == entry.token for entry in entries)
    assert all(-5 < entry.logprob <= 0 for entry in entries)
    greedy = "".join(entry.token for entry in entries)
    for nearly_greedy in ({"temperature": 1e-300}, {"temperature": 2, "top_p": 0}):
        assert real.whole(**request | nearly_greedy).choices[0].message.content == greedy
    assert real.whole(**request, logit_bias={"0": 100}, frequency_penalty=2).choices[0].message.content == "!!!!"


def processor_seconds():
    """Of this process and of those that it started, which is where vLLM computes."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(each.cpu_times().user for each in family)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_leaving_stops_the_computing(real, stream):
    def is_computing():
        started = processor_seconds()
        time.sleep(0.5)
        return processor_seconds() - started > 0.1

    with open_request(real, stream=stream, max_tokens=20_000, ignore_eos=True):
        wait_until(lambda: is_computing() and is_computing())
    wait_until(lambda: not is_computing() and not is_computing(), seconds=10)


@pytest.mark.skipif(not (SHARED / "replay.py").exists(), reason="needs the request cases in ../shared")
def test_requests_from_the_field(real):
    cases = SHARED / "data" / "field-requests.jsonl"
    command = [sys.executable, SHARED / "replay.py", cases, "--url", f"{real.url}/v1"]
    replay = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert replay.returncode == 0, replay.stdout + replay.stderr
    assert real.model.failed_checks == 0


@pytest.mark.parametrize(
    ("api", "stream", "city"), [("responses", False, "Rome"), ("anthropic", True, "Lima"), ("gemini", True, "Cairo")]
)
def test_an_agent_reuses_its_prefix_through_the_other_apis(real, reusable, api, stream, city):
    agent = AGENTS[api](real, Task(f"What is the weather in {city}?", (WEATHER, LAMP), max_tokens=60))
    first = agent.turn(stream)
    assert first.calls == [("get_weather", {"city": city})]
    agent.answer(['{"celsius": 17}'])
    second = agent.turn(stream)
    assert "17" in second.text and not second.calls
    assert second.cached_tokens >= reusable(first.prompt_tokens + 10)  # the call too, and not only the prompt
