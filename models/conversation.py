"""What a request says, in no vendor's terms. Each API is translated into these types."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Call:
    """A call in the history. `arguments` is the text that the client sent back, which need not be JSON."""

    name: str
    arguments: str
    id: str = ""


@dataclass(frozen=True)
class Message:
    """One turn. Only an assistant has `reasoning` and `calls`, and only a tool's result has `call_id`."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    schema: Any = field(default_factory=lambda: {"type": "object", "properties": {}, "additionalProperties": False})
    """The JSON Schema of the arguments. The default takes none."""

    strict: bool = False
    """The schema is enforced either way. This only keeps the order of keys that are all required."""

    rules: tuple[Any, ...] = ()
    """More schemas that the arguments must satisfy. They only narrow what `schema` allows, and are not shown."""

    alone: bool = False
    """A call to it is the only call of its turn."""


@dataclass(frozen=True)
class ToolChoice:
    """Which calls the turn may hold. One named tool is `ToolChoice("required", (name,), parallel=False)`."""

    mode: Literal["auto", "required", "none"] = "auto"
    allowed: tuple[str, ...] | None = None
    """The tools that may be called, or None for all."""

    parallel: bool = True

    def allows(self, tool: Tool) -> bool:
        return self.mode != "none" and (self.allowed is None or tool.name in self.allowed)


@dataclass(frozen=True)
class ResponseFormat:
    """Content must be one JSON value that satisfies `schema`. The default is any object."""

    schema: Any = field(default_factory=lambda: {"type": "object"})
    name: str = ""
    description: str = ""


@dataclass(frozen=True)
class Conversation:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = ToolChoice()
    response_format: ResponseFormat | None = None
    thinking: bool = False
    """Whether the model may reason first. A model that cannot reason ignores it, and the two below."""

    effort: Literal["low", "medium", "high"] | None = None
    thinking_budget: int | None = None
    """Reasoning is closed after this many tokens."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    """0 is greedy."""

    top_p: float = 1.0
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: dict[int, float] = field(default_factory=dict)

    top_logprobs: int | None = None
    """None reports no log-probabilities, 0 those of the chosen tokens, and more that many alternatives too."""

    max_tokens: int | None = None
    """Clamped to what the context has left, which is also the default."""

    stop: tuple[str, ...] = ()
    """Texts that end plain content. They never end reasoning, a call or a structured reply."""

    ignore_eos: bool = False
    """Go on until the token limit wherever the grammar allows it, for load tests."""
