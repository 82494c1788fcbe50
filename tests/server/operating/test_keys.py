"""Named keys, and what each may use."""

import re
import tomllib

import anthropic
import openai
import pytest
from agents import AGENTS, Task
from google.genai import errors
from operator_tools import bearer, key, scrape
from scripted import scripted_model
from serving import HELLO, error_of, open_request, serving, wait_until

from strictcall.server.access import allowance
from strictcall.server.cli import main

LONG = "word " * 2000


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(allowance, "time", clock := Clock())
    return clock


def two_keys(**limits):
    return serving(scripted_model("Hi"), keys={"ann": key("any", **limits), "bob": key("sk-bob")})


def ask(server, secret="any", **fields):
    return server.http.post("/v1/chat/completions", json={"messages": HELLO} | fields, headers=bearer(secret))


def test_a_new_key_is_shown_once_and_only_its_hash_is_kept(capsys):
    assert main(["key", "team.a"]) == 0
    table, said = capsys.readouterr()
    secret = re.search(r"sk-\S{43}", said)[0]
    assert secret not in table
    with serving(scripted_model("Hi"), **tomllib.loads(table)) as server:
        assert ask(server, secret).is_success and server.engine.jobs[-1].salt == "team.a"
        for wrong in (secret[:-1], key(secret)["sha256"]):
            assert error_of(ask(server, wrong), 401)
    assert main(["key", 'a"]\n[keys.b']) == 2


def test_each_key_has_its_own_cache_and_its_own_stored_responses():
    with serving(scripted_model("Hi"), keys={"ann": key("any"), "bob": key("sk-bob")}, api_key="sk-one") as server:
        for secret in ("any", "sk-bob", "sk-one"):
            ask(server, secret)
        assert [job.salt for job in server.engine.jobs] == ["ann", "bob", "default"]
        path = f"/v1/responses/{server.sdk.responses.create(model='any', input='Hello').id}"
        assert [server.http.get(path, headers=bearer(each)).status_code for each in ("any", "sk-bob")] == [200, 404]
        assert [server.http.get(path).status_code for path in ("/health", "/metrics", "/v1/models")] == [200, 401, 401]


def test_requests_a_minute(clock):
    with two_keys(requests_per_minute=3) as server:
        assert [ask(server).status_code for _ in range(5)] == [200, 200, 200, 429, 429]
        assert ask(server, "sk-bob").is_success and scrape(server, **bearer("any"))
        clock.now = 15
        refused = ask(server, stream=True)
        assert "requests_per_minute" in error_of(refused, 429)["message"] and refused.headers["retry-after"] == "5"
        clock.now = 20
        assert [ask(server).status_code for _ in range(2)] == [200, 429]
        clock.now = 6000  # An idle key saves up no more than a minute's worth.
        assert [ask(server).status_code for _ in range(4)] == [200, 200, 200, 429]


def test_tokens_a_minute_count_the_prompt_and_every_choice(clock):
    with two_keys(tokens_per_minute=60) as server:
        server.play(LONG)
        used = ask(server, n=2, max_tokens=100).json()["usage"]["total_tokens"]
        refused = ask(server)
        assert "tokens_per_minute" in error_of(refused, 429)["message"]
        clock.now = int(refused.headers["retry-after"])
        assert clock.now == used - 60 + 1 and ask(server, max_tokens=1).is_success


def test_tokens_are_charged_to_a_client_that_leaves(clock):
    with two_keys(tokens_per_minute=200) as server:
        server.play(LONG)
        server.engine.delay = 0.001
        with open_request(server, "/v1/chat/completions?key=any", stream=True):
            wait_until(lambda: server.engine.tokens_sent > 200)
        assert error_of(ask(server), 429)


def test_concurrency_counts_choices_and_is_given_back():
    with two_keys(max_concurrent=3) as server:
        assert "max_concurrent" in error_of(ask(server, n=4), 400)["message"]
        server.play(LONG, LONG, "Hi")
        server.engine.delay = 0.02
        with open_request(server, "/v1/chat/completions?key=any", n=2):
            wait_until(lambda: server.engine.running == 2)
            assert error_of(ask(server, n=2, stream=True), 429)["code"] == "rate_limit_exceeded"
            assert ask(server).is_success and ask(server, "sk-bob", n=4).is_success
        wait_until(lambda: ask(server, n=3).is_success)


def test_every_sdk_knows_a_rate_limit(clock):
    with two_keys(requests_per_minute=1) as server:
        ask(server)
        for agent in AGENTS.values():
            with pytest.raises((openai.RateLimitError, anthropic.RateLimitError, errors.ClientError), match="429"):
                agent(server, Task()).turn(stream=True)
