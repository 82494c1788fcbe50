"""Request fields that more than one of OpenAI's APIs have."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, BeforeValidator, Field, PositiveInt, field_validator, model_validator

from strictcall.models.conversation import Sampling
from strictcall.server.body import Fields, Items, check_limit, check_stops
from strictcall.server.errors import ApiError
from strictcall.server.limits import Limits
from strictcall.server.translation import Penalty, Seed, Temperature, TopP, as_parts

# How other servers take constraints. To ignore one would return a reply that only seems to obey it.
FOREIGN_CONSTRAINTS = {
    **dict.fromkeys(
        ["guided_*", "structured_outputs", "structural_tag", "json_schema", "grammar", "regex", "ebnf"],
        "Use 'tools', or Chat's 'response_format', or 'text.format' in Responses.",
    ),
    **dict.fromkeys(["allowed_token_ids", "bad_words"], "Use 'logit_bias', in Chat or Completions."),
}

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

TokenId = Annotated[int, Field(strict=False, ge=0)]  # a key in JSON, so it comes as a string
Stops = Annotated[Items[str], BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop)]


class Part(Fields):
    type: str
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))

    @field_validator("type")
    @classmethod
    def _is_text(cls, kind: str) -> str:
        if kind not in ("text", "refusal", "input_text", "output_text", "summary_text", "reasoning_text"):
            raise ValueError(f"this server reads only 'text' parts, not {kind[:40]!r}")
        return kind


Texts = Annotated[Items[Part], BeforeValidator(as_parts)]


def joined(parts: list[Part]) -> str:
    return "\n".join(part.text for part in parts if part.text)


def choice_as_object(choice: Any) -> Any:
    if isinstance(choice, str) and choice not in ("auto", "required", "none"):
        raise ValueError("Input should be 'auto', 'required', 'none' or an object")
    return {"type": choice} if isinstance(choice, str) else choice


class GenerationRequest(Fields):
    UNSUPPORTED: ClassVar[dict[str, str]] = {}
    """Fields that are refused, each with what to do instead."""

    model: str = ""
    temperature: Temperature = 1.0
    top_p: TopP = 1.0
    seed: Seed | None = None
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    ignore_eos: bool = False
    stream: bool = False

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, data: Any) -> Any:
        for field, value in data.items() if isinstance(data, dict) else ():
            name = "guided_*" if field.startswith("guided_") else field
            advice = cls.UNSUPPORTED.get(name) or FOREIGN_CONSTRAINTS.get(name)
            if advice and value not in (None, False, "", []):
                raise ApiError(f"'{field}' is not supported. {advice}", field, code="unsupported_parameter")
        return data

    def sampling(self, max_tokens: int | None, top_logprobs: int | None, **more: Any) -> Sampling:
        return Sampling(
            temperature=self.temperature,
            top_p=self.top_p,
            seed=self.seed,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            ignore_eos=self.ignore_eos,
            max_tokens=max_tokens,
            top_logprobs=top_logprobs,
            **more,
        )


class StreamOptions(Fields):
    include_usage: bool = False


class ChoicesRequest(GenerationRequest):
    """Chat and Completions, which answer with `choices`."""

    n: PositiveInt = 1
    logit_bias: dict[TokenId, Annotated[float, Field(ge=-100, le=100)]] = Field(default_factory=dict, fail_fast=True)
    stop: Stops = Field(default_factory=list)
    stream_options: StreamOptions = StreamOptions()

    @property
    def wants_usage(self) -> bool:
        return self.stream_options.include_usage or not self.stream

    def check_limits(self, limits: Limits) -> None:
        check_limit(self.n, limits, "max_choices", "n")
        check_stops(self.stop, limits, "stop")

    def sampling(self, max_tokens: int | None, top_logprobs: int | None, **more: Any) -> Sampling:
        return super().sampling(max_tokens, top_logprobs, logit_bias=self.logit_bias, stop=tuple(self.stop), **more)
