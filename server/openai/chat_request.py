"""The body of a Chat Completions request.

A field with a short and a long spelling is rewritten to the long one, not typed as a union: an error then has one
cause and one place.
"""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, PositiveInt, field_validator, model_validator

from strictcall.server.body import Fields
from strictcall.server.errors import ApiError

UNENFORCED = {
    **dict.fromkeys(["functions", "function_call"], "Use 'tools' and 'tool_choice'."),
    # How other servers take constraints. To ignore one would return a reply that only seems to obey it.
    **dict.fromkeys(
        ["guided_*", "structured_outputs", "structural_tag", "json_schema", "grammar", "regex", "ebnf"],
        "Use 'response_format' or 'tools'.",
    ),
    **dict.fromkeys(["allowed_token_ids", "bad_words"], "Use 'logit_bias'."),
    **dict.fromkeys(["audio", "web_search_options"], "This server only writes text and calls your tools."),
}


class Part(Fields):
    type: str
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))

    @field_validator("type")
    @classmethod
    def _is_text(cls, kind: str) -> str:
        if kind not in ("text", "refusal"):
            raise ValueError(f"this server reads only 'text' parts, not {kind[:40]!r}")
        return kind


class CalledFunction(Fields):
    name: str
    arguments: str = ""

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_text(cls, arguments: Any) -> Any:
        """Clients written for Ollama send an object."""
        return json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else arguments


class ToolCall(Fields):
    id: str = ""
    type: Literal["function"] = "function"
    function: CalledFunction


class Message(Fields):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[Part] = Field(default_factory=list, fail_fast=True)
    refusal: str = ""
    reasoning: str = Field("", validation_alias=AliasChoices("reasoning_content", "reasoning"))
    tool_calls: list[ToolCall] = Field(default_factory=list, fail_fast=True)
    tool_call_id: str = ""
    function_call: Any = None
    audio: Any = None

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        if not isinstance(content, str | list):
            raise ValueError("Input should be a string or an array of parts")
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @field_validator("function_call", "audio")
    @classmethod
    def _cannot_be_shown(cls, _: Any) -> None:
        raise ValueError("a history can hold only text and 'tool_calls'")

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if self.role != "assistant" and self.tool_calls:
            raise ValueError("only an assistant's message can have 'tool_calls'")
        if self.role not in ("assistant", "tool") and "content" not in self.model_fields_set:
            raise ValueError(f"a {self.role} message needs 'content'")
        return self


class Function(Fields):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None
    strict: bool = False


class Tool(Fields):
    """A tool's definition, or in `tool_choice` its name alone."""

    type: Literal["function"] = "function"
    function: Function


class AllowedTools(Fields):
    mode: Literal["auto", "required"]
    tools: list[Tool] = Field(fail_fast=True)


class ToolChoice(Fields):
    type: Literal["auto", "required", "none", "function", "allowed_tools"]
    function: Function | None = None
    allowed_tools: AllowedTools | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_object(cls, choice: Any) -> Any:
        if isinstance(choice, str) and choice not in ("auto", "required", "none"):
            raise ValueError("Input should be 'auto', 'required', 'none' or an object")
        return {"type": choice} if isinstance(choice, str) else choice

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.type == "function", self.type == "allowed_tools") != (bool(self.function), bool(self.allowed_tools)):
            raise ValueError("the types 'function' and 'allowed_tools', and no others, need a field of that name")
        return self


class JsonSchema(Fields):
    name: str = ""
    description: str = ""
    definition: Any = Field(alias="schema")


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None
    misplaced: Any = Field(default=None, alias="schema")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.type == "json_schema") != bool(self.json_schema) or self.misplaced is not None:
            raise ValueError("a schema is given as {'type': 'json_schema', 'json_schema': {'schema': ...}}")
        return self


class StreamOptions(Fields):
    include_usage: bool = False


class TemplateOptions(Fields):
    enable_thinking: bool | None = None


Penalty = Annotated[float, Field(ge=-2, le=2)]
TokenId = Annotated[int, Field(strict=False, ge=0)]  # a key in JSON, so it comes as a string
Stops = Annotated[list[str], BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop)]


class ChatRequest(Fields):
    messages: list[Message] = Field(fail_fast=True)
    model: str = ""
    modalities: list[Literal["text"]] = Field(default_factory=list, fail_fast=True)

    tools: list[Tool] = Field(default_factory=list, fail_fast=True)
    tool_choice: ToolChoice = ToolChoice(type="auto")
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat(type="text")
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] = "none"
    chat_template_kwargs: TemplateOptions = TemplateOptions()

    n: PositiveInt = 1
    temperature: float = Field(1.0, ge=0, le=2)
    top_p: float = Field(1.0, ge=0, le=1)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    logit_bias: dict[TokenId, Annotated[float, Field(ge=-100, le=100)]] = Field(default_factory=dict, fail_fast=True)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    max_completion_tokens: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    stop: Stops = Field(default_factory=list)
    ignore_eos: bool = False

    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    @model_validator(mode="before")
    @classmethod
    def _refuse_unenforced(cls, data: Any) -> Any:
        for field, value in data.items() if isinstance(data, dict) else ():
            advice = UNENFORCED.get("guided_*" if field.startswith("guided_") else field)
            if advice and value not in (None, []):
                raise ApiError(f"'{field}' is not supported. {advice}", field, code="unsupported_parameter")
        return data
