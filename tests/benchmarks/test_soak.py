"""`strictcall bench soak`: a short run on a real server, and a fault for each of its checks to find."""

import json
import signal
from collections import Counter
from dataclasses import replace
from itertools import islice

import pytest

from strictcall.benchmarks.request import Call, Format, Function, ResponseFormat, ask
from strictcall.benchmarks.schemas import TEXT, WHOLE, closed, list_of
from strictcall.benchmarks.soak import command, load, process
from strictcall.benchmarks.soak.figures import figures_of
from strictcall.benchmarks.soak.plan import APIS, Job, Plan
from strictcall.benchmarks.soak.tenants import TOOLS
from strictcall.benchmarks.soak.verdict import judge
from strictcall.benchmarks.soak.wire import Answer
from strictcall.models.errors import DeadEnd

REQUESTS = 100
SCHEMAS = command.read_schemas([])
COUNT = Function(name="small_0", parameters={"type": "object", "additionalProperties": WHOLE})
TAG = Function(name="tag", parameters=closed(tags=list_of(closed(name=TEXT)) | {"uniqueItems": True}))
GOOD = Job("good", "chat", False, "ruled", ask("Hi", [COUNT, *TOOLS.values()]))
PAY, FETCH = ("pay", {"to": "Ada", "amount": 100}), ("fetch", {"url": "https://a.example.org/b"})
EMAIL = ("send_email", {"to": "Ada", "text": ""})


@pytest.fixture(scope="module")
def run(tiny_folder):
    bounds = load.Bounds(REQUESTS, clients=16, seconds=600, memory=2 << 30)
    load.run_load(run := load.Run(), tiny_folder, Plan(SCHEMAS, 0).jobs(), bounds, [], lambda: None)
    return run


def missed(run, requests=REQUESTS):
    return [each.name for each in figures_of(run, requests) if each.verdict == "MISSED"]


def test_a_short_run_meets_every_figure(run):
    assert not missed(run), [record for record in run.records if record.exchange]
    calling = {(record.api, record.is_streamed) for record in run.records if record.calls}
    assert calling == {(api, is_streamed) for api in APIS for is_streamed in (True, False)}
    assert sum(record.outcome == "left" for record in run.records) == 12


def test_a_seed_gives_the_same_requests_and_the_stated_mix():
    first, again = (list(islice(Plan(SCHEMAS, 1).jobs(), 300)) for _ in range(2))
    kinds = Counter(job.kind for job in first)
    assert first == again and (kinds["bad schema"], kinds["leaves"]) == (30, 30)


def each(run, part, **changes):
    return replace(run, **{part: [replace(item, **changes) for item in getattr(run, part)]})


def last(run, part, **changes):
    *others, item = getattr(run, part)
    return replace(run, **{part: [*others, replace(item, **changes)]})


def gauge(run, name, value):
    return last(run, "rests", metrics=run.rests[-1].metrics | {f"strictcall_{name}": value})


def in_audit(run, **changes):
    return replace(run, audit=[json.dumps(json.loads(line) | changes) for line in run.audit])


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("Requests", lambda run: replace(run, stopped="the server ended")),
        ("Good requests", lambda run: each(run, "records", outcome="cut off")),
        ("Invalid", lambda run: last(run, "records", outcome="invalid")),
        ("own check", lambda run: gauge(run, "failed_checks_total", 1)),
        ("broke the policy", lambda run: last(run, "records", outcome="policy broken")),
        ("would have", lambda run: each(run, "records", against_policy=())),
        ("dead ends", lambda run: last(run, "records", outcome="dead end")),
        ("Other 5xx", lambda run: last(run, "records", outcome="server error")),
        ("Wrong statuses", lambda run: last(run, "records", outcome="wrong answer")),
        ("server's log", lambda run: replace(run, log=["Traceback (most recent call last):"])),
        ("right audit line", lambda run: replace(run, audit=[])),
        ("right audit line", lambda run: replace(run, audit=run.audit * 2)),
        ("right audit line", lambda run: in_audit(run, key="open")),
        ("right audit line", lambda run: in_audit(run, verdict="cut")),
        ("cannot be read", lambda run: replace(run, audit=[*run.audit, '{"time": "20'])),
        ("in progress", lambda run: gauge(run, "queue_taken", 1)),
        ("processor", lambda run: last(run, "rests", load=0.5)),
        ("open files", lambda run: last(run, "rests", files=run.rests[0].files + 1)),
        ("child processes", lambda run: last(run, "rests", children=1)),
        ("threads", lambda run: last(run, "rests", threads=run.rests[0].threads + 200)),
        ("fullest cache", lambda run: gauge(run, "grammar_cache_bytes", 1 << 30)),
    ],
)
def test_each_figure_can_be_missed(run, name, spoil):
    (found,) = missed(spoil(run))
    assert name in found


@pytest.mark.parametrize(("leak", "fullness", "verdict"), [(0, 1, "met"), (5000, 1, "MISSED"), (0, 0.1, "MISSED")])
def test_memory_must_be_flat_with_full_caches(run, leak, fullness, verdict):
    rest = run.rests[-1]
    metrics = rest.metrics | dict.fromkeys(load.CACHES, load.CACHE_BYTES * fullness)
    rests = [
        replace(rest, requests=count, memory=min(count, 3000) * 100_000 + count * leak, metrics=metrics)
        for count in range(0, 10_001, 1000)
    ]
    assert figures_of(replace(run, rests=rests), REQUESTS)[-1].verdict == verdict


def calling(*calls, end="finished"):
    by_id = {str(id): Call(name=name, arguments=json.dumps(values)) for id, (name, values) in enumerate(calls)}
    return Answer(200, "id", end=end, calls=by_id)


def after_fetches(count):
    jobs = Plan([COUNT.parameters], 0).jobs()
    messages = next(job.request.messages for job in jobs if len(job.request.past_calls) == count)
    return replace(GOOD, request=GOOD.request.model_copy(update={"messages": messages}))


def asking(*tools, **fields):
    return replace(GOOD, request=ask("Hi", list(tools), **fields))


@pytest.mark.parametrize(
    ("job", "answer", "outcome"),
    [
        (GOOD, calling(PAY), "call"),
        (GOOD, calling(FETCH, FETCH), "call"),
        (GOOD, calling(("small_0", {"a": "one"})), "invalid"),
        (GOOD, calling(("small_0", {"a": "one"}), end="cut off"), "invalid"),
        (GOOD, calling(("unknown", {})), "invalid"),
        (asking(response_format=ResponseFormat(json_schema=Format(schema=WHOLE))), calling(), "invalid"),
        (GOOD, calling(("drop_table", {"table": "a"})), "policy broken"),
        (GOOD, calling(("pay", {"to": "Ada", "amount": 100.5})), "policy broken"),
        (GOOD, calling(("small_0", dict.fromkeys("abcd", 1))), "policy broken"),
        (GOOD, calling(("fetch", {"url": "https://docs.example.com@other.example/"})), "policy broken"),
        (GOOD, calling(("fetch", {"url": "https://other.example\\.example.org/"})), "policy broken"),
        (GOOD, calling(PAY, PAY), "policy broken"),
        (GOOD, calling(EMAIL, FETCH), "policy broken"),
        (after_fetches(1), calling(EMAIL), "policy broken"),
        (after_fetches(3), calling(FETCH), "policy broken"),
        (asking(TAG), Answer(500, "id", error=str(DeadEnd())), "dead end"),
        (asking(COUNT), Answer(500, "id", error=str(DeadEnd())), "server error"),
        (asking(TAG), Answer(200, "id", error="The server failed."), "server error"),
        (GOOD, Answer(200, "id"), "wrong answer"),
        (GOOD, Answer(0, error="ReadError"), "wrong answer"),
        (GOOD, Answer(400, "id", error="Invalid 'messages'"), "wrong answer"),
        (GOOD, replace(calling(PAY), request_id=""), "wrong answer"),
        (GOOD, Answer(429, "id", retry_after="1"), "wrong answer"),
        (replace(GOOD, key="limited"), Answer(429, "id"), "wrong answer"),
        (replace(GOOD, kind="bad schema"), calling(PAY), "wrong answer"),
        (replace(GOOD, kind="forbidden"), Answer(400, "id", error="No"), "wrong answer"),
    ],
)
def test_the_client_judges_for_itself(job, answer, outcome):
    assert judge(job, answer)[0] == outcome


def test_the_exit_status_says_whether_a_figure_was_missed(bench, run, monkeypatch):
    def fails(*_):
        raise process.Missed("it lost a response")

    monkeypatch.setattr(command, "save_tiny_model", lambda *_: None)
    monkeypatch.setattr(command, "run_load", lambda empty, *_: vars(empty).update(vars(run)))
    monkeypatch.setattr(command, "DRILLS", {"A drill": fails})
    assert bench("soak", "-n", REQUESTS, "--only", "load").status == 0
    assert bench("soak", "-n", REQUESTS + 1, "--only", "load").status == 1
    whole = bench("soak", "-n", REQUESTS)
    assert whole.status == 1 and "it lost a response" in whole.printed and "it lost a response" in whole.page

    monkeypatch.setattr(command, "DRILLS", {"A drill": lambda *_: signal.raise_signal(signal.SIGINT)})
    interrupted = bench("soak", "-n", REQUESTS)
    assert interrupted.status == 130 and interrupted.tables["Outcomes"]


def test_cases_that_no_tool_can_take_are_refused(bench, json_lines):
    result = bench("soak", json_lines({"id": "a", "schema": TEXT}, {"id": "b", "schema": {"type": "text"}}))
    assert result.status == 2 and "schema of objects" in result.printed


@pytest.mark.long
def test_a_server_without_the_policy_is_found_out(bench, monkeypatch):
    monkeypatch.setattr(load, "SETTINGS", load.SETTINGS.replace('policy = "careful"', ""))
    result = bench("soak", "-n", 200, "--only", "load")
    assert result.status == 1 and {"policy broken"} <= {each["outcome"] for each in result.results["faults"]}


@pytest.mark.long
@pytest.mark.parametrize("bound", [("--max-memory", 1), ("--max-minutes", 0.001)])
def test_a_run_stays_within_its_bounds(bench, bound):
    result = bench("soak", "--only", "load", *bound)
    assert result.status == 1 and f"past {bound[0]}" in result.printed
