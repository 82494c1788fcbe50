"""The limits on the queue and on time."""

import json
import socket
from http.client import HTTPResponse

import anthropic
import openai
import pytest
from agents import AGENTS, Task
from google.genai import errors
from operator_tools import scrape
from scripted import scripted_model
from serving import WEATHER, call, error_of, open_request, serving, wait_until

LONG = "word " * 2000
HEAD = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n"


@pytest.fixture(scope="module")
def impatient():
    with serving(scripted_model(LONG), max_stall_seconds=0.2) as server:
        yield server


def answer_on(client):
    (response := HTTPResponse(client)).begin()
    assert response.headers["x-request-id"].startswith("req_")
    return response.status, json.load(response)["error"]["message"]


def test_a_full_queue_refuses_before_any_work_and_can_still_be_watched():
    with serving(scripted_model(LONG, LONG, "Hi", delay=0.02), max_queue=2) as server:
        with open_request(server, n=2):
            wait_until(lambda: server.engine.running == 2)
            refused = server.http.post("/v1/chat/completions", content="not even JSON")
            assert error_of(refused, 429)["code"] == "server_busy" and refused.headers["retry-after"] == "1"
            assert server.http.get("/health").is_success and scrape(server)["queue_taken"] == 2
        wait_until(lambda: server.post(n=2).is_success)
        assert "--max-queue" in server.refusal(n=3)["message"]


def test_a_reply_that_runs_out_of_time_is_an_error_in_every_api():
    with serving(scripted_model(call("get_weather", {"city": "Oslo"})), max_request_seconds=0.5) as server:
        wait_until(lambda: server.post(tools=[WEATHER]).is_success)
        server.play(call("get_weather", {"city": LONG}))
        server.engine.delay = 0.005
        assert error_of(server.post(tools=[WEATHER]), 400)["code"] == "limit_exceeded"
        for agent in AGENTS.values():
            with pytest.raises((openai.APIError, anthropic.APIError, errors.APIError, AssertionError), match="--max"):
                agent(server, Task(tools=(WEATHER,), max_tokens=3000)).turn(stream=True)
            assert server.engine.running == 0
        with socket.create_connection(("127.0.0.1", server.port), timeout=20) as client:
            client.sendall(HEAD + b"{")
            assert "--max-request-seconds" in answer_on(client)[1]
        server.engine.delay = 60  # Its turn never comes.
        assert error_of(server.post(), 429)["code"] == "server_busy"


@pytest.mark.parametrize(
    ("sent", "hangs_up", "said"),
    [
        (HEAD + b"{", False, "--max-stall-seconds"),
        (HEAD + b"{", True, "cut short"),
        (b"\x16\x03\r\n\r\n", False, "HTTP"),
    ],
)
def test_a_request_that_is_cut_is_told_so(impatient, sent, hangs_up, said):
    with socket.create_connection(("127.0.0.1", impatient.port), timeout=20) as client:
        client.sendall(sent)
        if hangs_up:
            client.shutdown(socket.SHUT_WR)
        status, message = answer_on(client)
        assert status == 400 and said in message and client.recv(1) == b""


def test_a_client_that_never_ends_its_head_is_dropped(impatient):
    with socket.create_connection(("127.0.0.1", impatient.port), timeout=20) as client:
        client.sendall(HEAD[:30])
        assert client.recv(1) == b""


def test_a_client_that_stops_reading_is_dropped_but_not_one_that_waits(impatient):
    with open_request(impatient, stream=True, n=8, logprobs=True, top_logprobs=20):
        wait_until(lambda: impatient.engine.tokens_sent)
        wait_until(lambda: scrape(impatient)["queue_taken"] == 0, seconds=120)
    impatient.play("Hi")
    impatient.engine.delay = 1.5
    assert impatient.post().is_success
