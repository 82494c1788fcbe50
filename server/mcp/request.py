"""What a request asks of MCP servers, in no vendor's terms, and how their calls stand in a history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from strictcall.models.checks import satisfies
from strictcall.models.conversation import Call, Message

EVERY_TOOL = "*"


@dataclass(frozen=True)
class McpTool:
    """A tool as its server lists it."""

    name: str
    description: str
    schema: Any
    annotations: Mapping[str, Any] = field(default_factory=dict)

    @property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True

    def accepts(self, arguments: str) -> bool:
        return satisfies(self.schema, arguments)


@dataclass(frozen=True)
class McpServer:
    label: str
    url: str | None = field(default=None, repr=False)
    """None means the operator's server that is named as the label is."""

    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    offers: Callable[[McpTool], bool] = lambda _: True
    needs_approval: Callable[[McpTool], bool] = lambda _: False
    param: str | None = None
    """Its place in the request, for errors."""


@dataclass(frozen=True)
class McpCall:
    server: str
    name: str
    arguments: str
    approval_id: str | None = None
    """The client's name for the approval that let it run, if it needed one."""

    id: str = ""
    """Its id as the model's call, if it was written in this request."""

    def in_history(self, call_id: str = "") -> Call:
        return Call(name_for_model(self.server, self.name), self.arguments, call_id)

    def on_record(self) -> Call:
        return self.in_history(self.approval_id or self.id)


@dataclass(frozen=True)
class McpRequest:
    servers: tuple[McpServer, ...]
    approved: tuple[McpCall, ...] = ()
    """Calls that the client has approved and that have not run. They run first, and are not yet in the history."""

    max_calls: int | None = None


def name_for_model(server: str, name: str = EVERY_TOOL) -> str:
    """A tool's name in a conversation. In a tool choice, the default stands for all the tools of the server."""
    return f"{server}__{name}"


def with_result(messages: Sequence[Message], call: Call, result: str) -> tuple[Message, ...]:
    """The history once a call has run. The call joins the last message, if that is the assistant's.

    So each call is a turn of its own, even if the model wrote several at once. A reply does not say which it did, and
    a history that is sent back must give the same prompt.
    """
    *earlier, last = messages if messages and messages[-1].role == "assistant" else (*messages, Message("assistant"))
    return (*earlier, replace(last, calls=(*last.calls, call)), Message("tool", result, call_id=call.id))


def result_for_model(text: str, failed: bool) -> str:
    return f"Error: {text}" if failed else text


DECLINED = result_for_model("the user declined this call, so it did not run.", failed=True)
