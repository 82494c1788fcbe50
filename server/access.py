"""Who may use the server: holders of the key or, with no key, anything but a web page."""

import hashlib
import hmac
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from strictcall.server.errors import ApiError
from strictcall.server.settings import Settings, as_address


class AccessControl:
    """Middleware, so that it covers every route there is or will be, before any body is read."""

    def __init__(self, app: ASGIApp, settings: Settings, refuse: Callable[[ApiError], Response]) -> None:
        self.app, self.settings, self.refuse = app, settings, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                self.check(scope["path"], Headers(scope=scope))
        except ApiError as error:
            await self.refuse(error)(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def check(self, path: str, headers: Headers) -> None:
        if self.settings.api_key is None:
            check_host(headers.get("host", ""), [self.settings.host.lower(), *self.settings.allowed_hosts])
            check_origin(headers.get("origin"), self.settings.cors_origins)
        elif path != "/health":
            check_key(headers.get("authorization", ""), self.settings.api_key.get_secret_value())


def check_key(authorization: str, key: str) -> None:
    scheme, _, token = authorization.partition(" ")
    # Digests have one length, so the time that the comparison takes does not even tell the key's.
    given, wanted = (hashlib.sha256(text.encode()).digest() for text in (token.strip(), key))
    if not hmac.compare_digest(given, wanted) or scheme.lower() != "bearer":
        message = "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'."
        raise ApiError(message, status=401, code="invalid_api_key", headers={"www-authenticate": "Bearer"})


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
