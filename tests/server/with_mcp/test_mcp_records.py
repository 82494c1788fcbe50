"""MCP executions in the audit log and in spans."""

from pathlib import Path

import pytest
from mcp_asking import ORDER, PRICE, QUESTION, Messages, Responses, act, both_apis, mcp_tool, refusal
from operator_tools import attributes_of, audit_lines, otlp_receiver
from scripted import scripted_model
from serving import open_request, serving, wait_until


def verdicts(log):
    return [(line["event"], line["tool"], line["verdict"]) for line in audit_lines(log)]


@both_apis
def test_an_execution_has_a_line_and_a_span_with_its_calls_id(api, shop, tmp_path):
    model, log = scripted_model(PRICE, act(fail="tool"), "Done."), tmp_path / "log"
    with (
        otlp_receiver() as (url, spans),
        serving(model, mcp_allowed_urls=[shop.url], audit_log=log, otlp_endpoint=url) as s,
    ):
        reply = api(s).ask(shop.url)
    assert verdicts(log) == [
        ("call", "shop__get_price", "allowed"),
        ("mcp_execution", "shop__get_price", "succeeded"),
        ("call", "shop__act", "allowed"),
        ("mcp_execution", "shop__act", "failed"),
    ]
    proposed, ran, *_ = audit_lines(log)
    assert all(proposed[name] == ran[name] for name in ("request_id", "call_id", "schema_sha256", "arguments_hmac"))
    assert api is not Messages or "mcp" + ran["call_id"] in str(reply.history)
    priced, failed, request = spans
    assert (priced.name, priced.parent_span_id) == ("execute_tool shop__get_price", request.span_id)
    assert attributes_of(priced)["gen_ai.tool.call.id"] == ran["call_id"] and "error.type" in attributes_of(failed)


def test_an_approved_call_is_on_record_before_it_runs(serve, shop, tmp_path):
    client = Responses(serve(ORDER, "Ordered.", audit_log=(log := tmp_path / "log")))
    tools = [mcp_tool(shop.url, require_approval="always")]
    asked = client.send(input=[QUESTION], tools=tools).raw
    answer = {"type": "mcp_approval_response", "approval_request_id": asked.output[-1].id, "approve": True}
    client.send(input=[answer], tools=tools, previous_response_id=asked.id)
    assert [verdict for *_, verdict in verdicts(log)] == ["allowed", "approved", "succeeded"]
    assert audit_lines(log)[-1]["call_id"] == asked.output[-1].id


def test_an_execution_that_the_client_leaves_has_its_line(serve, shop, tmp_path):
    server = serve(act(sleep=60), audit_log=(log := tmp_path / "log"))
    with open_request(server, "/v1/responses", input="Hi", messages=None, tools=[mcp_tool(shop.url)]):
        wait_until(lambda: shop.running)
    wait_until(lambda: verdicts(log)[-1] == ("mcp_execution", "shop__act", "interrupted"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_nothing_runs_without_its_line(serve, shop):
    refusal(503, Responses(serve(ORDER, audit_log="/dev/full")).ask, shop.url)
    assert shop.calls == []
