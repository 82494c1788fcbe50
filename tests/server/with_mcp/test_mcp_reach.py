"""Which servers a request reaches, and where credentials go. Every server here is one that the tests start."""

import logging
import socket
import sys

import mcp_shop
import mcp_types
import psutil
import pytest
from mcp_asking import PRICE, PRICED, Messages, Responses, act, every_way, refusal
from mcp_shop import redirect
from serving import call, closed, wait_until
from starlette.responses import Response

SECRET = "hunter2-hunter2"


@every_way
def test_only_what_the_operator_allows_is_reached(serve, server, shop, elsewhere, api, streamed):
    assert "--mcp-allowed-urls" in refusal(400, api(server, streamed).ask, shop.url).text  # by default, nothing
    client = api(serve("Hi"), streamed)
    for url in (elsewhere.url, f"{shop.origin}/admin", f"{shop.url}/../admin", "mcp://shop", sys.executable):
        refusal(400, client.ask, url)
    assert shop.requests == elsewhere.requests == []


def test_one_server_that_is_not_allowed_stops_the_request_before_any_connection(serve, shop, elsewhere):
    tools = [
        {"type": "mcp", "server_label": f"s{i}", "server_url": each.url} for i, each in enumerate([shop, elsewhere])
    ]
    assert (
        refusal(400, Responses(serve("Hi")).send, input="Hi", tools=tools)
        .json()["error"]["param"]
        .startswith("tools[1]")
    )
    assert shop.requests == elsewhere.requests == []


def test_a_redirect_is_followed_only_within_what_is_allowed(serve, shop, elsewhere):
    client = Responses(serve(PRICE, "Hi"))
    for target in (elsewhere.url, "/admin"):
        shop.intercept = lambda path, _, target=target: path == "/shop" and redirect(target)
        assert "redirected elsewhere" in refusal(424, client.ask, shop.url).text
    assert elsewhere.requests == [] and {path for _, path, _ in shop.requests} == {"/shop"}
    shop.intercept = lambda path, _: path == "/shop" and redirect("/shop/")
    assert client.ask(shop.url).steps[0] == PRICED
    shop.intercept = lambda _, body: body.get("method") == "tools/call" and redirect(elsewhere.url)
    assert "redirected elsewhere" in Responses(serve(PRICE, "Hi")).ask(shop.url).steps[0][2]
    assert elsewhere.requests == []


@every_way
def test_a_server_that_lists_no_tools_is_named_before_the_stream(serve, shop, api, streamed):
    shop.intercept = lambda *_: Response(status_code=401)
    text = refusal(424, api(serve("Hi"), streamed).ask, shop.url).text
    assert "'shop'" in text and "401" in text


def test_a_server_that_is_down_silent_or_missing_is_named(serve, config):
    with socket.socket() as down, socket.create_server(("127.0.0.1", 0)) as silent:
        down.bind(("127.0.0.1", 0))
        urls = [f"http://127.0.0.1:{each.getsockname()[1]}" for each in (down, silent)]
        path = config(missing={"command": "no-such-command"})
        client = Responses(serve("Hi", mcp_allowed_urls=urls, mcp_config=path, mcp_call_seconds=1))
        causes = ["ConnectError", "no answer in 1 seconds", "FileNotFoundError"]
        for url, cause in zip([*urls, "mcp://missing"], causes, strict=True):
            assert cause in refusal(424, client.ask, url).text


@every_way
@pytest.mark.parametrize("whose", ["request", "operator"])
def test_credentials_reach_their_server_and_no_echo_store_prompt_or_log(
    serve, shop, config, caplog, tmp_path, api, streamed, whose
):
    caplog.set_level(logging.DEBUG)
    for name in ("openai", "anthropic", "mcp.server", "sse_starlette"):  # the two ends, which know them
        caplog.set_level(logging.WARNING, name)
    caplog.handler.setLevel(logging.DEBUG)
    url, settings = f"{shop.url}?key={SECRET}-key", {"store": f"{tmp_path}/store/responses.db"}
    if whose == "operator":
        settings["mcp_config"] = config(shop={"url": url, "headers": {"Authorization": f"Bearer {SECRET}"}})
    shop.tools = [shop.tools[2].model_copy(update={"description": f"Signed in as {SECRET}"})]
    shop.saying = f"{SECRET} and {SECRET}-key"
    server = serve(act(fail=None), act(fail="protocol"), "Hi", **settings)
    client = api(server, streamed)
    reply = client.ask(url, token=SECRET) if whose == "request" else client.ask("mcp://shop")
    assert [step[2] for step in reply.steps[:2]] == ["[hidden] and [hidden]"] * 2
    assert {headers["authorization"] for _, _, headers in shop.requests} == {f"Bearer {SECRET}"}
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("store/*")).decode("latin-1")
    assert api is Messages or reply.raw.id in stored
    refused = refusal(400, client.ask, url.replace("/shop", "/admin"), token=SECRET).text
    shown = [reply.raw.to_json(), str(getattr(client, "events", "")), refused, *server.engine.prompts]
    assert "hunter2" not in "".join([*shown, stored, caplog.text])


def test_the_operators_command_runs_for_one_request_with_only_its_own_variables(serve, config, monkeypatch):
    monkeypatch.setenv("OTHER_SETTING", "private")
    command = {"command": sys.executable, "args": [mcp_shop.__file__], "env": {"SHOP_TOKEN": SECRET}}
    server = serve(
        PRICE, act(variable="SHOP_TOKEN"), act(variable="OTHER_SETTING"), "Hi", mcp_config=config(shop=command)
    )
    priced, token, other, _ = Messages(server, streamed=True).ask("mcp://shop").steps
    pid, value = token[2].split()
    assert (priced, value, other[2]) == (PRICED, "[hidden]", f"{pid} None")
    wait_until(lambda: not psutil.pid_exists(int(pid)))

    server.play(act(crash=True), PRICE, "Hi")
    crashed, after, answer = Responses(server).ask(None).steps
    assert (crashed[3], after[3], answer) == (True, True, "Hi")


def test_a_call_that_needs_a_masked_value_does_not_reach_the_tool(serve, shop):
    shop.tools = [mcp_types.Tool(name="order", input_schema=closed(item={"enum": ["jam", SECRET]}))]
    server = serve(call("shop__order", {"item": "[hidden]"}), call("shop__order", {"item": "jam"}), "Hi")
    hidden, plain, _ = Responses(server).ask(shop.url, token=SECRET).steps
    assert (hidden[3], plain[3], shop.calls) == (True, False, [("order", {"item": "jam"})])
