"""The way to one MCP server: its command, or HTTP that stays in bounds."""

import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from strictcall.server.mcp.config_file import Command
from strictcall.server.mcp.targets import Endpoint
from strictcall.server.mcp.urls import lies_under

MAX_ANSWER_BYTES = 32 << 20

_tls_context = cache(httpx2.create_ssl_context)  # Making one would stall the event loop for 25 ms each time.

# These log URLs and what servers send, either of which can hold a credential. "client" is the SDK's session.
for name in ("mcp.client", "mcp.shared", "client", "httpx2", "httpcore2"):
    logging.getLogger(name).setLevel(logging.CRITICAL)


class LastAnswer:
    """What HTTP showed of a server's latest answer, which the SDK's errors leave out."""

    status = 0
    too_large = False


@asynccontextmanager
async def transport_to(target: Command | Endpoint, last: LastAnswer, seconds: float) -> AsyncIterator[Any]:
    if isinstance(target, Command):
        async with stdio_client(StdioServerParameters(**target.model_dump(exclude={"type"})), sys.stderr) as streams:
            yield streams
        return

    async def keep_in_bounds(request: httpx2.Request) -> None:
        # The SDK follows a redirect anywhere in the origin, of which the operator may have allowed only a part.
        if not lies_under(request.url, target.bounds):
            raise httpx2.RequestError("a redirect leads out of bounds")

    async def watch(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            last.status = response.status_code
        response.stream = _Bounded(response.stream, last)

    headers = target.headers | {"accept-encoding": "identity"}  # so that the bytes counted are the bytes held
    hooks: dict[str, list[Callable[..., Any]]] = {"request": [keep_in_bounds], "response": [watch]}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=seconds, verify=_tls_context(), event_hooks=hooks) as http,
        streamable_http_client(
            str(target.url), http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, last: LastAnswer) -> None:
        self._stream, self._last = stream, last

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_ANSWER_BYTES:
                self._last.too_large = True
                raise httpx2.ReadError("the answer is too large")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
