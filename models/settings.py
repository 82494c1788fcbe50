"""What an operator can choose about a served model."""

from dataclasses import dataclass
from typing import Literal

from strictcall.grammars.schema.budget import MAX_COMPILE_WORK, MAX_SCHEMA_BYTES


@dataclass(frozen=True)
class ModelSettings:
    engine: Literal["embedded", "vllm"] | None = None
    """None takes vLLM if it is installed and there is a GPU."""

    vllm_flags: tuple[str, ...] = ()
    """vLLM's engine flags, as on its command line."""

    family: str | None = None
    """The call format, a family's name or a file that holds a row. None detects it."""

    device: str | None = None
    """A torch device. None takes the accelerator if there is one."""

    dtype: str | None = None
    """A torch dtype. None is the model's own, but float32 on a CPU that has no instructions for that."""

    context_length: int | None = None
    """Prompt and reply together. None is the model's own."""

    max_running: int = 8
    """Choices that are decoded at once, each with its own KV cache. The others wait their turn."""

    prompt_chunk: int = 256
    """Tokens of all prompts in one forward pass. Other streams wait for no more than this."""

    forced_runs: Literal["auto", "on", "off"] = "auto"
    min_forced_run: int = 1
    """Tokens that the grammar forces are appended without steps of their own. In vLLM, `auto` needs a CPU."""

    guesses: Literal["on", "off"] = "on"
    """The embedded engine guesses the next tokens, and checks them in the same pass."""

    max_messages: int = 20_000
    max_prompt_bytes: int = 8 << 20
    """Of all text that the prompt is made from, whatever the context holds."""

    max_schema_bytes: int = MAX_SCHEMA_BYTES
    max_compile_work: int = MAX_COMPILE_WORK

    max_calls: int = 128
    max_same_calls: int = 3
    """A turn ends after this many calls, or this many identical ones: the model is going round in circles."""

    prefix_cache_bytes: int = 1 << 30
    grammar_cache_bytes: int = 256 << 20
