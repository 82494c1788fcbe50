"""`strictcall bench latency` against a mock, whose delays and faults the figures must recover."""

import asyncio
import json
import signal
import socket
from html.parser import HTMLParser

import pytest
from mock_api import APIS, CALL, INPUT_TOKENS, OUTPUT_TOKENS

from strictcall.benchmarks.latency.plan import NEW, SEEN, Load, Plan
from strictcall.benchmarks.latency.workloads import BUILT_IN, load_workload

QUICK = ["-w", "small", "--schemas", "new", "--warm-up", 0]


def value(row, heading):
    return row[heading]["value"]


def test_each_stage_has_its_delay_on_each_api(bench, mock):
    mock.delays = lambda body: [0.2] * 4 if len(mock.requests) > 4 else [0] * 4
    run = bench("latency", *(mock.target(api=api) for api in APIS), *QUICK, "--warm-up", 1, "-n", 3, "--clients", 3)
    for api, row in zip(APIS, run.tables["Median time to each stage"], strict=True):
        name = 600 if api == "gemini" else 400  # Its calls come whole.
        for stage, due in {"first token": 200, "tool's name": name, "complete call": 600, "whole reply": 800}.items():
            assert due <= value(row, stage) < due + 200, (api, stage)
    assert [(row["input"], row["output"]) for row in run.tables["Tokens"]] == [(INPUT_TOKENS, OUTPUT_TOKENS)] * 4
    for row in run.tables["Whole reply"]:
        assert 3 / 1.2 < value(row, "calls/s") <= 3 / 0.8
        assert value(row, "tokens/s") == pytest.approx(OUTPUT_TOKENS * value(row, "calls/s"))
    assert all(0 < row["round trip, ms"] < 200 for row in run.tables["Targets"])
    assert mock.most_at_once == 3


def test_a_compile_on_first_use_shows_only_in_schemas_never_seen(bench, mock):
    compiled = set()

    def delays(body):
        schema = json.dumps(body["tools"][0]["function"]["parameters"])
        delay = 0 if schema in compiled else 0.2
        compiled.add(schema)
        return [delay, 0, 0, 0]

    mock.delays = delays
    for _ in range(2):  # The server keeps its cache, and serves both targets from it.
        run = bench("latency", mock.target(), mock.target(name="again"), "-w", "small", "-n", 3, "--warm-up", 0)
        slow = [(row["schemas"], value(row, "p50") >= 200) for row in run.tables["Whole reply"]]
        assert slow == [(NEW, True), (NEW, True), (SEEN, False), (SEEN, False)]


def test_targets_take_turns_on_the_same_questions(bench, mock):
    mock.delays = lambda body: [0.3 if body["model"] == "slow" else 0.1, 0, 0, 0]
    run = bench("latency", mock.target(model="slow", name="slow"), mock.target(model="fast"), *QUICK, "-n", 3)
    assert [each.body["model"] for each in mock.requests] == ["slow", "fast", "fast", "slow", "slow", "fast"]
    questions = [each.body["messages"][0]["content"] for each in mock.requests]
    assert questions[::2] == questions[1::2] and len(set(questions)) == 3
    slow, fast = (value(row, "p50 / fastest other") for row in run.tables["Whole reply"])
    assert 1.3 < slow < 3.3 and fast == pytest.approx(1 / slow)


def test_at_a_rate_the_wait_in_a_queue_counts(bench, mock):
    mock.slots, mock.delays = asyncio.Semaphore(1), lambda body: [0.1, 0, 0, 0]
    run = bench("latency", mock.target(), *QUICK, "-n", 10, "--rate", 1000)
    (row,) = run.tables["Whole reply"]
    assert value(row, "p50") > 480 and value(row, "p99") > 970 and value(row, "calls/s") <= 10


def test_a_sweep_draws_latency_against_throughput(bench, mock):
    mock.delays = lambda body: [0.15, 0, 0, 0]
    run = bench("latency", mock.target(), *QUICK, "-n", 4, "--clients", "4,1")
    one, four = run.tables["Whole reply"]
    assert (one["load"], four["load"]) == ("1 client", "4 clients")
    assert value(four, "calls/s") > 1.5 * value(one, "calls/s")
    assert "Latency against throughput: small, never seen" in run.page


@pytest.mark.parametrize("api", APIS)
def test_failures_are_counted_and_end_nothing(bench, mock, api):
    outcomes = {"good": "valid", "invalid": "invalid", "cut": "cut off", "400": "refused", "429": "429"}
    outcomes |= {"500": "error", "dropped": "error", "moved": "error", "hung": "timed out"}
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{unused.getsockname()[1]},api={api}"
        targets = [*(mock.target(behaviour, api) for behaviour in outcomes), down]
        run = bench("latency", *targets, *QUICK, "-n", 2, "--clients", 2, "--timeout", 1)
    assert run.status == 0 and "lists no model" in run.printed
    assert len(mock.requests) == 2 * len(outcomes), "none is retried or follows a redirect"
    rows = zip([*outcomes.values(), "error"], run.tables["Outcomes"], run.tables["Whole reply"], strict=True)
    for outcome, counts, times in rows:
        assert counts[outcome] == 2, counts
        assert (value(times, "p50") is None) == (value(times, "calls/s") == 0) == (outcome != "valid")


def test_failures_stay_in_the_percentiles(bench, mock):
    mock.answer = lambda body: [("no_such_tool", {})] if len(mock.requests) % 5 == 0 else [CALL]
    (row,) = bench("latency", mock.target(), *QUICK, "-n", 10).tables["Whole reply"]
    assert value(row, "p50") > 0 and value(row, "p90") is None


def test_ctrl_c_keeps_what_was_measured(bench, mock):
    def delays(body):
        if len(mock.requests) == 4:
            signal.raise_signal(signal.SIGINT)
        return [0.5 * (len(mock.requests) == 4), 0, 0, 0]

    mock.delays = delays
    run = bench("latency", mock.target(), *QUICK)
    assert (run.status, run.results["stopped"], len(run.results["samples"])) == (130, "Ctrl-C", 3)
    assert "Stopped early: Ctrl-C" in run.page


def test_ctrl_c_while_the_report_is_made_loses_nothing(bench, mock, monkeypatch):
    monkeypatch.setattr("cpuinfo.get_cpu_info", lambda: signal.raise_signal(signal.SIGINT) or {})
    handler = signal.getsignal(signal.SIGINT)
    run = bench("latency", mock.target(), *QUICK, "-n", 1)
    assert (run.status, len(run.results["samples"]), signal.getsignal(signal.SIGINT)) == (0, 1, handler)


def test_other_servers_ways_of_streaming_two_calls_are_valid(bench, mock):
    call = {"name": CALL[0], "arguments": json.dumps(CALL[1])}
    unnumbered = {"choices": [{"delta": {"tool_calls": [{"function": call}]}}]}

    def items(stage):
        item = {"type": "function_call", **call}
        return [{"type": f"response.output_item.{stage}", "output_index": i, "item": item} for i in (0, 1)]

    first_comes_last = {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": call["arguments"]}
    streams = {
        "chat": [unnumbered, unnumbered, {"choices": [{"finish_reason": "tool_calls"}]}],
        "responses": [
            *items("added"),
            first_comes_last,
            *items("done"),
            {"type": "response.completed", "response": {}},
        ],
    }
    for api, mock.events in streams.items():
        run = bench("latency", mock.target(api=api), *QUICK, "-n", 1)
        (sample,) = run.results["samples"]
        assert (sample["outcome"], list(sample["calls"].values())) == ("valid", [call, call])
        assert "tokens/s" not in run.tables["Whole reply"][0], "it reported no usage"


def test_an_error_with_a_strange_code_ends_nothing(bench, mock):
    mock.events = [{"error": {"message": "No", "code": {"of": "its own"}}}]
    assert bench("latency", mock.target(), *QUICK, "-n", 1).tables["Outcomes"][0]["error"] == 1


def test_text_from_users_and_servers_stays_text(bench, mock):
    name = r"_<script>alert(1)</script> [bold] $\frac{$"
    mock.answer = lambda body: [("<img src=x onerror=alert(1)>", {})]
    run = bench("latency", mock.target(name=name), mock.target("400"), *QUICK, "-n", 1)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, attributes: tags.append((tag, attributes)), texts.append
    parser.feed(run.page)
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    assert [dict(attributes)["src"][:19] for tag, attributes in tags if tag == "img"] == ["data:image/svg+xml;"]
    assert name in texts and "'<img src=x onerror=alert(1)>' is not a tool that may be called" in texts
    assert name in run.printed and "[red]" in run.printed and "\x1b" not in run.printed


def test_a_users_conversation_is_sent_in_order_with_its_own_fields(bench, mock, json_lines):
    first = {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}], "max_tokens": 7}
    second = {
        "messages": [*first["messages"], {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "?"}]
    }
    mock.answer = lambda body: []
    target = mock.target(extra='{"temperature": null, "top_k": 1}')
    run = bench("latency", target, "-w", json_lines([{"body": first}, second]), "--schemas", "seen", "-n", 1)
    one, two = (each.body for each in mock.requests[-2:])
    assert one["messages"] == two["messages"][:1] and one["messages"][0]["content"].endswith("] Hello")
    assert (one["max_tokens"], two["max_tokens"], one["top_k"], "temperature" in one) == (7, 1024, 1, False)
    assert run.tables["Outcomes"][0]["text"] == 2


@pytest.mark.parametrize("name", BUILT_IN)
def test_samples_are_seeded_and_share_no_question(name):
    workload = load_workload(name)

    def questions(salt, **options):
        turns = Plan([workload], [NEW, SEEN], [Load(1)], 10, 100, **options).turns(salt)
        return [task[0].messages[0].content.split("] ")[-1] for turn in turns for task in turn.tasks.values()]

    assert questions("a") == questions("b") != questions("a", seed=1)
    assert len({*questions("a"), *questions("a", skip=20)}) == 40
