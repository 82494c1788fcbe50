"""Who may use the server: holders of the key or, with no key, anything but a web page."""

import hashlib
import hmac
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from strictcall.server.errors import ApiError
from strictcall.server.settings import Settings, as_address
from strictcall.server.vendors import error_response, vendor_of

KEY_HEADERS = {"openai": "Authorization: Bearer KEY", "anthropic": "x-api-key: KEY", "gemini": "x-goog-api-key: KEY"}


@dataclass(frozen=True)
class Caller:
    name: str
    """The key's name, which outlives its secret. Stored responses are owned by it, so a name never changes."""


KEY_HOLDER, ANYONE = Caller("default"), Caller("(keyless)")


def caller_of(request: HTTPConnection) -> Caller:
    return request.state.caller


class AccessControl:
    """Middleware, so that it covers every route there is or will be, before any body is read."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http":
            request = HTTPConnection(scope)
            try:
                request.state.caller = self.identify(request)
            except ApiError as error:
                app = error_response(request, error)
        await app(scope, receive, send)

    def identify(self, request: HTTPConnection) -> Caller:
        if self.settings.api_key is None:
            check_host(request.headers.get("host", ""), [self.settings.host.lower(), *self.settings.allowed_hosts])
            check_origin(request.headers.get("origin"), self.settings.cors_origins)
        elif request.scope["path"] != "/health":
            check_key(request, self.settings.api_key.get_secret_value())
            return KEY_HOLDER
        return ANYONE


def check_key(request: HTTPConnection, key: str) -> None:
    # Digests have one length, so the time that the comparison takes does not even tell the key's.
    wanted, *given = (hashlib.sha256(text.strip().encode()).digest() for text in (key, *offered_keys(request)))
    if not any(hmac.compare_digest(digest, wanted) for digest in given):
        message = f"The API key is missing or wrong. Send it as '{KEY_HEADERS[vendor_of(request)]}'."
        raise ApiError(message, status=401, code="invalid_api_key", headers={"www-authenticate": "Bearer"})


def offered_keys(request: HTTPConnection) -> list[str]:
    """Each vendor has its own place for the key, and Claude Code can fill two of them with different ones."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    in_headers = [request.headers.get(name, "") for name in ("x-api-key", "x-goog-api-key")]
    return [token if scheme.lower() == "bearer" else "", *in_headers, request.query_params.get("key", "")]


def check_host(header: str, allowed: list[str]) -> None:
    """A page can point its own name at this machine (DNS rebinding), but its requests then carry that name."""
    try:
        host = urlsplit(f"//{header}").hostname or ""
    except ValueError:
        host = ""
    if not (as_address(host) or host in ("localhost", *allowed) or "*" in allowed):
        message = f"A server with no key does not answer to the name {host!r}. Set --allowed-hosts or --api-key."
        raise ApiError(message, status=403, code="host_not_allowed")


def check_origin(origin: str | None, allowed: list[str]) -> None:
    """CORS only hides the reply from a page. Its request would still run."""
    if origin is not None and origin not in allowed and "*" not in allowed:
        message = f"A server with no key does not answer web pages from {origin!r}. Set --cors-origins."
        raise ApiError(message, status=403, code="origin_not_allowed")
