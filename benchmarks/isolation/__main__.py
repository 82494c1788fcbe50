"""Ordinary clients' 99th percentile, alone and beside one client that sends the costliest requests of each kind.

python -m strictcall.benchmarks.isolation [--model MODEL] [--seconds N] [KIND ...]

It starts a real server with the embedded engine on loopback. With no model, it makes a tiny one with random weights.
"""

import argparse
import json
import random
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from string import ascii_lowercase, digits
from tempfile import TemporaryDirectory
from threading import Event
from time import monotonic

from strictcall.benchmarks.intervals import quantile
from strictcall.benchmarks.isolation.kinds import KINDS, NEWS, Kind
from strictcall.benchmarks.schemas import Schema, closed, one_of
from strictcall.benchmarks.soak.process import Server, expect

MOST_RATIO = 2
ORDINARY = [closed(room=one_of("hall", "study", "kitchen"), on={"type": "boolean"}, level=one_of("low", "high"))]


def body_of(schemas: list[Schema], question: str) -> bytes:
    tools = [{"type": "function", "function": {"name": f"t{i}", "parameters": each}} for i, each in enumerate(schemas)]
    messages = [{"role": "user", "content": question}]
    fields = {"tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 64, "stream": True}
    return json.dumps({"messages": messages, "tools": tools} | fields).encode()


def send(connection: HTTPConnection, body: bytes) -> HTTPResponse:
    news = "".join(map(random.choice, (ascii_lowercase, digits) * 2)).encode()  # always as many tokens
    connection.request("POST", "/v1/chat/completions", body.replace(NEWS.encode(), news))
    return connection.getresponse()


def costliest(address: str, kind: Kind) -> tuple[int, bytes]:
    """To within a tenth or so, and with room for the reply."""

    def is_admitted(size: int) -> bool:
        with closing(HTTPConnection(address)) as connection:
            return send(connection, body_of(kind.tools(size), "Go on. " * 50)).status == 200

    low, high = 1, kind.largest
    if not kind.is_admitted or is_admitted(high):
        low = high
    while high > 1.1 * low + 1:
        middle = max(low + 1, int((low * high) ** 0.5))
        low, high = (middle, high) if is_admitted(middle) else (low, middle)
    return low, body_of(kind.tools(low), "Go on.")


def ordinary_times(address: str, until: float) -> list[float]:
    body, times = body_of(ORDINARY, f"{NEWS}: switch the lamp in the study on."), []
    with closing(HTTPConnection(address)) as connection:
        while (started := monotonic()) < until:
            reply = send(connection, body).read()
            times.append(monotonic() - started)
            expect(reply.endswith(b"[DONE]\n\n"), f"an ordinary request failed: {reply[-300:]!r}")
    return times


def costly_statuses(connection: HTTPConnection, body: bytes, is_writing: Event) -> list[int]:
    """One request after another, until its socket is shut."""
    statuses = []
    with suppress(OSError, HTTPException):
        while True:
            response = send(connection, body)
            statuses.append(response.status)
            for line in response:
                if any(word in line for word in (b'"tool_calls"', b'"error"', b"[DONE]")):
                    is_writing.set()
            response.read()  # which frees the connection
    is_writing.set()
    return statuses


def times_beside(address: str, costly: bytes | None, clients: int, seconds: float) -> tuple[list[float], list[int]]:
    with closing(HTTPConnection(address)) as connection, ThreadPoolExecutor(clients + 1) as pool:
        connection.connect()
        connection.auto_open, line = False, connection.sock
        statuses = pool.submit(costly_statuses, connection, costly, is_writing := Event()) if costly else None
        try:
            if costly:  # Beside the others, a long prompt would take all the time, and its steps would never come.
                is_writing.wait()
            each = list(pool.map(ordinary_times, [address] * clients, [monotonic() + seconds] * clients))
        finally:
            line.shutdown(socket.SHUT_RDWR)
        return [time for times in each for time in times], statuses.result() if statuses else []


def measure(address: str, names: list[str], clients: int, seconds: float) -> Iterator[tuple[str, float]]:
    times_beside(address, None, clients, seconds / 2)  # The engine learns what to guess.
    for name in names:
        size, body = costliest(address, kind := KINDS[name])
        alone, _ = times_beside(address, None, clients, seconds)
        beside, statuses = times_beside(address, body, clients, seconds)
        expect(set(statuses) == {200 if kind.is_admitted else 400}, f"{name} was answered with {set(statuses)}")
        ratio = quantile(beside, 0.99) / quantile(alone, 0.99)
        yield f"| {name} | {size:,} | {len(statuses)} | {summary(alone)} | {summary(beside)} | {ratio:.2f} |", ratio


def summary(times: list[float]) -> str:
    return f"{quantile(times, 0.5) * 1000:.0f}, {quantile(times, 0.99) * 1000:.0f} ({len(times)})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"by default all: {', '.join(KINDS)}")
    parser.add_argument("--model", help="a folder, or a name on the hub that has been downloaded")
    parser.add_argument("--clients", type=int, default=4, help="ordinary ones, each with one request at a time")
    parser.add_argument("--seconds", type=float, default=10, help="alone, and beside each kind")
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"no such kind: {', '.join(unknown)}")

    with ExitStack() as stack:
        if (model := options.model) is None:
            from strictcall.benchmarks.soak.tiny import save_tiny_model

            model = str(save_tiny_model(Path(stack.enter_context(TemporaryDirectory()))))
        server = stack.enter_context(closing(Server([model, "--store", "off"], {})))
        server.wait_until_ready()
        print(f"| Kind | Size | Sent | Alone: p50, p99 in ms (requests) | Beside it | Ratio of p99 |\n{'|---' * 6}|")
        worst, address = 0.0, server.url.removeprefix("http://")
        for row, ratio in measure(address, options.kinds or list(KINDS), options.clients, options.seconds):
            print(row, flush=True)
            worst = max(worst, ratio)
    return int(worst > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
