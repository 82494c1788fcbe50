"""The events of a loop: those of `strictcall.models.events`, and a few more.

Listing+ Ran* (Reasoning* Content* Ran*)* ApprovalNeeded* ClientCall* Finish, where Ran is (Running Result), and
ClientCall is the usual events of a call to one of the client's own tools. A call to an MCP tool shows only once its
turn has ended well, so it is always whole and valid.
"""

from dataclasses import dataclass
from typing import Literal

from strictcall.models.events import Event, Finish
from strictcall.server.mcp.request import McpCall, McpTool


@dataclass(frozen=True)
class Listing:
    """The tools of one server that the model is offered."""

    server: str
    tools: tuple[McpTool, ...]


@dataclass(frozen=True)
class Running:
    call: McpCall


@dataclass(frozen=True)
class Result:
    """How the call that was last `Running` ended. `text` is its output, or else why it failed."""

    text: str
    failure: Literal["tool", "protocol", "http"] | None = None
    code: int = 0
    """The JSON-RPC code of a "protocol" failure, or the status of an "http" one."""


@dataclass(frozen=True)
class ApprovalNeeded:
    call: McpCall


@dataclass(frozen=True)
class Paused(Finish):
    """The loop reached the operator's limit on steps or time. Its reason is "length", and it can be continued."""


LoopEvent = Event | Listing | Running | Result | ApprovalNeeded
