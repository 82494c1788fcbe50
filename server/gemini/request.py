"""The body of a generateContent request, read as protocol buffers read JSON."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator
from pydantic.alias_generators import to_camel

from strictcall.server.body import Fields, Items
from strictcall.server.translation import Penalty, Seed, Temperature, TopLogprobs, TopP

Item = TypeVar("Item")
Repeated = Annotated[Items[Item], BeforeValidator(lambda items: items if isinstance(items, list) else [items])]
"""One item can stand for a list, as it does in Google's own examples."""

Enum = Annotated[Item, BeforeValidator(lambda name: name.upper() if isinstance(name, str) else name)]
ThinkingLevel = Literal["THINKING_LEVEL_UNSPECIFIED", "MINIMAL", "LOW", "MEDIUM", "HIGH", "XHIGH"]


class Proto(Fields):
    """A field has two spellings, and an integer may come as 40.0 or "40"."""

    model_config = ConfigDict(strict=False, alias_generator=to_camel, validate_by_name=True)


class FunctionCall(Proto):
    id: str = ""
    name: str
    args: dict[str, Any] = Field(default_factory=dict)


class FunctionResponse(Proto):
    id: str = ""
    name: str
    response: Any = Field(default_factory=dict)
    parts: list[Any] = Field(default_factory=list)

    @field_validator("parts")
    @classmethod
    def _has_no_media(cls, parts: list[Any]) -> list[Any]:
        if parts:
            raise ValueError("this server reads only a function's 'response', and no media")
        return parts


NOT_TEXT = ("inline_data", "file_data", "executable_code", "code_execution_result", "tool_call", "tool_response")


class Part(Proto):
    text: str = ""
    thought: bool = False
    thought_signature: str = ""
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None
    other: Any = Field(default=None, validation_alias=AliasChoices(*NOT_TEXT, *map(to_camel, NOT_TEXT)))

    @field_validator("other")
    @classmethod
    def _cannot_be_shown(cls, _: Any) -> None:
        raise ValueError("this server reads only text, function calls and function responses")


class Content(Proto):
    role: Literal["", "user", "model", "system", "function", "tool"] = ""
    parts: Repeated[Part] = Field(default_factory=list)


class FunctionDeclaration(Proto):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None
    parameters_json_schema: dict[str, Any] | None = None


class Tool(Proto):
    """Google's own tools, such as `googleSearch`, are other fields, and so are left out."""

    function_declarations: Repeated[FunctionDeclaration] = Field(default_factory=list)
    misplaced: Any = Field(default=None, validation_alias=AliasChoices("name", "function"))

    @field_validator("misplaced")
    @classmethod
    def _would_be_left_out(cls, _: Any) -> None:
        raise ValueError("a function belongs in a tool's 'functionDeclarations'")


class FunctionCallingConfig(Proto):
    mode: Enum[Literal["MODE_UNSPECIFIED", "AUTO", "VALIDATED", "ANY", "NONE"]] = "AUTO"
    allowed_function_names: Repeated[str] = Field(default_factory=list)


class ToolConfig(Proto):
    function_calling_config: FunctionCallingConfig = FunctionCallingConfig()


class ThinkingConfig(Proto):
    include_thoughts: bool = False
    thinking_budget: int | None = Field(default=None, ge=-1)
    thinking_level: Enum[ThinkingLevel] | None = None


class TextFormat(Proto):
    mime_type: Literal["text/plain", "application/json", "TEXT_PLAIN", "APPLICATION_JSON"] = "text/plain"
    json_schema: Any = Field(default=None, validation_alias=AliasChoices("schema", "jsonSchema"))


class ResponseFormat(Proto):
    text: TextFormat


class GenerationConfig(Proto):
    response_mime_type: Literal["", "text/plain", "application/json", "text/x.enum"] = ""
    response_schema: dict[str, Any] | None = None
    response_json_schema: Any = None
    response_format: Repeated[ResponseFormat] = Field(default_factory=list)
    response_modalities: Repeated[Enum[Literal["TEXT"]]] = Field(default_factory=list)
    thinking_config: ThinkingConfig = ThinkingConfig()

    candidate_count: PositiveInt = 1
    max_output_tokens: PositiveInt | None = None
    stop_sequences: Repeated[str] = Field(default_factory=list)
    temperature: Temperature = 1.0
    top_p: TopP = 1.0
    top_k: NonNegativeInt = 0
    seed: Seed | None = None
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    response_logprobs: bool = False
    logprobs: TopLogprobs = 0


class GenerateRequest(Proto):
    contents: Repeated[Content]
    system_instruction: Content = Content()
    tools: Repeated[Tool] = Field(default_factory=list)
    tool_config: ToolConfig = ToolConfig()
    generation_config: GenerationConfig = GenerationConfig()
    cached_content: str = ""

    @field_validator("cached_content")
    @classmethod
    def _is_not_kept(cls, name: str) -> str:
        if name:
            raise ValueError("this server keeps no named caches. Send all contents: a prefix is reused by itself")
        return name


class CountRequest(GenerateRequest):
    contents: Repeated[Content] = Field(default_factory=list)
    generate_content_request: GenerateRequest | None = None
