"""How a loop ends when something runs out or goes wrong."""

import sys

import pytest
from mcp_asking import ORDER, PRICE, PRICED, TEA, Responses, act, both_apis, every_way, mcp_tool, refusal
from serving import wait_until

from strictcall.models.errors import EngineFault
from strictcall.server.errors import ApiError
from strictcall.server.mcp import connection, transport
from strictcall.server.visit import Visit


@both_apis
@pytest.mark.parametrize("style", ["modern", "handshake"])
def test_a_long_result_is_cut_with_a_mark(serve, shop, api, style):
    shop.style = style
    server = serve(act(say="word ", times=400_000), "Long.")
    kept = "word " * 4000 + "\n[cut: 1980000 more characters left out]"
    assert api(server).ask(shop.url).steps[0][2:] == (kept, False) and kept in server.engine.prompts[1]


def test_an_answer_past_all_bounds_fails_its_call(serve, shop, monkeypatch):
    monkeypatch.setattr(transport, "MAX_ANSWER_BYTES", 100_000)
    failed, after, _ = Responses(serve(act(say="a", times=200_000), PRICE, "Hi")).ask(shop.url).steps
    assert failed[3] and "larger than" in failed[2] and after == PRICED


@every_way
def test_a_loop_pauses_at_the_limit_on_steps_and_can_go_on(serve, shop, api, streamed):
    client = api(serve(PRICE, PRICE, "It is 47.", mcp_max_steps=2), streamed)
    reply = client.ask(shop.url)
    assert (reply.steps, reply.end) == ([PRICED, PRICED], api.paused)
    assert client.ask(shop.url, history=reply.history).steps == ["It is 47."]
    assert client.server.engine.prompts[2].startswith(client.server.engine.prompts[1])


@both_apis
def test_out_of_time_a_loop_starts_nothing_more_but_has_made_a_step(serve, shop, api):
    reply = api(serve(f"{PRICE}\n{ORDER}", mcp_max_seconds=0.001)).ask(shop.url)
    assert (reply.steps, reply.end, len(shop.calls)) == ([PRICED], api.paused, 1)


@every_way
@pytest.mark.parametrize("whose", ["request", "operator"])
def test_tokens_are_counted_over_all_steps_and_a_cut_turn_runs_nothing(serve, shop, api, streamed, whose):
    settings, fields = ({"mcp_max_tokens": 55}, {}) if whose == "operator" else ({}, {"max_tokens": 55})
    reply = api(serve(PRICE, f"{ORDER}\n{ORDER}", **settings), streamed).ask(shop.url, **fields)
    assert (reply.steps, reply.end, reply.raw.usage.output_tokens) == ([PRICED], api.cut, 55)
    assert shop.calls == [("get_price", TEA)]


def test_a_result_that_fills_the_context_ends_the_loop_and_is_still_reported(serve, shop):
    reply = Responses(serve(act(say="word ", times=2000), context=1024)).ask(shop.url)
    assert (reply.steps[0][2], reply.end) == ("word " * 2000, "incomplete")


def test_a_slow_call_fails_and_the_loop_goes_on(serve, shop):
    slow, after, _ = Responses(serve(act(sleep=60), PRICE, "Hi", mcp_call_seconds=2)).ask(shop.url).steps
    assert slow[2:] == ("the MCP server gave no answer in 2 seconds", True) and after == PRICED
    wait_until(lambda: not shop.running)


def test_a_client_that_leaves_stops_the_call(serve, shop):
    server = serve(act(sleep=60))
    with server.sdk.responses.create(model="any", input="Hi", tools=[mcp_tool(shop.url)], stream=True):
        wait_until(lambda: shop.running)
    wait_until(lambda: not shop.running and not connection._holders)
    assert len(server.engine.jobs) == 1


@both_apis
def test_a_request_that_is_stopped_waits_for_no_listing(serve, config, api):
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    server = serve("Hi", mcp_config=config(shop=silent), max_request_seconds=0.3)
    assert "--max-request-seconds" in refusal(400, api(server).ask, "mcp://shop").text
    wait_until(lambda: not connection._holders)


@both_apis
def test_a_request_that_is_refused_after_its_listing_holds_no_connection(serve, shop, api, monkeypatch):
    def refuse(visit, places, hold=Visit.hold):
        if places and connection._holders:
            raise ApiError("No room.", status=429)
        hold(visit, places)

    wait_until(lambda: not connection._holders)
    monkeypatch.setattr(Visit, "hold", refuse)
    refusal(429, api(serve("Hi")).ask, shop.url)
    wait_until(lambda: not connection._holders)


@both_apis
def test_an_error_forbids_a_retry_once_a_tool_has_run(serve, shop, api, monkeypatch):
    assert "x-should-retry" not in refusal(500, api(serve([EngineFault()])).ask, shop.url).headers
    client = api(serve(ORDER, [EngineFault()]))
    monkeypatch.setattr(client.sdk, "max_retries", 2)
    assert refusal(500, client.ask, shop.url).headers["x-should-retry"] == "false"
    assert len(client.server.engine.jobs) == 2
