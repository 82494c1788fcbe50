"""MCP servers hang: before they connect, while they list their tools, and in a call."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from strictcall.benchmarks.soak.drills import hanging
from strictcall.benchmarks.soak.drills.asking import expect_a_call, expect_error, shown
from strictcall.benchmarks.soak.process import Server, comes_true, expect, serving

METHODS = {"start": "initialize", "listing": "tools/list", "call": "tools/call"}


def mcp_servers_hang(model: Path, scratch: Path) -> str:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = {name: {"command": sys.executable, "args": [hanging.__file__, at]} for name, at in METHODS.items()}
        servers["silent"] = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"}
        (config := scratch / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        flags = ("--mcp-config", config, "--mcp-call-seconds", 3, "--mcp-max-steps", 1)
        with serving(model, *flags) as server, ThreadPoolExecutor(len(servers)) as threads:
            expect_a_call(server, "at first")
            files = server.process.num_fds()
            replies = {name: threads.submit(_use, server, name) for name in servers}
            expect_a_call(server, "while MCP servers hang")
            _expect_failed_call(replies.pop("call").result())
            for reply in replies.values():
                expect_error(reply.result(), 424, "mcp_listing_failed")
            expect(comes_true(lambda: not server.process.children(), 30), "a hanging MCP server was left running")
            expect(comes_true(lambda: server.process.num_fds() <= files, 30), "a pipe or a socket was left open")
    return "a 424 or a failed call, and no process is left"


def _use(server: Server, name: str) -> httpx2.Response:
    tool = {"type": "mcp", "server_label": name, "require_approval": "never"}
    fields = {"tool_choice": "required", "parallel_tool_calls": False, "max_output_tokens": 100}
    body = {"input": "Hello", "tools": [tool], **fields}
    return server.http.post("/v1/responses", json=body, headers={"connection": "close"})


def _expect_failed_call(reply: httpx2.Response) -> None:
    errors = [item["error"] for item in reply.json().get("output", ()) if item["type"] == "mcp_call"]
    expect("gave no answer" in str(errors), f"in place of a failed call came {shown(reply)}")
