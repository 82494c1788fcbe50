"""One request's connection to one MCP server, through the official SDK. No credential comes out of it."""

import asyncio
import json
from collections.abc import Collection
from dataclasses import replace

import anyio
import mcp_types
from mcp import Client, MCPError

from strictcall.server.access.allowance import too_many
from strictcall.server.body import check_limit
from strictcall.server.mcp.config_file import Command
from strictcall.server.mcp.events import Result
from strictcall.server.mcp.request import McpTool
from strictcall.server.mcp.results import masked, shortened, text_of
from strictcall.server.mcp.targets import Endpoint, secrets_of
from strictcall.server.mcp.transport import MAX_ANSWER_BYTES, LastAnswer, transport_to
from strictcall.server.settings import Settings

_holders: dict[asyncio.Task[None], Command | Endpoint] = {}  # Until each has closed, and its process has ended.


def check_room(targets: Collection[Command | Endpoint], settings: Settings) -> None:
    """Connect to them before the next `await`, or another request could take the room."""
    for limit, kind in (("mcp_max_processes", Command), ("mcp_max_connections", object)):
        wanted, held = (sum(isinstance(each, kind) for each in group) for group in (targets, _holders.values()))
        check_limit(wanted, settings, limit, "tools")
        if wanted and wanted + held > getattr(settings, limit):
            raise too_many(f"Too many MCP servers are in use (--{limit.replace('_', '-')}).", "server_busy")


class ListingFailed(Exception):
    """The message is fit to show."""


class Connection:
    """The SDK's client must be opened and closed by one task, and a request spans several. So it has its own."""

    def __init__(self, target: Command | Endpoint, settings: Settings) -> None:
        self._settings, self._secrets, self._last = settings, secrets_of(target), LastAnswer()
        self._scope, self._settled = anyio.CancelScope(), asyncio.Event()
        self._client: Client | Exception = ConnectionError()
        self._unmasked: dict[str, McpTool] = {}  # Those whose schemas the model is not shown as they are.
        holder = asyncio.create_task(self._hold(target))
        _holders[holder] = target
        holder.add_done_callback(_holders.pop)

    def close(self) -> None:
        """Nothing waits for the server's goodbye."""
        self._scope.cancel()

    async def list_tools(self) -> list[McpTool]:
        tools: list[mcp_types.Tool] = []
        try:
            async with asyncio.timeout(self._settings.mcp_call_seconds):
                client, cursor = await self._connected(), None
                while len(tools) <= self._settings.max_tools:
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor) and len(tools) <= self._settings.max_tools:
                        return [self._tool(tool) for tool in tools]
        except Exception as error:
            raise ListingFailed(self._fit_to_show(self._failure(error)).text) from None
        raise ListingFailed(f"it has more than {self._settings.max_tools} (--max-tools)")

    async def call(self, name: str, arguments: str) -> Result:
        """Every failure is a result too."""
        if (tool := self._unmasked.get(name)) and not tool.accepts(arguments):
            return Result("the call needs a value that is hidden as a credential", "protocol", mcp_types.INVALID_PARAMS)
        self._last.status, self._last.too_large = 0, False
        try:
            async with asyncio.timeout(self._settings.mcp_call_seconds):
                outcome = await (await self._connected()).call_tool(name, json.loads(arguments))
            result = Result(text_of(outcome), "tool" if outcome.is_error else None)
        except Exception as error:
            result = self._failure(error)
        return self._fit_to_show(result)

    async def _connected(self) -> Client:
        await self._settled.wait()
        if isinstance(self._client, Exception):
            raise self._client
        return self._client

    async def _hold(self, target: Command | Endpoint) -> None:
        # Our own timeouts come first. The transport's only bounds the goodbye.
        transport = transport_to(target, self._last, self._settings.mcp_call_seconds + 1)
        try:
            with self._scope:
                async with Client(transport, cache=None, validate_tool_results=False) as self._client:
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._client = error
        finally:
            self._settled.set()

    def _failure(self, error: BaseException) -> Result:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        status = self._last.status
        match error:
            case TimeoutError():
                text = f"the MCP server gave no answer in {self._settings.mcp_call_seconds:g} seconds"
                return Result(text, "protocol", mcp_types.REQUEST_TIMEOUT)
            case _ if 300 <= status < 400:
                return Result("the MCP server redirected elsewhere, which is not followed", "http", status)
            case _ if self._last.too_large:
                text = f"the MCP server's answer is larger than {MAX_ANSWER_BYTES} bytes"
            # The SDK gives these codes to an HTTP error whose body is not JSON-RPC.
            case MCPError(code=mcp_types.INTERNAL_ERROR | mcp_types.METHOD_NOT_FOUND) if status >= 400:
                return Result(f"the MCP server answered with HTTP status {status}", "http", status)
            case MCPError():
                return Result(error.message, "protocol", error.code)
            case _:  # Its text could quote a URL or the operator's command.
                text = f"the connection to the MCP server failed: {type(error).__name__}"
        return Result(text, "protocol", mcp_types.INTERNAL_ERROR)

    def _fit_to_show(self, result: Result) -> Result:
        return replace(result, text=shortened(masked(result.text, self._secrets), self._settings.mcp_max_result_chars))

    def _tool(self, tool: mcp_types.Tool) -> McpTool:
        hints = tool.annotations.model_dump(by_alias=True, exclude_none=True) if tool.annotations else {}
        shown = McpTool(tool.name, *masked([tool.description or "", tool.input_schema, hints], self._secrets))
        if shown.schema != tool.input_schema:
            self._unmasked[tool.name] = replace(shown, schema=masked(tool.input_schema, secrets=[]))
        return shown
