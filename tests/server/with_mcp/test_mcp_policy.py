"""A policy over the calls that the server runs itself, and the cap on MCP servers in use."""

import sys

import mcp_shop
import pytest
from mcp_asking import (
    JAM,
    ORDER,
    ORDERED,
    PRICE,
    PRICED,
    QUESTION,
    TEA,
    Messages,
    Responses,
    act,
    both_apis,
    mcp_tool,
    refusal,
)
from serving import serving, wait_until
from test_mcp_approvals import answers

from strictcall.server.mcp import connection

TAINTING = {"untrusted_tools": ["shop__get_price"], "withdrawn_tools": ["shop__order"]}
ONLY_TEA = {"arguments": {"order": {"properties": {"item": {"const": "tea"}}}}}


def under(**policy):
    return {"policies": {"careful": policy}, "default_policy": "careful"}


def assert_cannot_write(server, script, ask, *arguments):
    server.play(*script)
    assert "the grammar does not allow" in refusal(500, ask, *arguments).text


@both_apis
def test_a_denied_tool_is_not_listed_and_arguments_are_held(serve, shop, api):
    client = api(server := serve(PRICE, "Hi", **under(denied_tools=["shop__act"], **ONLY_TEA)))
    reply = client.ask(shop.url)
    assert (reply.listed, reply.steps) == ({"shop": ["get_price", "order"]}, [PRICED, "Hi"])
    for script in (act(), ORDER):
        assert_cannot_write(server, [script], client.ask, shop.url)
    assert "denied_tools" in refusal(403, client.ask, shop.url, only=["act"], force=True).text
    assert shop.calls == [("get_price", TEA)]


@both_apis
def test_a_result_withdraws_tools_within_the_loop_and_after_it(serve, shop, api):
    client = api(server := serve(ORDER, f"{PRICE}\n{ORDER}", "Done.", **under(**TAINTING)))
    reply = client.ask(shop.url)
    assert reply.steps == [ORDERED, PRICED, "Done."]
    assert_cannot_write(server, [PRICE, ORDER], client.ask, shop.url)
    history = [*reply.history, QUESTION]
    assert "withdrawn_tools" in refusal(403, client.ask, shop.url, only=["order"], history=history, force=True).text
    assert [name for name, _ in shop.calls] == ["order", "get_price", "get_price"]


@both_apis
def test_the_loop_breaker_ends_a_loop_with_an_answer_though_a_call_was_required(serve, shop, api):
    client = api(server := serve(PRICE, PRICE, "It is 47.", **under(max_repeats=2)))
    assert client.ask(shop.url, force=True).steps == [PRICED, PRICED, "It is 47."]
    assert_cannot_write(server, [PRICE], client.ask, shop.url)


def test_real_weights_are_held_in_a_loop(granite, shop):
    policy = under(denied_tools=["act", "get_price"], max_tool_turns=1, **ONLY_TEA)
    with serving(granite, mcp_allowed_urls=[shop.url], **policy) as server:
        fields = {"tools": [mcp_tool(shop.url)], "tool_choice": "required", "parallel_tool_calls": False}
        reply = Responses(server).send(input="Order jam.", max_output_tokens=40, **fields)
    assert shop.calls == [("order", TEA)] and isinstance(reply.steps[-1], str)


def approved(*calls):
    for number, (name, arguments) in enumerate(calls):
        request = {"type": "mcp_approval_request", "id": f"r{number}", "server_label": "shop"}
        yield request | {"name": name, "arguments": arguments}
        yield {"type": "mcp_approval_response", "approval_request_id": f"r{number}", "approve": True}


ORDER_JAM, PRICE_TEA = ("order", '{"item": "jam"}'), ("get_price", '{"item": "tea"}')
HAS_PRICED = {"type": "mcp_call", "id": "m", "server_label": "shop", "name": "get_price", "arguments": "{}"}


@pytest.mark.parametrize(
    ("policy", "items", "rule"),
    [
        ({"denied_tools": ["order"]}, [*approved(PRICE_TEA, ORDER_JAM)], "denied_tools"),
        (ONLY_TEA, [*approved(ORDER_JAM)], "arguments"),
        ({"url_hosts": {"*": {"to": ["a.example"]}}}, [*approved(("order", '{"item": "tea", "to": "b"}'))], "url_"),
        ({"one_at_a_time": ["order"]}, [*approved(ORDER_JAM, ORDER_JAM)], "one_at_a_time"),
        (TAINTING, [*approved(PRICE_TEA, ORDER_JAM)], "withdrawn_tools"),
        (TAINTING, [HAS_PRICED, *approved(ORDER_JAM)], "withdrawn_tools"),
    ],
)
def test_an_approved_call_that_the_policy_forbids_does_not_run(serve, shop, policy, items, rule):
    client = Responses(serve("Hi", **under(**policy)))
    assert rule in refusal(403, client.ask, shop.url, history=items).text and shop.calls == []


def test_an_approved_call_of_the_models_own_runs_and_meets_a_required_choice(serve, shop):
    client = Responses(serve(ORDER, "Ordered.", **under(max_tool_turns=1, one_at_a_time=["order"], **TAINTING)))
    fields = {"tools": [mcp_tool(shop.url, require_approval="always")], "tool_choice": "required"}
    asked = client.send(input="Hi", **fields)
    reply = client.send(input=answers(asked, True), previous_response_id=asked.raw.id, **fields)
    assert (reply.steps, shop.calls) == ([ORDERED, "Ordered."], [("order", JAM)])


@pytest.mark.parametrize(
    ("policy", "label", "rule"),
    [
        ({"allowed_tools": ["wiki__*"]}, "shop", "allowed_tools"),
        ({"denied_tools": ["shop__*"]}, "shop", "denied_tools"),
        ({"denied_tools": ["shop__order"]}, "store", "server_names"),
        ({"allowed_tools": ["wiki__*"]}, "wiki", "server_names"),
    ],
)
def test_an_operators_server_is_not_reached_against_the_policy(serve, shop, config, policy, label, rule):
    server = serve("Hi", mcp_config=config(shop={"url": shop.url}), mcp_allowed_urls=[], **under(**policy))
    for url in (shop.url, "mcp://shop"):
        for path in ("/v1/responses", "/v1/responses/input_tokens"):
            response = server.http.post(path, json={"input": "Hi", "tools": [mcp_tool(url, server_label=label)]})
            assert response.status_code == 403 and rule in response.text
    assert shop.requests == []


@pytest.mark.parametrize("limit", ["mcp_max_connections", "mcp_max_processes"])
def test_servers_in_use_are_capped_across_requests(serve, shop, config, limit):
    entry = {"command": sys.executable, "args": [mcp_shop.__file__]} if "processes" in limit else {"url": shop.url}
    server = serve(act(sleep=60), "Hi", mcp_config=config(shop=entry), **{limit: 1})
    wait_until(lambda: not connection._holders)
    tools = [mcp_tool("mcp://shop"), mcp_tool("mcp://shop", server_label="again")]
    refusal(400, Responses(server).send, input="Hi", tools=tools)  # No wait would help.
    with server.sdk.responses.create(model="any", input="Hi", tools=tools[:1], stream=True):
        wait_until(lambda: server.engine.jobs)
        busy = refusal(429, Messages(server).ask, "mcp://shop")
        assert busy.headers["retry-after"] == "1" and limit.replace("_", "-") in busy.text
    wait_until(lambda: not connection._holders)
    assert Messages(server).ask("mcp://shop").steps == ["Hi"]
