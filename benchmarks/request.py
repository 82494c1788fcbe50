"""A request, in the shape of Chat Completions. The other APIs' clients translate from it."""

from typing import Annotated, Any, Literal, Self

import jsonschema_rs
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, field_validator, model_validator

from strictcall.server.errors import ApiError
from strictcall.server.jsontext import parse_json

Json = dict[str, Any]


def validator_of(schema: Json) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)


def checked(schema: Json) -> Json:
    try:
        validator_of(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"not a usable JSON Schema: {getattr(error, 'message', error)}") from None
    return schema


Schema = Annotated[Json, AfterValidator(checked)]


class Function(BaseModel):
    name: str
    description: str = ""
    parameters: Schema = {"type": "object", "properties": {}}
    strict: bool | None = None


class Tool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class Format(BaseModel, serialize_by_alias=True):
    name: str = "reply"
    definition: Schema = Field(alias="schema")
    strict: bool | None = None


class ResponseFormat(BaseModel):
    type: Literal["json_schema"] = "json_schema"
    json_schema: Format


class Call(BaseModel):
    name: str
    arguments: str

    def values(self) -> Json | None:
        """None unless the arguments are a JSON object. APIs stream nothing at all for a call without arguments."""
        try:
            values = parse_json((self.arguments or "{}").encode(errors="surrogatepass"))
        except ApiError:
            return None
        return values if isinstance(values, dict) else None


class PastCall(BaseModel):
    id: str
    type: Literal["function"] = "function"
    function: Call


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[PastCall] | None = None
    tool_call_id: str | None = None

    @field_validator("content", mode="before")
    @classmethod
    def join_parts(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return content or ""
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
            raise ValueError("only text parts are supported")
        return "\n".join(part["text"] for part in content)

    @property
    def instructs(self) -> bool:
        return self.role in ("system", "developer")


class Request(BaseModel):
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] | None = None
    tool_choice: Literal["auto", "required", "none"] | Tool | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    max_tokens: int | None = Field(None, gt=0, validation_alias=AliasChoices("max_tokens", "max_completion_tokens"))
    temperature: float = 0

    @model_validator(mode="after")
    def check_names(self) -> Self:
        if self.named_tool and self.named_tool not in {function.name for function in self.functions}:
            raise ValueError(f"tool_choice names {self.named_tool!r}, which is not among the tools")
        for message in self.messages:
            if message.role == "tool" and message.tool_call_id not in self.past_calls:
                raise ValueError(f"a tool's result answers no call: its tool_call_id is {message.tool_call_id!r}")
        if any(call.values() is None for call in self.past_calls.values()):
            raise ValueError("the arguments of an earlier call are not a JSON object")
        return self

    @property
    def functions(self) -> list[Function]:
        return [tool.function for tool in self.tools or []]

    @property
    def format(self) -> Format | None:
        return self.response_format.json_schema if self.response_format else None

    @property
    def named_tool(self) -> str | None:
        return self.tool_choice.function.name if isinstance(self.tool_choice, Tool) else None

    @property
    def instructions(self) -> str:
        return "\n\n".join(message.content for message in self.messages if message.instructs)

    @property
    def past_calls(self) -> dict[str | None, Call]:
        return {call.id: call.function for message in self.messages for call in message.tool_calls or []}


def ask(question: str, functions: list[Function], **fields: Any) -> Request:
    tools = [Tool(function=function) for function in functions] or None
    messages = [Message(role="user", content=question)]
    return Request(messages=messages, tools=tools, tool_choice="auto" if tools else None, **fields)
