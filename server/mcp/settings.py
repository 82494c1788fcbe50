"""What the operator lets requests reach, and how far a loop may go."""

from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic_settings import NoDecode

from strictcall.server.mcp.config_file import Command, Remote, read_config
from strictcall.server.mcp.urls import parse_url
from strictcall.server.section import File, Section


class McpSettings(Section):
    mcp_config: File | None = None
    """A JSON file of "mcpServers", each a URL or a command, which requests may use by name."""

    mcp_allowed_urls: Annotated[list[str], NoDecode] = Field([])
    """URLs at or under which a request may name an MCP server of its own. Comma-separated. None by default."""

    mcp_max_servers: PositiveInt = 32
    """MCP servers in a request."""

    mcp_max_connections: PositiveInt = 256
    """Connections to MCP servers, of all requests together. A process counts as one."""

    mcp_max_processes: PositiveInt = 64
    """Processes of MCP servers that are commands, of all requests together."""

    mcp_max_steps: PositiveInt = 16
    """Turns of the model in a request with MCP servers."""

    mcp_max_tokens: PositiveInt = 65_536
    """Tokens that the model may write in all those turns."""

    mcp_max_seconds: PositiveFloat = 480
    """After this long, such a request starts no further turn."""

    mcp_call_seconds: PositiveFloat = 60
    """Time for an MCP server to list its tools, or to answer one call."""

    mcp_max_result_chars: int = Field(20_000, ge=100)
    """Characters that are kept of an MCP tool's result."""

    @cached_property
    def mcp_servers(self) -> dict[str, Command | Remote]:
        return read_config(self.mcp_config) if self.mcp_config else {}

    @field_validator("mcp_allowed_urls", mode="before")
    @classmethod
    def _split_urls(cls, urls: Any) -> Any:
        return urls.replace(",", " ").split() if isinstance(urls, str) else urls

    @field_validator("mcp_allowed_urls")
    @classmethod
    def _urls_are_plain(cls, urls: list[str]) -> list[str]:
        for number, text in enumerate(urls, 1):
            try:
                url = parse_url(text)
            except ValueError as error:
                raise ValueError(f"URL {number}: {error}") from None
            if url.userinfo or url.query or url.fragment or "*" in text:
                raise ValueError(f"URL {number}: write it as scheme://host[:port][/path], with no *, user or query")
        return urls

    @model_validator(mode="after")
    def _config_is_read_at_the_start(self) -> Self:
        _ = self.mcp_servers
        return self
