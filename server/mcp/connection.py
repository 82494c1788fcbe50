"""One request's connection to one MCP server, through the official SDK. No credential comes out of it."""

import asyncio
import json
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import anyio
import httpx2
import mcp_types
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from strictcall.server.mcp.config_file import Command
from strictcall.server.mcp.events import Result
from strictcall.server.mcp.request import McpTool
from strictcall.server.mcp.results import masked, shortened, text_of
from strictcall.server.mcp.settings import McpSettings
from strictcall.server.mcp.targets import Endpoint, secrets_of
from strictcall.server.mcp.urls import lies_under

MAX_MESSAGE_BYTES = 32 << 20

# These log URLs and what servers send, either of which can hold a credential. "client" is the SDK's session.
for name in ("mcp.client", "mcp.shared", "client", "httpx2", "httpcore2"):
    logging.getLogger(name).setLevel(logging.CRITICAL)

_holders: set[asyncio.Task[None]] = set()  # The event loop keeps only weak references.


class ServerFault(Exception):
    """The message is fit to show."""


class Connection:
    """The SDK's client must be opened and closed by one task, and a request spans several. So it has its own."""

    def __init__(self, target: Command | Endpoint, settings: McpSettings) -> None:
        self._target, self._settings, self._secrets = target, settings, secrets_of(target)
        self._scope, self._settled = anyio.CancelScope(), asyncio.Event()
        self._client: Client | None = None
        self._fault: Exception = ServerFault("the connection is closed")
        self._status = 0  # of the last POST
        _holders.add(holder := asyncio.create_task(self._hold()))
        holder.add_done_callback(_holders.discard)

    def close_after(self, seconds: float) -> None:
        """Replaces any earlier time. Nothing waits for the server's goodbye."""
        self._scope.deadline = anyio.current_time() + seconds

    async def list_tools(self, at_most: int) -> list[McpTool]:
        tools: list[mcp_types.Tool] = []
        try:
            async with asyncio.timeout(self._settings.mcp_call_seconds):
                client, cursor = await self._connected(), None
                while True:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if len(tools) > at_most:
                        raise ServerFault(f"it has more than {at_most} tools")
                    if not (cursor := page.next_cursor):
                        return [self._tool(tool) for tool in tools]
        except Exception as error:
            raise ServerFault(self._fit_to_show(self._failure(error)).text) from None

    async def call(self, name: str, arguments: str) -> Result:
        """Every failure is a result too."""
        self._status = 0
        try:
            async with asyncio.timeout(self._settings.mcp_call_seconds):
                outcome = await (await self._connected()).call_tool(name, json.loads(arguments))
            result = Result(text_of(outcome), "tool" if outcome.is_error else None)
        except Exception as error:
            result = self._failure(error)
        return self._fit_to_show(result)

    async def _connected(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise self._fault
        return self._client

    async def _hold(self) -> None:
        try:
            with self._scope:
                async with Client(self._transport(), cache=None, validate_tool_results=False) as self._client:
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._fault = error
        finally:
            self._client = None
            self._settled.set()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        if isinstance(target := self._target, Command):
            command = StdioServerParameters(**target.model_dump(exclude={"type"}))
            async with stdio_client(command, sys.stderr) as streams:
                yield streams
            return
        hooks: Any = {"request": [self._keep_in_bounds], "response": [self._watch]}
        headers = target.headers | {"accept-encoding": "identity"}  # so that the bytes counted are the bytes held
        timeout = self._settings.mcp_call_seconds + 1  # Ours comes first. This one bounds the goodbye.
        async with (
            httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks=hooks) as http,
            streamable_http_client(
                str(target.url), http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _keep_in_bounds(self, request: httpx2.Request) -> None:
        """The SDK follows a redirect anywhere in the origin, of which the operator may have allowed only a part."""
        assert isinstance(self._target, Endpoint)
        if not lies_under(request.url, self._target.bounds):
            raise httpx2.RequestError("a redirect leads out of bounds")

    async def _watch(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
        response.stream = _Bounded(response.stream)

    def _failure(self, error: BaseException) -> Result:
        """Of errors that are not the server's own, only the kind is told: their text can quote a URL or a header."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        match error:
            case _ if 300 <= self._status < 400:
                return Result("the MCP server redirected elsewhere, which is not followed", "http", self._status)
            case TimeoutError():
                text = f"the MCP server gave no answer in {self._settings.mcp_call_seconds:g} seconds"
                return Result(text, "protocol", mcp_types.REQUEST_TIMEOUT)
            # The SDK gives these codes to an HTTP error whose body is not JSON-RPC.
            case MCPError(code=mcp_types.INTERNAL_ERROR | mcp_types.METHOD_NOT_FOUND) if self._status >= 400:
                return Result(f"the MCP server answered with HTTP status {self._status}", "http", self._status)
            case MCPError():
                return Result(error.message, "protocol", error.code)
            case ServerFault():
                return Result(str(error), "protocol", mcp_types.CONNECTION_CLOSED)
            case _:
                return Result(
                    f"the MCP connection failed: {type(error).__name__}", "protocol", mcp_types.INTERNAL_ERROR
                )

    def _fit_to_show(self, result: Result) -> Result:
        return replace(result, text=shortened(masked(result.text, self._secrets), self._settings.mcp_max_result_chars))

    def _tool(self, tool: mcp_types.Tool) -> McpTool:
        hints = tool.annotations.model_dump(by_alias=True, exclude_none=True) if tool.annotations else {}
        return McpTool(tool.name, *masked([tool.description or "", tool.input_schema, hints], self._secrets))


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise AnswerTooLarge("")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class AnswerTooLarge(httpx2.RequestError):
    pass
