"""Metrics, spans and request ids."""

import re
import time
from pathlib import Path

import anthropic
import pytest
from agents import AGENTS, Task
from operator_tools import attributes_of, bearer, key, otlp_receiver, scrape
from scripted import scripted_model
from serving import HELLO, WEATHER, call, open_request, serving, tool, wait_until
from vendor_sdks import Anthropic

from strictcall.models.errors import DeadEnd

OSLO = call("get_weather", {"city": "Oslo"})
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def test_metrics_count_what_happened():
    with serving(scripted_model(OSLO, run_length=4)) as server:
        usage = [server.post(tools=[WEATHER]).json()["usage"] for _ in range(3)][-1]
        server.post(tools=[tool("bad", {"$ref": "#"})])
        values = scrape(server)
        server.play(["Hi", DeadEnd()])
        server.engine.run_length = 1
        server.events()
        failed = scrape(server)
    wanted = {
        "requests_total{chat,200}": 3,
        "requests_total{chat,400}": 1,
        "refusals_total{invalid_function_parameters}": 1,
        "request_seconds_count{chat}": 3,
        "first_token_seconds_count{chat}": 3,
        "tokens_total{prompt}": 3 * usage["prompt_tokens"],
        "tokens_total{output}": 3 * usage["completion_tokens"],
        "passes_total": 3 * -(-usage["completion_tokens"] // 4),
        "calls_total{call,allowed}": 3,
        "grammar_cache_hits_total": 2,
        "grammar_cache_misses_total": 1,
        "compile_seconds_count": 1,
        "failed_checks_total": 0,
        "dead_ends_total": 0,
    }
    assert {name: values[name] for name in wanted} == wanted and values["grammar_cache_bytes"] > 0
    assert failed["failures_total{generation_failed}"] == failed["dead_ends_total"] == 1
    page = (Path(__file__).parents[3] / "docs" / "operations.md").read_text(encoding="utf-8")
    names = {re.sub(r"(_bucket|_count|_sum)?(\{.*)?$", "", name) for name in failed if not name.startswith("process")}
    assert [name for name in names if f"`{name}`" not in page] == []


def test_gauges_follow_the_queue(server):
    def gauges():
        return [scrape(server)[name] for name in ("replies_waiting", "replies_running", "queue_taken")]

    server.play("word " * 2000)
    for server.engine.delay, wanted in ((60, [2, 0, 2]), (0.02, [0, 2, 2])):
        with open_request(server, n=2):
            wait_until(lambda wanted=wanted: gauges() == wanted)
        wait_until(lambda: gauges() == [0, 0, 0])


def test_no_request_makes_a_label_and_a_key_sees_no_other_keys():
    keys = {"ann": key("any"), "monitor": key("sk-m", sees_other_keys=True)}
    with serving(scripted_model(call("mine", {})), keys=keys) as server:
        server.sdk.chat.completions.create(model="mine", messages=HELLO, tools=[tool("mine")])
        server.http.request("MINE", "/v1/mine", headers=bearer("any"))
        server.http.get("/v1/models/mine", headers=bearer("mine"))
        own, every = scrape(server, **bearer("any")), scrape(server, **bearer("sk-m"))
    assert every["key_requests_total{ann,200}"] and every["key_tokens_total{ann,output}"]
    assert not re.search("(?i)mine", " ".join(every)) and not re.search("key_(req|tok)", " ".join(own))


def test_every_reply_has_its_own_id_where_each_sdk_reads_it(server):
    ids = [server.sdk.chat.completions.create(model="any", messages=HELLO)._request_id]
    with pytest.raises(anthropic.BadRequestError) as error:
        Anthropic(server).sdk.messages.create(model="any", messages=[], max_tokens=1)
    assert error.value.request_id == error.value.body["request_id"]
    for headers in ({"x-request-id": "mine"}, {"host": "rebound.test"}):
        ids += [server.http.get(path, headers=headers).headers["x-request-id"] for path in ("/health", "/nowhere")]
    ids += [server.post(stream=True).headers["x-request-id"], error.value.request_id]
    assert len(set(ids)) == 7 and all(re.fullmatch("req_[0-9a-f]{24}", each) for each in ids)


def test_a_path_or_an_address_cannot_forge_a_log_line(server, caplog):
    server.http.get("/v1/a%0Ab%22%1B", headers={"x-forwarded-for": 'c "d'})
    wait_until(lambda: '"GET /v1/a%0Ab%22%1B" 404' in caplog.text)
    assert 'c "d' not in caplog.text


def test_spans_join_the_callers_trace_and_hold_no_text(caplog):
    started = time.time_ns()
    with otlp_receiver() as (url, spans), serving(scripted_model(OSLO), otlp_endpoint=url, api_key="any") as server:
        headers = bearer("any") | {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "Hello"}
        response = server.http.post(
            "/v1/chat/completions", json={"messages": HELLO, "tools": [WEATHER]}, headers=headers
        )
        server.http.post("/v1/chat/completions", json={"messages": []}, headers=bearer("any") | {"traceparent": "x"})
        server.post()  # with no key
        server.http.get("/v1/responses/resp_1", headers=bearer("any"))
        assert server.http.post("/v1/messages/count_tokens?key=any", json={"messages": HELLO}).is_success
        for agent in AGENTS.values():
            agent(server, Task(tools=(WEATHER,))).turn(stream=True)
    first, refused, *others = spans
    assert (first.trace_id.hex(), first.parent_span_id.hex(), first.name) == (
        TRACE,
        PARENT,
        f"chat {server.model.name}",
    )
    assert started < first.start_time_unix_nano < first.end_time_unix_nano < time.time_ns()
    wanted = {
        "gen_ai.usage.input_tokens": response.json()["usage"]["prompt_tokens"],
        "gen_ai.usage.output_tokens": response.json()["usage"]["completion_tokens"],
        "gen_ai.response.finish_reasons": ["tool_calls"],
        "strictcall.request_id": response.headers["x-request-id"],
    }
    assert wanted.items() <= attributes_of(first).items()
    assert (refused.status.code, attributes_of(refused)["error.type"]) == (
        refused.status.STATUS_CODE_ERROR,
        "invalid_value",
    )
    assert [attributes_of(span)["gen_ai.operation.name"] for span in others] == ["chat"] * 3 + ["generate_content"]
    assert not re.search("Hello|Oslo", str(spans) + caplog.text)


def test_nothing_is_exported_unless_the_operator_names_a_receiver(monkeypatch):
    with otlp_receiver() as (url, spans):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)  # It may be meant for another program.
        with serving(scripted_model("Hi")) as server:
            assert server.post().is_success
    assert spans == []
