"""The body of a Responses request."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainValidator,
    PositiveInt,
    field_validator,
    model_validator,
)

from strictcall.server.body import Fields, Items, parse_body
from strictcall.server.jsontext import Json
from strictcall.server.limits import Limits
from strictcall.server.openai.fields import Effort, GenerationRequest, choice_as_object
from strictcall.server.openai.responses.items import Item, read_item
from strictcall.server.openai.responses.tools import ToolChoice, Tools, echo_tools
from strictcall.server.translation import TopLogprobs


class Format(Fields):
    type: Literal["text", "json_object", "json_schema"]
    name: str = ""
    description: str = ""
    definition: Any = Field(default=None, alias="schema")
    strict: bool = True

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.type == "json_schema") != (self.definition is not None):
            raise ValueError("a schema is given as {'type': 'json_schema', 'name': ..., 'schema': ...}")
        return self

    def echo(self) -> Json:
        return self.model_dump(by_alias=True) if self.type == "json_schema" else {"type": self.type}


class Text(Fields):
    format: Format = Format(type="text")


class Reasoning(Fields):
    effort: Effort | None = None
    summary: Literal["auto", "concise", "detailed", "none"] | None = None

    @field_validator("summary")
    @classmethod
    def _none_is_null(cls, summary: str) -> str | None:
        return None if summary == "none" else summary

    @property
    def is_wanted(self) -> bool:
        return self.effort != "none" and bool(self.effort or self.summary)


class ResponsesRequest(GenerationRequest):
    UNSUPPORTED: ClassVar = {
        "background": "Use 'stream' for a long reply.",
        "conversation": "Use 'previous_response_id'.",
        "prompt": "Use 'instructions' and 'input'.",
        "moderation": "This server has no moderation model.",
        "messages": "In Responses it is 'input'.",
        "response_format": "In Responses it is 'text.format'.",
    }

    input: Items[Annotated[Item, PlainValidator(read_item)]] = Field(default_factory=list)
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool = True

    tools: Tools = Field(default_factory=list)
    tool_choice: Annotated[ToolChoice, BeforeValidator(choice_as_object)] = ToolChoice(type="auto")
    parallel_tool_calls: bool = True
    max_tool_calls: NonNegativeInt | None = None
    text: Text = Text()
    reasoning: Reasoning = Reasoning()

    max_output_tokens: PositiveInt | None = None
    top_logprobs: TopLogprobs = 0
    include: Items[str] = Field(default_factory=list)

    metadata: dict[str, str] = Field(default_factory=dict, fail_fast=True)
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    user: str | None = None

    @field_validator("input", mode="before")
    @classmethod
    def _as_items(cls, items: Any) -> Any:
        if not isinstance(items, str | list):
            raise ValueError("Input should be a string or an array of items")
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def wants_logprobs(self) -> bool:
        return "message.output_text.logprobs" in self.include

    def echo(self) -> Json:
        """The settings that a reply repeats. The specification requires some nulls, and forbids that of `user`."""
        return {
            **{name: getattr(self, name) for name in ECHOED_AS_SENT},
            **({"user": self.user} if self.user else {}),
            "tools": echo_tools(self.tools),
            "tool_choice": self.tool_choice.echo(),
            "text": {"format": self.text.format.echo()},
            "reasoning": vars(self.reasoning),
            "truncation": "disabled",
            "background": False,
        }


ECHOED_AS_SENT = (
    *("instructions", "previous_response_id", "parallel_tool_calls", "max_tool_calls", "max_output_tokens"),
    *("temperature", "top_p", "top_logprobs", "metadata", "prompt_cache_key", "safety_identifier"),
)


def read_request(body: bytes, limits: Limits) -> ResponsesRequest:
    return parse_body(body, ResponsesRequest, limits, {"input": "max_messages", "tools": "max_tools"})
