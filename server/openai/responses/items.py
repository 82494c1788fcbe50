"""The items of a request's `input`. Each has a `resource`: the form in which it is stored, listed, and read again."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from strictcall.server.body import Fields, Items
from strictcall.server.jsontext import Json
from strictcall.server.openai.fields import Part, Texts, joined
from strictcall.server.openai.responses.tools import ToolsInItems, echo_tools


class Item(Fields):
    type: str = "message"
    id: str | None = None

    def resource(self) -> Json:
        return self.model_dump(exclude_none=True)


class Written(Item):
    """It may have been cut short, and must then not be listed as whole."""

    status: Any = None

    def resource(self) -> Json:
        status = "incomplete" if self.status in ("incomplete", "in_progress") else "completed"
        return super().resource() | {"status": status}


class Reference(Item):
    id: str


class Message(Written):
    role: Literal["system", "developer", "user", "assistant"]
    content: Texts

    def resource(self) -> Json:
        if self.role == "assistant":
            parts = [output_text(part.text) for part in self.content]
        else:
            parts = [{"type": "input_text", "text": part.text} for part in self.content]
        return super().resource() | {"type": "message", "content": parts}


def output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


class Reasoning(Item):
    summary: Items[Part] = Field(default_factory=list)
    content: Items[Part] = Field(default_factory=list)
    encrypted_content: str = ""

    def resource(self) -> Json:
        summary = [{"type": "summary_text", "text": part.text} for part in self.summary]
        content = [{"type": "reasoning_text", "text": part.text} for part in self.content]
        return super().resource() | {"summary": summary, "content": content}


class Call(Written):
    call_id: str
    name: str
    namespace: str | None = None


class FunctionCall(Call):
    arguments: str


class CustomCall(Call):
    input: str


class CallOutput(Written):
    call_id: str = ""
    output: Texts

    def resource(self) -> Json:
        return super().resource() | {"output": joined(self.output)}


class AddedTools(Item):
    tools: ToolsInItems

    def resource(self) -> Json:
        return {"type": "additional_tools", "id": self.id, "role": "developer", "tools": echo_tools(self.tools)}


class ApprovalRequest(Item):
    id: str
    server_label: str
    name: str
    arguments: str


class ApprovalResponse(Item):
    approval_request_id: str
    approve: bool
    reason: str | None = None


class McpCall(Item):
    server_label: str
    name: str
    arguments: str
    output: str | None = None
    error: Any = None
    approval_request_id: str | None = None


class Unshown(Item):
    """A listing, as tools are listed anew for each request, or the trace of a tool that OpenAI's service once ran."""

    model_config = ConfigDict(extra="allow")


HOSTED_TOOLS = ("web_search", "file_search", "tool_search", "code_interpreter", "image_generation")
SHAPES: dict[str, type[Item]] = {
    "message": Message,
    "item_reference": Reference,
    "reasoning": Reasoning,
    "function_call": FunctionCall,
    "function_call_output": CallOutput,
    "custom_tool_call": CustomCall,
    "custom_tool_call_output": CallOutput,
    "additional_tools": AddedTools,
    "tool_search_output": AddedTools,
    "mcp_call": McpCall,
    "mcp_approval_request": ApprovalRequest,
    "mcp_approval_response": ApprovalResponse,
    "mcp_list_tools": Unshown,
    **{f"{tool}_call": Unshown for tool in HOSTED_TOOLS},
}


def read_item(data: Any) -> Item:
    if not isinstance(data, dict):
        raise ValueError("Input should be an object")
    kind = data.get("type") or ("item_reference" if "id" in data and "role" not in data else "message")
    if not isinstance(kind, str) or kind not in SHAPES:
        raise ValueError(f"this server cannot read items of type {str(kind)[:40]!r}")
    return SHAPES[kind].model_validate(data)
