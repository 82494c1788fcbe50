"""Everything that an operator can choose. Each field is a flag, `--max-tools`, and a variable, STRICTCALL_MAX_TOOLS."""

import dataclasses
import ipaddress
import re
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, CliPositionalArg, CliUnknownArgs, SettingsConfigDict

from strictcall.models.settings import ModelSettings
from strictcall.server.limits import Limits
from strictcall.server.mcp.settings import McpSettings
from strictcall.server.section import Names, Section
from strictcall.server.store.settings import Storage


class Access(Section):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs --api-key or --allow-keyless."""

    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on. 0 takes a free one."""

    api_key: SecretStr | None = Field(None, validate_default=False)
    """The key that clients must send. Prefer the variable: other users can read a command line."""

    allow_keyless: bool = False
    """Listen beyond loopback with no key, so that anyone who can connect can use the model."""

    allowed_hosts: Names = Field([])
    """Names, besides localhost and addresses, by which a keyless server may be reached. Comma-separated, or *."""

    cors_origins: Names = Field([])
    """Web origins that may call the server, such as http://localhost:3000. Comma-separated, or *."""

    keep_alive_seconds: PositiveFloat = 10
    """A stream that has been silent this long, as during a long prompt, gets a sign of life."""

    @field_validator("api_key")
    @classmethod
    def _key_fits_a_header(cls, key: SecretStr | None) -> SecretStr:
        # An empty or null key is most often a script's failed look-up, and must not turn authentication off.
        if key is None or not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise ValueError("must be printable ASCII without spaces, and not empty")
        return key

    @field_validator("cors_origins")
    @classmethod
    def _origins_are_as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        for origin in origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*]+", origin):
                raise ValueError(f"{origin!r} is not an origin: write it as scheme://host[:port], with no path")
        return origins

    @model_validator(mode="after")
    def _exposed_only_on_purpose(self) -> Self:
        if self.api_key is None and not self.allow_keyless and not is_loopback(self.host):
            raise ValueError(f"other machines could reach host {self.host!r}: set --api-key, or pass --allow-keyless")
        return self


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


class Settings(BaseSettings, Storage, McpSettings, Limits, Loading, Access):
    """Serve a model over OpenAI's, Anthropic's and Gemini's APIs. Each flag is also a variable: STRICTCALL_API_KEY."""

    model_config = SettingsConfigDict(
        env_prefix="STRICTCALL_",
        frozen=True,
        hide_input_in_errors=True,
        cli_prog_name="strictcall serve",
        cli_kebab_case=True,
        cli_implicit_flags="toggle",
        cli_hide_none_type=True,
        cli_ignore_unknown_args=True,
    )

    model: CliPositionalArg[str]
    """A name on the Hugging Face hub, or a folder."""

    vllm_flags: CliUnknownArgs = []

    def for_model(self) -> ModelSettings:
        shared = self.model_dump(include={field.name for field in dataclasses.fields(ModelSettings)})
        return dataclasses.replace(ModelSettings(**shared), vllm_flags=tuple(self.vllm_flags))


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost"
