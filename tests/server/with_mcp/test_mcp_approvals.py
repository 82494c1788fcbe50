"""What only Responses has: approvals, filters, `max_tool_calls` and a tool choice of type `mcp`."""

import re
from pathlib import Path

import pytest
from mcp_asking import JAM, ORDER, ORDERED, PRICE, PRICED, QUESTION, TEA, Responses, mcp_tool, refusal

MANUAL = Path(__file__).parents[3] / "docs" / "mcp.md"


def answers(reply, *verdicts):
    requests = [item for item in reply.raw.output if item.type == "mcp_approval_request"]
    return [
        {"type": "mcp_approval_response", "approval_request_id": request.id, "approve": verdict}
        for request, verdict in zip(requests, verdicts, strict=True)
    ]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("stored", [False, True])
def test_a_call_waits_for_approval_by_default_and_then_runs_once(serve, shop, streamed, stored):
    server = serve(f"Let me see.\n{ORDER}", "Ordered.", "Welcome.")
    client, history, replies = Responses(server, streamed), [], []

    def send(*items):
        fields = {"previous_response_id": replies[-1].raw.id} if stored and replies else {}
        history.extend(items)
        tools = [mcp_tool(shop.url, require_approval=None)]
        replies.append(client.send(input=items if stored else history, tools=tools, store=stored, **fields))
        history.extend(replies[-1].history)
        return replies[-1]

    asked = send(QUESTION)
    assert (asked.steps, asked.end, shop.calls) == (["Let me see.", ("order", JAM)], "completed", [])
    ran = send(*answers(asked, True))
    assert ran.steps == [ORDERED, "Ordered."]
    assert [item.approval_request_id for item in ran.raw.output if item.type == "mcp_call"] == [asked.raw.output[-1].id]
    assert send({"role": "user", "content": "Thanks"}).steps == ["Welcome."] and shop.calls == [("order", JAM)]
    first, second, third = server.engine.prompts
    assert second.startswith(f"{first}Let me see.\n{ORDER}") and third.startswith(f"{second}Ordered.")


def test_a_declined_call_does_not_run_and_the_model_is_told(serve, shop):
    client, tools = (
        Responses(serve(f"{ORDER}\n{PRICE}", "Only priced.")),
        [mcp_tool(shop.url, require_approval="always")],
    )
    asked = client.send(input="Hi", tools=tools)
    reply = client.send(input=answers(asked, False, True), previous_response_id=asked.raw.id, tools=tools)
    assert (reply.steps, shop.calls) == ([PRICED, "Only priced."], [("get_price", TEA)])
    assert "declined" in (prompt := client.server.engine.prompts[1]) and "47 euros" in prompt


def test_an_approval_given_twice_runs_once(serve, shop):
    client, tools = Responses(serve(ORDER, "Ordered.")), [mcp_tool(shop.url, require_approval="always")]
    asked = client.send(input="Hi", tools=tools)
    ran = client.send(input=answers(asked, True), previous_response_id=asked.raw.id, tools=tools)
    refusal(400, client.send, input=answers(asked, True), previous_response_id=ran.raw.id, tools=tools)
    assert shop.calls == [("order", JAM)]


@pytest.mark.parametrize(
    ("rule", "steps"),
    [
        ({"never": {"tool_names": ["get_price"]}}, [PRICED, ("order", JAM)]),
        ({"never": {"read_only": True}}, [PRICED, ("order", JAM)]),
        (
            {"never": {"tool_names": ["get_price", "order"]}, "always": {"read_only": True}},
            [ORDERED, ("get_price", TEA)],
        ),
        ({}, [("get_price", TEA), ("order", JAM)]),
    ],
)
def test_filters_say_which_calls_wait(serve, shop, rule, steps):
    reply = Responses(serve(f"{PRICE}\n{ORDER}")).send(input="Hi", tools=[mcp_tool(shop.url, require_approval=rule)])
    assert reply.steps == steps and len(shop.calls) == sum(len(step) == 4 for step in steps)


@pytest.mark.parametrize(
    ("edit", "only", "cause"),
    [
        ({"arguments": '{"item": "gin"}'}, None, "do not satisfy"),
        ({"arguments": '{"item": '}, None, "do not satisfy"),
        ({"name": "refund"}, None, "does not offer"),
        ({"server_label": "other"}, None, "does not offer"),
        ({}, ["get_price"], "does not offer"),
    ],
)
def test_an_approved_call_is_checked_again(serve, shop, edit, only, cause):
    client = Responses(serve(ORDER))
    asked = client.send(input="Hi", tools=[mcp_tool(shop.url, require_approval="always")])
    items = [QUESTION, asked.history[-1] | edit, *answers(asked, True)]
    assert cause in refusal(400, client.send, input=items, tools=[mcp_tool(shop.url, allowed_tools=only)]).text
    assert shop.calls == []


def test_after_max_tool_calls_the_model_must_answer(serve, shop):
    request = {"input": "Hi", "tools": [mcp_tool(shop.url)], "max_tool_calls": 1}
    assert Responses(serve(f"{PRICE}\n{ORDER}", "It is 47.")).send(**request).steps == [PRICED, "It is 47."]
    refusal(500, Responses(serve(PRICE)).send, **request)
    assert shop.calls == [("get_price", TEA)] * 2


@pytest.mark.parametrize("name", [None, "order"])
def test_a_tool_choice_names_a_server_or_one_of_its_tools(serve, shop, name):
    tools = [mcp_tool(shop.url), mcp_tool(shop.url, server_label="twin", allowed_tools={"read_only": True})]
    request = {"input": "Hi", "tools": tools, "tool_choice": {"type": "mcp", "server_label": "shop", "name": name}}
    reply = Responses(serve(ORDER, "Ordered.")).send(**request)
    assert reply.steps == [ORDERED, "Ordered."] and reply.listed["twin"] == ["get_price"]
    refusal(500, Responses(serve(PRICE if name else PRICE.replace("shop", "twin"))).send, **request)


@pytest.mark.parametrize("number", [0, 1], ids=["Responses", "Messages"])
def test_each_example_in_the_manual_runs(serve, shop, capsys, number):
    server, example = (
        serve(PRICE, "It is 47."),
        re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[number],
    )
    exec(example.replace("http://127.0.0.1:9000/mcp", shop.url).replace("http://127.0.0.1:8000", server.url), {})
    assert (capsys.readouterr().out, shop.calls) == ("It is 47.\n", [("get_price", TEA)])


def test_to_count_tokens_with_a_tool_named_as_an_mcp_tool_is_refused(serve, shop):
    tools = [{"type": "function", "name": "shop__order"}, mcp_tool(shop.url)]
    assert (
        "MCP server 'shop': two tools"
        in refusal(400, serve("Hi").sdk.responses.input_tokens.count, input="Hi", tools=tools).text
    )
