"""The body of a Messages request: the union of what the API's two versions take."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from strictcall.server.anthropic.blocks import AnyMessage, TextBlocks
from strictcall.server.anthropic.errors import NO_THREADS
from strictcall.server.body import Fields, Items
from strictcall.server.errors import ApiError
from strictcall.server.translation import Temperature, TopP


class Named(Fields):
    name: str


class McpToolConfig(Fields):
    enabled: bool | None = None
    allowed_tools: Items[str] | None = None


class McpServer(Fields):
    name: str
    url: str | None = None
    authorization_token: str = Field("", repr=False)
    tool_configuration: McpToolConfig = McpToolConfig()
    """How the first beta chose tools. Later ones have a toolset."""


class Tool(Fields):
    """The client's own tool, the choice of tools from an MCP server, or one of Anthropic's, which has no schema."""

    type: str = "custom"
    name: str = ""
    description: str = ""
    input_schema: dict[str, Any] | None = None
    strict: bool = False
    eager_input_streaming: bool | None = None

    mcp_server_name: str = ""
    default_config: McpToolConfig = McpToolConfig()
    configs: dict[str, McpToolConfig] = Field(default_factory=dict, fail_fast=True)
    tools: Items[Named] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.type == "function":
            raise ValueError("that is OpenAI's shape. Here a tool is {'name': ..., 'input_schema': ...}")
        if (self.type == "custom") != (self.input_schema is not None):
            raise ValueError("a tool of your own needs an 'input_schema', and no 'type' but 'custom'")
        return self


class ToolChoice(Fields):
    type: Literal["auto", "any", "none", "tool"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.type == "tool") != bool(self.name):
            raise ValueError("the type 'tool', and no other, needs a 'name'")
        return self


class Thinking(Fields):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"] | None = None
    budget_tokens: NonNegativeInt | None = None
    display: str = ""


class OutputFormat(Fields):
    type: Literal["json_schema"]
    definition: Any = Field(alias="schema")


class OutputConfig(Fields):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: OutputFormat | None = None


class Prompt(Fields):
    """All that `count_tokens` takes."""

    messages: Items[AnyMessage]
    system: TextBlocks = Field(default_factory=list)
    tools: Items[Tool] = Field(default_factory=list)
    tool_choice: ToolChoice = ToolChoice(type="auto")
    mcp_servers: Items[McpServer] = Field(default_factory=list)
    thinking: Thinking = Thinking()
    output_config: OutputConfig = OutputConfig()
    output_format: OutputFormat | None = None
    """Where the format stood while it was in beta."""

    thread: Any = None

    @field_validator("thread")
    @classmethod
    def _is_not_kept(cls, _: Any) -> None:
        raise ApiError("This server keeps no threads. Send all messages, and no 'thread'.", "thread", code=NO_THREADS)


class MessagesRequest(Prompt):
    max_tokens: NonNegativeInt
    temperature: Temperature = 1.0
    top_p: TopP = 1.0
    top_k: NonNegativeInt = 0
    stop_sequences: Items[str] = Field(default_factory=list)
    stream: bool = False
