"""The audit log."""

import hashlib
import hmac
import json
import stat
from pathlib import Path

import pytest
from agents import AGENTS, Task
from operator_tools import audit_lines, key
from scripted import scripted_model
from serving import LAMP, WEATHER, call, closed, error_of, named, open_request, serving, tool, wait_until

from strictcall.models import checks
from strictcall.server.errors import CommandError
from strictcall.server.records.audit import AuditLog
from strictcall.server.settings import Settings

OSLO = call("get_weather", {"city": "Oslø"})
POLICY = {"denied_tools": ["set_lamp"], "arguments": {"get_*": {"properties": {"city": {"type": "string"}}}}}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    files = {"audit_log": folder / "audit.jsonl", "audit_secret_file": folder / "new" / "secret"}
    with serving(scripted_model(), keys={"ann": key("any", policy="p")}, policies={"p": POLICY}, **files) as server:
        server.log, server.secret = files.values()
        server.http.headers["x-api-key"] = "any"
        yield server


@pytest.fixture
def audited(shared):
    shared.log.unlink(missing_ok=True)  # as log rotation does
    shared.engine.delay = 0
    return shared


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", AGENTS)
def test_each_call_has_a_line_with_the_id_that_the_client_got(audited, api, stream):
    audited.play(f"{OSLO}\n{call('get_weather', {'city': 'Rome'})}")
    agent = AGENTS[api](audited, Task(tools=(WEATHER,)))
    agent.turn(stream)
    lines = audit_lines(audited.log)
    assert [line["call_id"] for line in lines] == [getattr(each, "call_id", each.id) for each in agent.pending]
    assert [(line["api"], line["verdict"]) for line in lines] == [(api, "allowed")] * 2


def test_a_line_can_be_checked_by_whoever_has_the_secret_and_shows_no_arguments(audited):
    audited.play(OSLO)
    response = audited.post(tools=[WEATHER])
    [line] = audit_lines(audited.log)
    schema = json.dumps(WEATHER["function"]["parameters"], sort_keys=True, separators=(",", ":"))
    assert line.pop("time").endswith("+00:00") and 0 < line.pop("seconds") < line.pop("request_seconds")
    assert line == {
        "event": "call",
        "request_id": response.headers["x-request-id"],
        "call_id": response.json()["choices"][0]["message"]["tool_calls"][0]["id"],
        "key": "ann",
        "api": "chat",
        "tool": "get_weather",
        "schema_sha256": hashlib.sha256(schema.encode()).hexdigest(),
        "verdict": "allowed",
        "rules": ["arguments"],
        "arguments_hmac": hmac.new(audited.secret.read_bytes(), rb'{"city":"Osl\u00f8"}', "sha256").hexdigest(),
    }
    assert {stat.S_IMODE(file.stat().st_mode) for file in (audited.log, audited.secret)} == {0o600}


def test_calls_that_were_cut_left_or_refused_have_lines_too(audited, monkeypatch):
    audited.play(call("get_weather", {"city": "Oslo " * 500}))
    audited.post(tools=[WEATHER], max_tokens=30)
    audited.engine.delay, sent = 0.005, audited.engine.tokens_sent
    with open_request(audited, "/v1/chat/completions?key=any", tools=[WEATHER]):
        wait_until(lambda: audited.engine.tokens_sent > sent + 30)
    wait_until(lambda: len(audit_lines(audited.log)) == 2)

    audited.play(OSLO)
    monkeypatch.setattr(checks, "validator_for", lambda _, real=checks.validator_for: real(False))
    assert error_of(audited.post(tools=[WEATHER]), 500)
    assert error_of(audited.post(tools=[LAMP], tool_choice=named("set_lamp")), 403)
    wait_until(lambda: len(audit_lines(audited.log)) == 4)
    assert [(line["verdict"], line["tool"], line["rules"]) for line in audit_lines(audited.log)] == [
        ("cut", "get_weather", ["arguments"]),
        ("cut", "get_weather", ["arguments"]),
        ("invalid", "get_weather", ["arguments"]),
        ("forbidden", "set_lamp", ["denied_tools"]),
    ]


def test_arguments_are_shown_on_request_and_cannot_forge_a_line(tmp_path):
    forged = '"}\n{"event": "call"}\r\u2028\x85\x1b[2K'
    with serving(scripted_model(), audit_log=tmp_path / "log", audit_arguments=True) as server:
        server.play(call("echo", {"text": forged}))
        assert server.post(tools=[tool("echo", closed(text={"type": "string"}))]).is_success
    [line] = audit_lines(tmp_path / "log")
    assert json.loads(line["arguments"]) == {"text": forged} and (tmp_path / "log").read_text()[:-1].isprintable()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_no_call_is_handed_over_without_its_line(audited):
    audited.play(OSLO)
    audited.log.symlink_to("/dev/full")
    error = error_of(audited.post(tools=[WEATHER]), 503)
    assert error["code"] == "audit_failed" and "No space left" in error["message"]
    events = audited.events(tools=[WEATHER])
    assert json.loads(events[-1])["error"] == error and '"finish_reason":"' not in "".join(events)

    audited.log.unlink()
    audited.log.write_text('{"half a li')
    assert audited.post(tools=[WEATHER]).is_success
    assert json.loads(audited.log.read_text().splitlines()[1])["verdict"] == "allowed"


def test_a_log_or_a_secret_that_will_not_do_stops_start_up(tmp_path):
    with pytest.raises(CommandError, match="--audit-log: cannot write"):
        AuditLog.open(Settings(audit_log=tmp_path / "none" / "log"))
    (tmp_path / "secret").write_text("\n")
    with pytest.raises(CommandError, match="--audit-secret-file: "):
        AuditLog.open(Settings(audit_log=tmp_path / "log", audit_secret_file=tmp_path / "secret"))
