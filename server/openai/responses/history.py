"""A list of items as the messages of a conversation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from strictcall.models.conversation import Call, Message
from strictcall.server.errors import ApiError
from strictcall.server.mcp.request import DECLINED, McpCall, result_for_model
from strictcall.server.openai.custom_tools import custom_call
from strictcall.server.openai.fields import joined
from strictcall.server.openai.responses import items as api
from strictcall.server.openai.responses.catalogue import qualified
from strictcall.server.translation import as_text, from_signature


@dataclass
class AssistantTurn:
    """The model wrote these items as one message, and must see them as one for its prefix to be reused."""

    content: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    """Of MCP calls, which have theirs in the same item."""

    def add_mcp_call(self, call: McpCall, id: str, result: str) -> None:
        self.calls.append(call.in_history(id))
        self.results.append(Message("tool", result, call_id=id))

    def flush(self) -> Iterator[Message]:
        if self.content or self.reasoning or self.calls:
            content, reasoning = ("\n\n".join(filter(None, texts)) for texts in (self.content, self.reasoning))
            yield Message("assistant", content, reasoning, tuple(self.calls))
            yield from self.results
            self.content, self.reasoning, self.calls, self.results = [], [], [], []


def to_messages(items: Sequence[api.Item]) -> Iterator[Message]:
    turn = AssistantTurn()
    requests = {item.id: item for item in items if isinstance(item, api.ApprovalRequest)}
    for item in items:
        if turn.results and isinstance(item, api.Message | api.Reasoning | api.Call | api.McpCall):
            yield from turn.flush()
        match item:
            case api.Message(role="assistant"):
                turn.content.append(joined(item.content))
            case api.Message(role=role):
                yield from turn.flush()
                yield Message("user" if role == "user" else "system", joined(item.content))
            case api.CallOutput():
                yield from turn.flush()
                yield Message("tool", joined(item.output), call_id=item.call_id)
            case api.FunctionCall():
                turn.calls.append(Call(qualified(item.namespace, item.name), item.arguments, item.call_id))
            case api.CustomCall():
                turn.calls.append(custom_call(qualified(item.namespace, item.name), item.input, item.call_id))
            case api.Reasoning() if text := joined(item.content or item.summary) or from_signature(
                item.encrypted_content
            ):
                turn.reasoning.append(text)
            case api.McpCall():
                text = (item.output or "") if item.error is None else error_text(item.error)
                turn.add_mcp_call(mcp_call(item), item.id or "", result_for_model(text, item.error is not None))
            case api.ApprovalResponse(approve=False, approval_request_id=id):
                text = f"{DECLINED} Their reason: {item.reason}" if item.reason else DECLINED
                turn.add_mcp_call(mcp_call(requests[id]), id, text)
    yield from turn.flush()


def mcp_call(item: api.McpCall | api.ApprovalRequest, approval_id: str | None = None) -> McpCall:
    return McpCall(item.server_label, item.name, item.arguments, approval_id)


def error_text(error: Any) -> str:
    cause = error.get("message", error.get("content")) if isinstance(error, dict) else error
    return cause if isinstance(cause, str) else as_text(cause)


def approved_calls(items: Sequence[api.Item]) -> tuple[McpCall, ...]:
    """Those that are yet to run. Refuses requests and answers that do not pair up."""
    requests = {item.id: item for item in items if isinstance(item, api.ApprovalRequest)}
    have_run = {item.approval_request_id or "" for item in items if isinstance(item, api.McpCall)}
    answers: dict[str, bool] = {}
    unspent: set[str] = set()
    for item in items:
        if isinstance(item, api.ApprovalResponse):
            if (id := item.approval_request_id) not in requests:
                raise ApiError(f"No MCP approval request has the id {id[:80]!r}.", "input", code="invalid_value")
            if id in answers:
                raise ApiError(f"MCP approval request {id[:80]!r} is answered twice.", "input", code="invalid_value")
            answers[id] = item.approve
            unspent.add(id)
        elif isinstance(item, api.Message) and item.role == "assistant":
            unspent.clear()  # approved calls run before the model speaks, even if the client has since dropped them
    if waiting := requests.keys() - answers.keys() - have_run:
        message = f"MCP approval request {min(waiting)[:80]!r} needs an 'mcp_approval_response'."
        raise ApiError(message, "input", code="invalid_value")
    unspent -= have_run
    return tuple(mcp_call(item, id) for id, item in requests.items() if id in unspent and answers[id])
