"""The requests with which a drill looks at its server."""

import json
from typing import Any

import httpx2

from strictcall.benchmarks.schemas import TEXT, closed
from strictcall.benchmarks.soak.process import Server, expect

# The pattern needs Numba's kernels, and leaves the model only this call.
TOOL = {"type": "function", "name": "wait", "parameters": closed(until=TEXT | {"pattern": "^no{2}n$"})}
A_CALL = {"tools": [TOOL], "tool_choice": {"type": "function", "name": "wait"}, "max_output_tokens": 100}


def respond(server: Server, **fields: Any) -> httpx2.Response:
    """It is stored, if the server has a store."""
    return server.http.post("/v1/responses", json={"input": "Hello", "max_output_tokens": 4} | fields)


def expect_a_call(server: Server, when: str, **fields: Any) -> None:
    reply = respond(server, **A_CALL, **fields)
    calls = [json.loads(item["arguments"]) for item in reply.json().get("output", ())]
    expect(calls == [{"until": "noon"}], f"{when}, a call was answered with {shown(reply)}")


def expect_error(reply: httpx2.Response, status: int, code: str) -> None:
    is_clear = reply.status_code == status and reply.json()["error"]["code"] == code
    expect(is_clear, f"in place of {status} {code} came {shown(reply)}")


def shown(reply: httpx2.Response) -> str:
    return f"{reply.status_code} {reply.text[:300]}"
