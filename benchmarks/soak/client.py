"""Sends a job as one client would, and notes what came back."""

import asyncio
import json

import httpx2

from strictcall.benchmarks.soak import wire
from strictcall.benchmarks.soak.plan import Job
from strictcall.benchmarks.soak.tenants import KEYS
from strictcall.benchmarks.soak.wire import Answer

REPLY_SECONDS = 300
KEY_HEADERS = {"anthropic": ("x-api-key", ""), "gemini": ("x-goog-api-key", "")}


def connect(url: str) -> httpx2.AsyncClient:
    """There is no TLS here, and loading its certificates would take longer than a request."""
    return httpx2.AsyncClient(base_url=url, trust_env=False, verify=False, timeout=None)


async def send(http: httpx2.AsyncClient, job: Job) -> Answer | None:
    """None if the client left as planned. An answer that could not be had or read has the status 0."""
    path, body = wire.write(job.api, job.request, job.is_streamed)
    content = json.dumps(body).encode()[: -10 if job.kind == "cut body" else None]
    header, scheme = KEY_HEADERS.get(job.api, ("authorization", "Bearer "))
    key = "wrong" if job.kind == "wrong key" else KEYS[job.key]
    headers = {header: scheme + key, "content-type": "application/json"}
    leaving = asyncio.timeout(None if job.is_streamed else job.patience)
    asking = http.stream("POST", path, content=content, headers=headers)
    try:
        async with asyncio.timeout(REPLY_SECONDS), leaving, asking as reply:
            received = await _receive(reply, job.patience if job.is_streamed and reply.is_success else None)
        if received is None:
            return None
        answer = Answer(reply.status_code, reply.headers.get("x-request-id", ""), reply.headers.get("retry-after", ""))
        wire.read(job.api, received, job.is_streamed and reply.is_success, answer)
    except Exception as error:  # A strange reply can raise anything in its reader.
        return None if leaving.expired() else Answer(0, error=f"{type(error).__name__}: {error}")
    return answer


async def _receive(reply: httpx2.Response, most_events: float | None) -> bytes | None:
    received = bytearray()
    async for piece in reply.aiter_raw():
        received += piece
        if most_events is not None and received.count(b"data: ") > most_events:
            return None
    return bytes(received)
