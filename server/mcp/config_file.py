"""The operator's file of MCP servers, in the form that desktop MCP clients use."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from strictcall.server.errors import param_at
from strictcall.server.mcp.urls import parse_url

# The transport's own headers say where a request goes and what it is.
RESERVED_HEADERS = re.compile(r"(?i)host|connection|upgrade|te|accept(-encoding)?|(content|transfer|proxy|mcp)-.*")


def fill_variables(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise ValueError(f"the variable {match[1]} is not set")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def sendable(headers: dict[str, str]) -> dict[str, str]:
    """Less those that the transport sets. Its `ValueError` quotes no value."""
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError("a header's name holds a character that HTTP does not allow")
        if not re.fullmatch(r"[ -~]*", value.strip()):
            raise ValueError(f"the value of header {name} must be printable ASCII")
    return {name.lower(): value.strip() for name, value in headers.items() if not RESERVED_HEADERS.fullmatch(name)}


Text = Annotated[str, AfterValidator(fill_variables)]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, coerce_numbers_to_str=True)


class Command(Entry):
    type: Literal["stdio"] = "stdio"
    command: Text
    args: list[Text] = Field([], repr=False)
    env: dict[str, Text] = Field({}, repr=False)
    cwd: Text | None = None


class Remote(Entry):
    type: Literal["http", "streamable-http"] = "http"
    url: Text = Field(repr=False)
    headers: Annotated[dict[str, Text], AfterValidator(sendable)] = Field({}, repr=False)

    @field_validator("url")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        return str(parse_url(url.strip()))


def read_config(path: Path) -> dict[str, Command | Remote]:
    """Raises a `ValueError` that names the file and the place in it."""
    try:
        document = json.loads(path.expanduser().read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read the MCP servers in {path}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    servers = document.get("mcpServers") if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise ValueError(f'{path} must hold an object "mcpServers", with each server under its name')
    return {name: _read_entry(path, name, entry) for name, entry in servers.items()}


def _read_entry(path: Path, name: str, entry: Any) -> Command | Remote:
    if not isinstance(entry, dict) or ("command" in entry) == ("url" in entry):
        raise ValueError(f'{path}: MCP server {name!r} must have either a "command" or a "url"')
    try:
        return Command.model_validate(entry) if "command" in entry else Remote.model_validate(entry)
    except ValidationError as errors:
        error = errors.errors()[0]
    reason = error["msg"].removeprefix("Value error, ")
    raise ValueError(f"{path}: MCP server {name!r}: {param_at(error['loc'])}: {reason}")
