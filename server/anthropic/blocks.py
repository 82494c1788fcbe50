"""The content blocks of a request, and the messages that they make."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from strictcall.models.conversation import Call, Message
from strictcall.server.body import Fields, Items
from strictcall.server.mcp.request import name_for_model, result_for_model
from strictcall.server.translation import as_parts, as_text, from_signature


def of_types(shapes: dict[str, type[Fields]]) -> PlainValidator:
    """Unlike a union, it gives an error one cause and one place."""

    def read(block: Any) -> Fields:
        kind = block.get("type") if isinstance(block, dict) else None
        if not isinstance(kind, str) or kind not in shapes:
            raise ValueError(f"the types that this server reads here are {', '.join(shapes)}, not {kind!r:.40}")
        return shapes[kind].model_validate(block)

    return PlainValidator(read)


class Text(Fields):
    text: str


TextBlocks = Annotated[Items[Annotated[Text, of_types({"text": Text})]], BeforeValidator(as_parts)]


class Source(Fields):
    type: Literal["text", "content"]
    data: str = ""
    content: TextBlocks = Field(default_factory=list)


class Document(Fields):
    source: Source
    title: str = ""
    context: str = ""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.title, self.context, self.source.data, text_of(self.source.content))))


class SearchResult(Fields):
    title: str
    source: str
    content: TextBlocks

    @property
    def text(self) -> str:
        return f"{self.title}\n{self.source}\n{text_of(self.content)}"


class ToolReference(Fields):
    text: str = Field(alias="tool_name")


Readable = Text | Document | SearchResult | ToolReference
READABLE: dict[str, type[Fields]] = {
    "text": Text,
    "document": Document,
    "search_result": SearchResult,
    "tool_reference": ToolReference,
}


class Thinking(Fields):
    thinking: str = ""
    signature: str = ""


class ToolUse(Fields):
    id: str = ""
    name: str
    server_name: str = ""
    input: Any = Field(default_factory=dict)


class ToolResult(Fields):
    tool_use_id: str
    content: Annotated[Items[Annotated[Readable, of_types(READABLE)]], BeforeValidator(as_parts)] = Field(
        default_factory=list
    )
    is_error: bool = False
    status: str = ""


Role = Literal["user", "assistant", "system"]
ASSISTANTS: dict[str, type[Fields]] = {
    "text": Text,
    "thinking": Thinking,
    "tool_use": ToolUse,
    "mcp_tool_use": ToolUse,
    "mcp_tool_result": ToolResult,
    "redacted_thinking": Fields,  # only Anthropic can read it
    "mcp_tool_listing": Fields,  # tools are listed anew for each request
}


class UserMessage(Fields):
    role: Role
    content: Annotated[
        Items[Annotated[Fields, of_types(READABLE | {"tool_result": ToolResult})]], BeforeValidator(as_parts)
    ]


class AssistantMessage(Fields):
    role: Role
    content: Annotated[Items[Annotated[Fields, of_types(ASSISTANTS)]], BeforeValidator(as_parts)]


def read_message(message: Any) -> UserMessage | AssistantMessage:
    is_assistants = isinstance(message, dict) and message.get("role") == "assistant"
    return (AssistantMessage if is_assistants else UserMessage).model_validate(message)


AnyMessage = Annotated[UserMessage | AssistantMessage, PlainValidator(read_message)]


def to_pieces(messages: list[AnyMessage]) -> Iterator[Message]:
    """A message for each block."""
    for message in messages:
        for block in message.content:
            match block:
                case Text(text="") if message.role == "assistant":  # at the end, it is no prefill
                    pass
                case Text() | Document() | SearchResult() | ToolReference():
                    yield Message(message.role, block.text)
                case ToolUse(name=name, server_name=server):
                    call = Call(name_for_model(server, name) if server else name, as_text(block.input), block.id)
                    yield Message("assistant", calls=(call,))
                case ToolResult():
                    text = result_for_model(text_of(block.content), block.is_error or block.status == "failed")
                    yield Message("tool", text, call_id=block.tool_use_id)
                case Thinking():
                    yield Message("assistant", reasoning=block.thinking or from_signature(block.signature))


def text_of(blocks: Sequence[Readable]) -> str:
    return "\n".join([block.text for block in blocks])
