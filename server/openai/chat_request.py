"""The body of a Chat Completions request.

A field with a short and a long spelling is rewritten to the long one, not typed as a union: an error then has one
cause and one place.
"""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, PositiveInt, field_validator, model_validator

from strictcall.server.body import Fields, Items
from strictcall.server.openai.custom_tools import Grammar
from strictcall.server.openai.fields import ChoicesRequest, Effort, Texts, choice_as_object
from strictcall.server.translation import TopLogprobs, as_text


def check_tag(tagged: Any, *kinds: str) -> None:
    """In this API an object of type `x` keeps its content in a field `x`."""
    for kind in kinds:
        if (tagged.type == kind) != (getattr(tagged, kind) is not None):
            raise ValueError(f"the type {kind!r}, and no other, needs a field {kind!r}")


class CalledFunction(Fields):
    name: str
    arguments: str = ""

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_text(cls, arguments: Any) -> Any:
        """Clients written for Ollama send an object."""
        return as_text(arguments) if isinstance(arguments, dict) else arguments


class CalledCustom(Fields):
    name: str
    input: str = ""


class ToolCall(Fields):
    id: str = ""
    type: Literal["function", "custom"] = "function"
    function: CalledFunction | None = None
    custom: CalledCustom | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        check_tag(self, "function", "custom")
        return self


class Message(Fields):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Texts = Field(default_factory=list)
    refusal: str = ""
    reasoning: str = Field("", validation_alias=AliasChoices("reasoning_content", "reasoning"))
    tool_calls: Items[ToolCall] = Field(default_factory=list)
    tool_call_id: str = ""
    function_call: CalledFunction | None = None
    audio: Any = None

    @field_validator("audio")
    @classmethod
    def _cannot_be_shown(cls, _: Any) -> None:
        raise ValueError("a history can hold only text and calls")

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if self.role != "assistant" and (self.tool_calls or self.function_call):
            raise ValueError("only an assistant's message can have 'tool_calls' or 'function_call'")
        if self.role not in ("assistant", "tool", "function") and "content" not in self.model_fields_set:
            raise ValueError(f"a {self.role} message needs 'content'")
        return self


class Function(Fields):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None
    strict: bool = False


class CustomFormat(Fields):
    type: Literal["text", "grammar"]
    grammar: Grammar | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        check_tag(self, "grammar")
        return self


class Custom(Fields):
    name: str
    description: str = ""
    format: CustomFormat = CustomFormat(type="text")


class Tool(Fields):
    """A tool's definition, or in `tool_choice` its name alone."""

    type: Literal["function", "custom"] = "function"
    function: Function | None = None
    custom: Custom | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        check_tag(self, "function", "custom")
        return self


class AllowedTools(Fields):
    mode: Literal["auto", "required"]
    tools: Items[Tool]


class ToolChoice(Fields):
    type: Literal["auto", "required", "none", "function", "custom", "allowed_tools"]
    function: Function | None = None
    custom: Custom | None = None
    allowed_tools: AllowedTools | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        check_tag(self, "function", "custom", "allowed_tools")
        return self


def legacy_choice(choice: Any) -> Any:
    return {"type": "function", "function": choice} if isinstance(choice, dict) else choice_as_object(choice)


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


class TemplateOptions(Fields):
    enable_thinking: bool | None = None


class ChatRequest(ChoicesRequest):
    UNSUPPORTED: ClassVar = dict.fromkeys(
        ["audio", "web_search_options"], "This server only writes text and calls your tools."
    )

    messages: Items[Message]
    modalities: Items[Literal["text"]] = Field(default_factory=list)

    tools: Items[Tool] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoice | None, BeforeValidator(choice_as_object)] = None
    parallel_tool_calls: bool = True
    functions: Items[Function] = Field(default_factory=list)
    function_call: Annotated[ToolChoice | None, BeforeValidator(legacy_choice)] = None
    response_format: ResponseFormat = ResponseFormat(type="text")
    reasoning_effort: Effort = "none"
    chat_template_kwargs: TemplateOptions = TemplateOptions()

    logprobs: bool = False
    top_logprobs: TopLogprobs = 0
    max_completion_tokens: PositiveInt | None = None
    max_tokens: PositiveInt | None = None

    @cached_property
    def custom_names(self) -> set[str]:
        return {tool.custom.name for tool in self.tools if tool.custom}
