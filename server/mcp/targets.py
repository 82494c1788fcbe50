"""Where a server that a request names really is. Only what the operator has configured or allowed can be reached."""

import re
from dataclasses import dataclass, field

import httpx2

from strictcall.server.errors import ApiError
from strictcall.server.mcp.config_file import Command, Remote, sendable
from strictcall.server.mcp.request import McpServer, name_for_model
from strictcall.server.mcp.settings import McpSettings
from strictcall.server.mcp.urls import BY_NAME, lies_under, parse_url
from strictcall.server.policy.rules import Policy
from strictcall.server.policy.ruling import Forbidden

SECRET_NAME = re.compile("auth|cookie|credential|key|pass|secret|session|sig|token", re.IGNORECASE)
LIKE_A_TOKEN = re.compile(r"(\w+ )?(?=\D*\d)[\w.~+=-]{16,}")  # Others, such as a region, may be words of a result.
SHORTEST_SECRET = 8  # Masking a value such as "true" would garble results.


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: httpx2.URL
    bounds: httpx2.URL
    """No request, redirected or not, goes to a URL that is not under this."""

    headers: dict[str, str] = field(default_factory=dict)


def find_target(server: McpServer, settings: McpSettings, policy: Policy) -> Command | Endpoint:
    if rule := policy.rule_against_all(name_for_model(server.label, "")):
        raise Forbidden(rule, None, f"every tool of MCP server {server.label[:80]!r}", server.param)
    try:
        if server.url is None or server.url.startswith(BY_NAME):
            name = server.label if server.url is None else server.url.removeprefix(BY_NAME)
            return _configured(server, name, settings, policy)
        url = parse_url(server.url)
        for bounds in map(parse_url, settings.mcp_allowed_urls):
            if lies_under(url, bounds):
                return Endpoint(url, bounds, sendable(dict(server.headers)))
    except ValueError as error:
        raise ApiError(f"MCP server {server.label!r}: {error}.", server.param, code="invalid_value") from None
    names = [name for name, entry in settings.mcp_servers.items() if isinstance(entry, Remote) and entry.url == url]
    return _configured(server, server.label if server.label in names else next(iter(names), None), settings, policy)


def _configured(server: McpServer, name: str | None, settings: McpSettings, policy: Policy) -> Command | Endpoint:
    if name is None or (entry := settings.mcp_servers.get(name)) is None:
        message = (
            f"MCP server {server.label!r} is not allowed. The operator can set --mcp-config or --mcp-allowed-urls."
        )
        raise ApiError(message, server.param, code="mcp_server_not_allowed")
    if policy.names_tools and server.label != name:  # Its tools would have other names, and so escape their rules.
        what = f"the name {server.label[:80]!r} for the operator's MCP server {name!r}. Use that name"
        raise Forbidden("server_names", None, what, server.param)
    if server.headers:  # They would travel with the operator's credentials, and could change what those do.
        message = f"MCP server {server.label!r} is configured by the operator, so it takes no headers or token."
        raise ApiError(message, server.param, code="invalid_value")
    return entry if isinstance(entry, Command) else Endpoint(parse_url(entry.url), parse_url(entry.url), entry.headers)


def secrets_of(target: Command | Endpoint) -> list[str]:
    """What must be masked if the server says it back, longest first."""
    if isinstance(target, Command):
        named = list(target.env.items())
    else:
        url = target.url
        named = [*target.headers.items(), *url.params.multi_items(), ("password", url.password)]
        named += [("", text) for text in (url.username, *url.path.split("/"))]
    values = [value for name, value in named if SECRET_NAME.search(name) or LIKE_A_TOKEN.fullmatch(value)]
    texts = {text for value in values for text in (value, value.partition(" ")[2])}  # with and without a "Bearer"
    return sorted((text for text in texts if len(text) >= SHORTEST_SECRET), key=len, reverse=True)
