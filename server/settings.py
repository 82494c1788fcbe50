"""Everything that an operator can choose. Each field is a flag, a variable, and a name in the settings file."""

import dataclasses
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt
from pydantic_settings import BaseSettings, CliPositionalArg, CliUnknownArgs, SettingsConfigDict

from strictcall.models.settings import ModelSettings
from strictcall.server.access.settings import Access
from strictcall.server.limits import Limits
from strictcall.server.mcp.settings import McpSettings
from strictcall.server.records.settings import Recording
from strictcall.server.section import File, Section
from strictcall.server.store.settings import Storage


class Loading(Section):
    engine: Literal["embedded", "vllm"] | None = ModelSettings.engine
    """By default vllm, if it is installed and there is a GPU. It also takes vLLM's own engine flags."""

    headless: bool = False
    """Serve no HTTP, and run vLLM for the server on another node."""

    family: str | None = ModelSettings.family
    """The model's tool-call format: a family's name, or a .toml file that holds a row. Detected by default."""

    device: str | None = ModelSettings.device
    """A torch device. By default the accelerator, if there is one."""

    dtype: str | None = ModelSettings.dtype
    """A torch dtype. By default the model's own, but float32 on a CPU that has no bfloat16 instructions."""

    context_length: PositiveInt | None = ModelSettings.context_length
    """Tokens of prompt and reply together. By default the model's own."""

    max_running: PositiveInt = ModelSettings.max_running
    """Replies that are generated at once. Others wait their turn."""

    prompt_chunk: PositiveInt = ModelSettings.prompt_chunk
    """Prompt tokens in one forward pass. Other streams wait for no more than this."""

    forced_runs: Literal["auto", "on", "off"] = ModelSettings.forced_runs
    """Append the tokens that the grammar forces without steps of their own. In vLLM, auto needs a CPU."""

    min_forced_run: PositiveInt = ModelSettings.min_forced_run
    """Fewer forced tokens than this in a row are sampled as usual."""

    guesses: Literal["on", "off"] = ModelSettings.guesses
    """Guess the next tokens from the grammar and the conversation, and check them in the same pass."""

    prefix_cache_bytes: NonNegativeInt = ModelSettings.prefix_cache_bytes
    """Memory for the KV caches of earlier prompts."""

    grammar_cache_bytes: NonNegativeInt = ModelSettings.grammar_cache_bytes
    """Memory for compiled grammars."""


class Settings(BaseSettings, Recording, Storage, McpSettings, Limits, Loading, Access):
    """Serve a model over OpenAI's, Anthropic's and Gemini's APIs. Each flag is also a variable: STRICTCALL_API_KEY."""

    model_config = SettingsConfigDict(
        env_prefix="STRICTCALL_",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        cli_prog_name="strictcall serve",
        cli_kebab_case=True,
        cli_implicit_flags="toggle",
        cli_hide_none_type=True,
        cli_ignore_unknown_args=True,
    )

    model: CliPositionalArg[str] = ""
    """A name on the Hugging Face hub, or a folder."""

    settings: File | None = None
    """A TOML file of these settings, and of keys and policies. A variable wins over it, and a flag over both."""

    vllm_flags: CliUnknownArgs = []

    def for_model(self) -> ModelSettings:
        shared = self.model_dump(include={field.name for field in dataclasses.fields(ModelSettings)})
        return dataclasses.replace(ModelSettings(**shared), vllm_flags=tuple(self.vllm_flags))
