"""What can go wrong. `Model.prepare` raises every `BadRequest`; a stream raises only `GenerationError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from strictcall.grammars.jsontext import MAX_VALUE_NESTING

Part = Literal["messages", "tools", "tool_choice", "response_format", "logit_bias"]


class LoadError(Exception):
    """The model cannot be served. The message is for the operator."""


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, transformers, safetensors, torch and vLLM each raise their own kinds.
        raise LoadError(f"{what}: {error}") from error


class BadRequest(ValueError):
    """A request that cannot be served: which part is at fault, and which tool or message of it, if just one is."""

    def __init__(self, message: str, part: Part, index: int | None = None) -> None:
        super().__init__(message)
        self.part, self.index = part, index


class BadSchema(BadRequest):
    """The schema of tool `index`, or of the response format, cannot be enforced. The message says where and why."""


class PromptTooLong(BadRequest):
    """Agents know these words, and shorten their history."""

    def __init__(self, length: int, limit: int, unit: Literal["tokens", "bytes"] = "tokens") -> None:
        flag = "--context-length" if unit == "tokens" else "--max-prompt-bytes"
        super().__init__(f"prompt is too long: {length} {unit} > {limit} ({flag})", "messages")
        self.length, self.limit = length, limit


class GenerationError(RuntimeError):
    """This request failed after it was admitted. Others go on. The message is fit to show to the client."""


class EngineFault(GenerationError):
    def __init__(self) -> None:
        super().__init__("the engine failed on this request; the server's log has the cause")


class EngineStopped(GenerationError):
    def __init__(self) -> None:
        super().__init__("the engine has stopped")


class FailedCheck(GenerationError):
    """The final check refused what the grammar let through."""


class NestedTooDeeply(GenerationError):
    def __init__(self) -> None:
        super().__init__(f"the model nested a value more than {MAX_VALUE_NESTING} deep")


class DeadEnd(GenerationError):
    def __init__(self) -> None:
        super().__init__("the model wrote the start of a value that the schema lets it finish in no way")
