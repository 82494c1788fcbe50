"""The tools of a Responses request, and its choice among them. Each can `echo` itself as the reply must show it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from strictcall.server.body import Fields, Items
from strictcall.server.jsontext import Json
from strictcall.server.openai.custom_tools import Grammar
from strictcall.server.openai.responses.mcp_tool import Mcp


class Function(Fields):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool = True

    def echo(self) -> Json:
        return {"type": "function", **vars(self)}


class GrammarFormat(Grammar):
    type: Literal["grammar"]


class Custom(Fields):
    name: str
    description: str = ""
    format: Annotated[GrammarFormat | None, BeforeValidator(lambda it: None if it == {"type": "text"} else it)] = None

    def echo(self) -> Json:
        return {"type": "custom", **vars(self), "format": vars(self.format) if self.format else {"type": "text"}}


class Hosted(Fields):
    """One of OpenAI's own tools, such as web search. Agents send them unasked, so they are left out, not refused."""

    type: str
    name: Any = None

    @model_validator(mode="after")
    def _is_not_a_misspelt_function(self) -> Self:
        if self.name is not None:
            raise ValueError("the type of a tool with a name should be 'function', 'custom' or 'namespace'")
        return self


def one_of(**shapes: type[Fields]) -> PlainValidator:
    """Picks by `type`. Pydantic's own tagged union would put the tag in the place that an error names."""

    def read(data: Any) -> Fields:
        kind = data.get("type") if isinstance(data, dict) else None
        if not isinstance(kind, str) or kind not in ("function", "custom", "namespace", "mcp"):
            return Hosted.model_validate(data)
        if kind not in shapes:
            raise ValueError(f"a tool of type {kind!r} cannot stand here")
        return shapes[kind].model_validate(data)

    return PlainValidator(read)


class Namespace(Fields):
    name: str = Field(min_length=1, max_length=256)  # it is copied into the name of each of its tools
    description: str = ""
    tools: Items[Annotated[Function | Custom | Hosted, one_of(function=Function, custom=Custom)]]

    def echo(self) -> Json:
        return {"type": "namespace", **vars(self), "tools": echo_tools(self.tools)}


AnyTool = Function | Custom | Namespace | Mcp | Hosted
Tools = Items[Annotated[AnyTool, one_of(function=Function, custom=Custom, namespace=Namespace, mcp=Mcp)]]
# An item is stored and read again later, and an MCP server's credentials must not be.
ToolsInItems = Items[Annotated[AnyTool, one_of(function=Function, custom=Custom, namespace=Namespace)]]


def echo_tools(tools: list[Any]) -> list[Json]:
    return [tool.echo() for tool in tools if not isinstance(tool, Hosted)]


class ToolName(Fields):
    type: str
    name: str | None = None
    namespace: str | None = None
    server_label: str | None = None

    @property
    def is_hosted(self) -> bool:
        return self.type not in ("function", "custom", "namespace", "mcp")

    @model_validator(mode="after")
    def _names_a_tool(self) -> Self:
        needed = "server_label" if self.type == "mcp" else "name"
        if not self.is_hosted and getattr(self, needed) is None:
            raise ValueError(f"the type {self.type!r} needs a field {needed!r}")
        return self


class ToolChoice(ToolName):
    mode: Literal["auto", "required"] | None = None
    tools: Items[ToolName] | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.type == "allowed_tools" and (self.mode is None or self.tools is None):
            raise ValueError("the type 'allowed_tools' needs the fields 'mode' and 'tools'")
        if self.type not in ("auto", "required", "none", "allowed_tools", "function", "custom", "mcp"):
            raise ValueError(f"this server has no hosted tools, so it cannot force {self.type[:40]!r}")
        return self

    def echo(self) -> Json | str:
        return self.type if self.type in ("auto", "required", "none") else self.model_dump(exclude_none=True)
