"""Keys, spending, and bad input. A vendor's address is the mock's here: no test calls a hosted API."""

import json
import re
import socket

import pytest
from mock_api import APIS, INPUT_TOKENS, OUTPUT_TOKENS, mock_api

from strictcall.benchmarks.latency.workloads import load_workload
from strictcall.benchmarks.targets import VENDORS, parse_target, read_targets

QUICK = ["-w", "small", "--schemas", "new", "--warm-up", 0, "-n", 1]
HELLO = {"messages": [{"role": "user", "content": "Grüß dich"}]}
URL = "http://127.0.0.1:8000/v1"


@pytest.fixture
def secrets(monkeypatch):
    for vendor in VENDORS.values():
        for variable in vendor.keys:
            monkeypatch.setenv(variable, f"secret-of-{variable}")
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, f"X-Gateway: secret-of-{variable}")
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-of-OPENAI_ORG_ID")
    monkeypatch.setenv("OWN_KEY", "secret-of-OWN_KEY\r\n")


@pytest.mark.parametrize("name", VENDORS)
def test_a_vendors_key_goes_to_it_alone(bench, mock, secrets, monkeypatch, name):
    with mock_api() as vendor:
        monkeypatch.setitem(VENDORS, name, VENDORS[name]._replace(url=f"{vendor.url}/good/v1"))
        run = bench("latency", f"{name}:big", *(mock.target(api=api) for api in APIS), *QUICK, "--yes")
    assert [row["valid"] for row in run.tables["Outcomes"]] == [1] * 5
    assert f"secret-of-{VENDORS[name].keys[0]}" in str(vendor.requests[0].headers)
    assert not any("secret" in str(each.headers) for each in mock.requests)
    assert "big is paid: 1 requests" in run.printed and run.printed.count("is paid") == 1


@pytest.mark.parametrize(("name", "api"), [("anthropic", "chat"), ("gemini", "chat"), ("openai", "anthropic")])
def test_a_vendor_called_through_anothers_sdk_gets_nothing_of_that_one(bench, mock, secrets, monkeypatch, name, api):
    monkeypatch.setitem(VENDORS, name, VENDORS[name]._replace(url=f"{mock.url}/good/v1"))
    bench("latency", f"{name}:big,api={api}", *QUICK, "--yes")
    assert set(re.findall(r"secret-of-(\w+)", str(mock.requests[0].headers))) == {VENDORS[name].keys[0]}


def test_no_key_reaches_a_report(bench, mock, secrets):
    targets = [mock.target(status, api, key="OWN_KEY") for status in ("400", "401") for api in APIS]
    run = bench("latency", *targets, *QUICK, "--warm-up", 1)
    assert all("secret-of-OWN_KEY" in str(each.headers) for each in mock.requests)
    written = "".join(file.read_text("utf-8") for file in run.folder.iterdir())
    assert "[key]" in written and "HTTP 401" in written and "secret" not in written + run.printed


def test_a_paid_target_is_not_called_unasked(bench, mock):
    run = bench("latency", mock.target(paid="true"), "-w", "small", "-n", 5, "--max-tokens", 100)
    # Two to warm up, five of each kind, and one of a single token that shows the tools.
    assert "13 requests" in run.printed and "at most 1,201 output tokens" in run.printed
    assert (run.status, mock.requests) == (2, []) and "--yes" in run.printed


def test_the_cap_stops_the_run_before_it_is_passed(bench, mock):
    flags = ["-n", 50, "--max-tokens", 50, "--max-paid-tokens", 1000, "--yes"]
    run = bench("latency", mock.target(paid="true"), *QUICK, *flags)
    assert 700 < len(mock.requests) * (INPUT_TOKENS + OUTPUT_TOKENS) <= 1000
    assert run.status == 1 and "cap of 1,000" in run.results["stopped"]
    assert len(run.results["samples"]) == len(mock.requests)


def test_the_cap_counts_a_limit_that_extra_sets(bench, mock):
    target = mock.target(paid="true", extra='{"max_tokens": 32000}')
    run = bench("latency", target, *QUICK, "--max-paid-tokens", 10000, "--yes")
    assert "at most 32,000 output tokens" in run.printed and (run.status, mock.requests) == (1, [])


@pytest.mark.parametrize("api", APIS)
def test_a_paid_target_that_fails_does_not_use_up_the_cap(bench, mock, api):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{unused.getsockname()[1]},api={api},model=m,paid=true"
        flags = ["-n", 2, "--max-paid-tokens", 2000, "--yes"]
        run = bench("latency", mock.target("401", api, paid="true"), down, *QUICK, *flags)
    assert run.status == 0 and [row["error"] for row in run.tables["Outcomes"]] == [2, 2]


def test_a_remote_target_with_a_key_counts_as_paid(secrets):
    texts = ["https://models.example/v1,key=OWN_KEY", "https://models.example/v1", f"{URL},key=OWN_KEY", "openai:big"]
    assert [parse_target(text).paid for text in texts] == [True, False, False, True]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("localhost:8000", "start with a URL"),
        ("http://127.0.0.1:80000", "there is no port 80000"),
        ("http://[::1", "the URL cannot be read"),
        (f"{URL},api=soap", "api: Input should be 'chat'"),
        (f"{URL},modle=x", "modle: Extra inputs"),
        (f"{URL},extra={{oops", "extra: Invalid JSON"),
        (f"{URL},key=sk-secret", "the variable that key= names is not set"),
        (f"{URL},key=OPENAI_API_KEY", "OPENAI_API_KEY is sent only to openai"),
        ("http://api.openai.com/v1,key=OPENAI_API_KEY", "OPENAI_API_KEY is sent only to openai"),
        ("http://me:secret@127.0.0.1/v1", "a URL goes into the report"),
        (f"{URL},api-key=sk-secret", "api-key: Extra inputs"),
        (f"{URL} sk-secret", "what follows the URL or model is not an option"),
        ("openai:big,sk-secret", "what follows the URL or model is not an option"),
        ('openai:big,extra={"max_output_tokens": null}', "extra leaves a paid target with no limit"),
        ("anthropic:", "name a model"),
        (URL, "two targets are called"),
    ],
)
def test_a_bad_target_is_told_by_line(tmp_path, secrets, line, cause):
    (file := tmp_path / "targets.txt").write_text(f"# ours\n{URL}\n\n{line}\n")
    with pytest.raises(Exception, match=f"targets.txt, line 4: {cause}") as error:
        read_targets([], file)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"messages": [],}', "Not valid JSON: a trailing comma before column 17"),
        ("[", "this is JSON over several lines"),
        ({"prompt": "Hi"}, "messages: Field required"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages[0].content: only text parts"),
        ({"messages": [{"role": "tool", "content": "7"}]}, "a tool's result answers no call"),
        (HELLO | {"tool_choice": {"function": {"name": "f"}}}, "tool_choice names 'f'"),
        (
            HELLO | {"tools": [{"function": {"name": "f", "parameters": {"type": "dict"}}}]},
            "tools[0].function.parameters: not a usable JSON Schema",
        ),
    ],
)
def test_a_bad_workload_is_told_by_line(bench, mock, tmp_path, line, cause):
    (file := tmp_path / "own.jsonl").write_text(
        f"{json.dumps(HELLO)}\n{line if type(line) is str else json.dumps(line)}"
    )
    run = bench("latency", mock.target(), "-w", file)
    assert run.status == 2 and f"own.jsonl, line 2: {cause}" in run.printed and not mock.requests


def test_a_schemas_reference_is_not_fetched(bench, mock, json_lines):
    tools = [{"function": {"name": "f", "parameters": {"$ref": f"{mock.url}/schema.json"}}}]
    run = bench("latency", mock.target(), "-w", json_lines(HELLO | {"tools": tools}))
    assert run.status == 2 and "Retrieval is disabled" in run.printed


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_files_are_read_as_editors_save_them(tmp_path, encoding, newline):
    text = json.dumps({"messages": [{"role": "user", "content": "Grüß\u2028dich"}]}, ensure_ascii=False)
    (file := tmp_path / "file").write_text(f"{text}\n\n {text} ", encoding, newline=newline)
    assert [task[0].messages[0].content for task in load_workload(str(file)).tasks] == ["Grüß\u2028dich"] * 2
    file.write_text(f'{URL} , Name = "my server"  model=a/b\n', encoding, newline=newline)
    assert [(each.url, each.name, each.model) for each in read_targets([], file)] == [(URL, "my server", "a/b")]
