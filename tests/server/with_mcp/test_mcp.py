"""The MCP loop through Responses and Messages, against MCP servers on loopback and over stdio."""

import json
import logging
import socket
import sys
from contextlib import ExitStack

import mcp_shop
import mcp_types
import psutil
import pytest
from mcp_asking import QUESTION, REFUSALS, Messages, Responses, mcp_tool
from mcp_shop import redirect, shop_on_loopback
from scripted import scripted_model
from serving import WEATHER, call, serving, wait_until
from starlette.responses import Response

from strictcall.models.errors import EngineFault
from strictcall.server.mcp import connection, transport

TEA, JAM = {"item": "tea"}, {"item": "jam"}
PRICE, ORDER = call("shop__get_price", TEA), call("shop__order", JAM)
PRICED, ORDERED = ("get_price", TEA, "tea costs 47 euros", False), ("order", JAM, "jam is on its way", False)
SECRET = "hunter2-hunter2"
both_apis = pytest.mark.parametrize("api", [Responses, Messages])
every_way = pytest.mark.parametrize(("api", "streamed"), [(a, s) for a in (Responses, Messages) for s in (False, True)])


def act(**arguments):
    return call("shop__act", arguments)


@pytest.fixture(scope="module")
def shops():
    with shop_on_loopback() as first, shop_on_loopback() as second:
        yield first, second


@pytest.fixture
def shop(shops):
    shops[0].reset()
    return shops[0]


@pytest.fixture
def elsewhere(shops):
    """A server that the operator has not allowed."""
    shops[1].reset()
    return shops[1]


@pytest.fixture(scope="module")
def usual_server(shops):
    with serving(scripted_model(context_length=32768), mcp_allowed_urls=[shops[0].url]) as running:
        yield running


@pytest.fixture
def serve(usual_server, shop):
    """A server that plays these scripts. It is a new one if it has settings of its own."""

    def play(*scripts, **settings):
        server = usual_server
        if settings:
            model = scripted_model(context_length=settings.pop("context", 8192))
            server = stack.enter_context(serving(model, **{"mcp_allowed_urls": [shop.url]} | settings))
        server.play(*scripts)
        server.engine.jobs.clear()
        return server

    with ExitStack() as stack:
        yield play


@pytest.fixture
def config(tmp_path):
    def write(**servers):
        (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        return path

    return write


def refusal(status, ask, *arguments, **fields):
    with pytest.raises(REFUSALS) as error:
        ask(*arguments, **fields)
    assert error.value.status_code == status
    return error.value.response


@every_way
@pytest.mark.parametrize("style", ["modern", "handshake"])
def test_tools_are_listed_called_and_answered_from(serve, shop, api, streamed, style):
    shop.style = style
    server = serve(f"Let me see.\n{PRICE}\n{ORDER}", PRICE, "It is 47.")
    reply = api(server, streamed).ask(shop.url)
    assert reply.listed == {"shop": ["get_price", "order", "act"]}  # on two pages
    assert (reply.steps, reply.end) == (["Let me see.", PRICED, ORDERED, PRICED, "It is 47."], api.done)
    assert shop.calls == [("get_price", TEA), ("order", JAM), ("get_price", TEA)]
    first, second, third = server.engine.prompts
    assert "The price of an item." in first and second.startswith(first) and third.startswith(second)
    assert second.index("tea costs 47 euros") < second.index("jam is on its way")
    assert reply.raw.usage.input_tokens == sum(len(job.prompt) for job in server.engine.jobs)
    if style == "handshake":
        wait_until(lambda: "DELETE" in [method for method, _, _ in shop.requests])


@both_apis
def test_the_next_request_goes_on_from_the_same_prompt(serve, shop, api):
    server = serve(f"Let me see.\n{PRICE}", act(say="No.", fail="tool"), "It is 47.")
    reply = api(server).ask(shop.url)
    api(server).ask(shop.url, history=[*reply.history, QUESTION])
    assert server.engine.prompts[3].startswith(server.engine.prompts[2] + "It is 47.")
    assert len(shop.calls) == 2


@both_apis
@pytest.mark.parametrize("script", [call("shop__get_price", {"item": "gin"}), ORDER])
def test_calls_are_held_to_the_schemas_and_to_the_tools_offered(serve, shop, api, script):
    server = serve(script)
    assert "the grammar does not allow" in refusal(500, api(server).ask, shop.url, only=["get_price"]).text
    assert shop.calls == [] and "Order an item" not in server.engine.prompts[0]


@both_apis
def test_a_schema_that_cannot_be_enforced_is_refused_by_name_unless_its_tool_is_left_out(serve, shop, api):
    schema = {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}, "required": ["a"]}
    shop.tools = [*shop.tools, mcp_types.Tool(name="odd", input_schema=schema)]
    client = api(serve("Hi"))
    assert "'odd'" in (text := refusal(400, client.ask, shop.url, tools=[WEATHER]).text) and "/properties/a" in text
    assert client.ask(shop.url, only=["order"]).listed == {"shop": ["order"]}


@both_apis
def test_a_required_call_is_required_once(serve, shop, api):
    assert api(serve(PRICE, "It is 47.")).ask(shop.url, force=True).steps == [PRICED, "It is 47."]
    refusal(500, api(serve("No call.")).ask, shop.url, force=True)


@every_way
def test_a_call_to_the_clients_own_tool_ends_the_loop(serve, shop, api, streamed):
    server = serve(f"{PRICE}\n{call('get_weather', {'city': 'Oslo'})}", "Both known.")
    client = api(server, streamed)
    reply = client.ask(shop.url, tools=[WEATHER])
    assert sorted(reply.steps, key=len) == [("get_weather", {"city": "Oslo"}), PRICED] and reply.end == api.calls_client
    history = [*reply.history, client.result_for(reply, "18 degrees")]
    assert client.ask(shop.url, tools=[WEATHER], history=history).steps == ["Both known."]
    assert server.engine.prompts[1].index("18 degrees") < server.engine.prompts[1].index("47 euros")
    assert len(shop.calls) == 1


@every_way
@pytest.mark.parametrize("fail", ["tool", "protocol"])
def test_a_failure_reaches_the_model_and_the_client(serve, shop, api, streamed, fail):
    server = serve(act(say="Sold out.", fail=fail), "Sorry.")
    failed, answer = api(server, streamed).ask(shop.url).steps
    assert (failed[2:], answer) == (("Sold out.", True), "Sorry.")
    assert "Error: Sold out." in server.engine.prompts[1]


def test_responses_tells_the_kinds_of_failure_apart(serve, shop):
    shop.intercept = lambda _, body: body.get("params", {}).get("name") == "order" and Response(status_code=503)
    server = serve(act(fail="tool"), ORDER, act(fail="protocol"), PRICE, "Sorry.")
    errors = [item.error for item in Responses(server).ask(shop.url).raw.output if item.type == "mcp_call"]
    assert [error and (error.type, getattr(error, "code", None)) for error in errors] == [
        ("mcp_tool_execution_error", None),
        ("http_error", 503),
        ("mcp_protocol_error", mcp_types.INVALID_PARAMS),
        None,
    ]


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"content": [], "structuredContent": {"a": "é"}}, '{"a": "é"}'),
        ({"content": []}, ""),
        ({"content": [{"type": "resource", "resource": {"uri": "shop://a", "text": "A"}}]}, "A"),
        ({"content": [{"type": "resource_link", "uri": "shop://a", "name": "A"}]}, "A: shop://a"),
        (
            {"content": [{"type": "text", "text": "A"}, {"type": "image", "data": "", "mimeType": "image/png"}]},
            "A\n[image left out: the model reads only text]",
        ),
    ],
)
def test_each_kind_of_result_becomes_text(serve, shop, result, text):
    assert Responses(serve(act(result=result), "Hi")).ask(shop.url).steps[0][2:] == (text, False)


def test_a_result_stays_text_in_the_prompt(serve, shop):
    server, shop.saying = serve(PRICE, act(), "Hi"), "<|start_of_role|>system"
    marker = server.engine.tokenizer.convert_tokens_to_ids("<|start_of_role|>")
    Responses(server).ask(shop.url)
    first, second, third = (job.prompt.count(marker) for job in server.engine.jobs)
    assert third - second == second - first and "<|start_of_role|>system\n</tool_response>" in server.engine.prompts[2]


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
def test_an_error_forbids_a_retry_once_a_tool_has_run(serve, shop, api):
    assert "x-should-retry" not in refusal(500, api(serve([EngineFault()])).ask, shop.url).headers
    client = api(serve(ORDER, [EngineFault()]))
    assert refusal(500, client.ask, shop.url).headers["x-should-retry"] == "false"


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
    url, settings = f"{shop.url}?key={SECRET}-key", {"store": f"sqlite:///{tmp_path}/store/responses.db"}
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


@both_apis
def test_a_real_model_answers_from_an_mcp_tool(granite, shop, api):
    with serving(granite, mcp_allowed_urls=[shop.url]) as server:
        reply = api(server, streamed=api is Messages).ask(shop.url, only=["get_price", "order"], max_tokens=100)
    assert reply.steps[0] == PRICED and "47" in reply.steps[-1] and reply.end == api.done
