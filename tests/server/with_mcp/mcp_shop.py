"""An MCP server for tests, on the official SDK: on loopback through `shop_on_loopback`, or over stdio as a script."""

import json
import os
import socket
import threading
import time
from contextlib import contextmanager

import anyio
import mcp_types as types
import uvicorn
from mcp import MCPError, stdio_server
from mcp.server import Server
from starlette.datastructures import Headers
from starlette.responses import RedirectResponse, Response

ITEM = {"type": "object", "properties": {"item": {"enum": ["tea", "jam"]}}, "required": ["item"]}
ANYTHING = {"type": "object"}
TOOLS = [
    types.Tool(
        name="get_price",
        description="The price of an item.",
        input_schema=ITEM,
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
    types.Tool(name="order", description="Order an item.", input_schema=ITEM),
    types.Tool(name="act", description="Behave as the arguments say.", input_schema=ANYTHING),
]


def text(words):
    return types.TextContent(type="text", text=words)


class Shop:
    def __init__(self):
        self.server = Server("shop", on_list_tools=self.list_tools, on_call_tool=self.call_tool)
        self.apps = {}
        self.reset()

    def reset(self):
        self.tools, self.calls, self.requests, self.running = TOOLS, [], [], 0
        self.style = "modern"
        self.saying = ""
        """What `act` says unless it is given words, which would put them in the prompt."""

        self.intercept = lambda path, body: None
        """Gives a response to send in place of the MCP server's."""

    async def list_tools(self, context, params):
        start = int(params.cursor) if params and params.cursor else 0
        more = str(start + 2) if start + 2 < len(self.tools) else None
        return types.ListToolsResult(tools=self.tools[start : start + 2], next_cursor=more)

    async def call_tool(self, context, params):
        self.calls.append((params.name, params.arguments))
        if params.name == "act":
            return await self.act(**params.arguments)
        words = "{item} costs 47 euros" if params.name == "get_price" else "{item} is on its way"
        return types.CallToolResult(content=[text(words.format(**params.arguments))])

    async def act(self, say="", times=1, fail=None, sleep=0, result=None, variable=None, crash=False):
        self.running += 1
        try:
            await anyio.sleep(sleep)
        finally:
            self.running -= 1
        say = say or self.saying
        if crash:
            os._exit(1)
        if fail == "protocol":
            raise MCPError(types.INVALID_PARAMS, say)
        if result:
            return types.CallToolResult.model_validate(result)
        if variable:
            say = f"{os.getpid()} {os.environ.get(variable)}"
        return types.CallToolResult(content=[text(say * times)], is_error=fail == "tool")

    async def __call__(self, scope, receive, send):
        """Answers at every path."""
        headers, body = Headers(scope=scope), b""
        while (message := await receive())["type"] == "http.request":
            body += message["body"]
            if not message["more_body"]:
                break
        self.requests.append((scope["method"], scope["path"], headers))
        unread = [{"type": "http.request", "body": body}]

        async def receive_again():
            return unread.pop() if unread else await receive()

        if self.style == "handshake" and b"server/discover" in body:  # as a server from before 2026 does
            app = Response(status_code=400)
        else:
            app = self.intercept(scope["path"], json.loads(body or "{}")) or self.apps[self.style]
        await app(scope | {"path": "/mcp"}, receive_again, send)

    async def serve(self, web_server, listener):
        modern = Server("shop", on_list_tools=self.list_tools, on_call_tool=self.call_tool)
        self.apps = {"handshake": self.server.streamable_http_app(), "modern": modern.streamable_http_app()}
        async with self.server.session_manager.run(), modern.session_manager.run():
            await web_server.serve([listener])


def redirect(url):
    return RedirectResponse(url, status_code=307)


@contextmanager
def shop_on_loopback():
    shop = Shop()
    config = uvicorn.Config(shop, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1)
    web_server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shop.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        shop.url = f"{shop.origin}/shop"
        thread = threading.Thread(target=anyio.run, args=(shop.serve, web_server, listener), daemon=True)
        thread.start()
        while thread.is_alive() and not web_server.started:
            time.sleep(0.01)
        try:
            yield shop
        finally:
            web_server.should_exit = True
            thread.join(30)


async def serve_stdio():
    server = Shop().server
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(serve_stdio)
