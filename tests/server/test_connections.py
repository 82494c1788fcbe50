"""Clients that leave, stall or come all at once."""

import asyncio
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from serving import open_request, wait_until

from strictcall.server.connections import listen
from strictcall.server.replies import EventStream

LONG = "word " * 2000


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("n", [1, 3])
def test_a_client_leaving_stops_its_generation(server, caplog, stream, n):
    server.play(LONG)
    server.engine.delay = 0.02
    with open_request(server, stream=stream, n=n):
        wait_until(lambda: server.engine.running == n)
    wait_until(lambda: server.engine.running == 0, seconds=5)
    server.play("Hi")
    assert server.whole().choices[0].message.content == "Hi"
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_client_leaving_in_the_middle_of_its_body_is_no_error(server, caplog):
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
    assert server.post().is_success
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_text_is_sent_as_it_is_written(server):
    server.play(LONG)
    server.engine.delay = 0.02
    with open_request(server, stream=True) as client, client.makefile("rb") as lines:
        assert any(b'"content":"word' in line for line in lines)
        assert server.engine.running == 1
    wait_until(lambda: server.engine.running == 0)


def test_a_client_that_does_not_read_does_not_hold_the_engine(server):
    server.play(LONG)
    sent = server.engine.tokens_sent
    with open_request(server, stream=True, n=16):  # megabytes of chunks, more than the sockets hold
        wait_until(lambda: server.engine.tokens_sent - sent > 16 * 2000 and server.engine.running == 0, seconds=60)


def test_numbered_keep_alives_keep_their_turn_for_a_slow_reader():
    numbers, sent = count(), []

    async def frames():
        for pause in (0, 0, 0.05, 0, 0):
            await asyncio.sleep(pause)
            yield str(next(numbers))

    async def send(message):
        if body := message.get("body"):
            await asyncio.sleep(0 if int(body) % 2 else 0.02)
            sent.append(int(body))

    asyncio.run(EventStream(frames(), 0.005, lambda: str(next(numbers))).send_frames(send))
    assert len(sent) > 5 and sent == sorted(sent)


def test_a_slow_admission_holds_up_no_one_else(server, monkeypatch):
    prepare, entered, released = server.model.prepare, threading.Event(), threading.Event()

    def slow_once(*arguments):
        if not entered.is_set():
            entered.set()
            assert released.wait(20)
        return prepare(*arguments)

    monkeypatch.setattr(server.model, "prepare", slow_once)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(server.post)
        assert entered.wait(20) and server.post().is_success and not slow.done()
        released.set()
        assert slow.result().is_success


def test_replies_do_not_wait_for_a_delayed_acknowledgement():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_endless_headers_are_refused(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as client:
        client.sendall(b"GET /health HTTP/1.1\r\nx-filler: " + b"x" * 70_000)
        assert client.recv(100).startswith(b"HTTP/1.1 400")
