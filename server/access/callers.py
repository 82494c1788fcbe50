"""Who is calling: the holder of a key or, where there are no keys, anything but a web page."""

import hmac
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from strictcall.server.access.allowance import Places, Rate
from strictcall.server.access.keys import SINGLE_KEY, Key, digest_of
from strictcall.server.access.settings import Access, as_address
from strictcall.server.errors import ApiError
from strictcall.server.policy.rules import Policy
from strictcall.server.vendors import vendor_of

KEY_HEADERS = {"openai": "Authorization: Bearer KEY", "anthropic": "x-api-key: KEY", "gemini": "x-goog-api-key: KEY"}
OPERATOR = Key.model_construct(sha256="", sees_other_keys=True)  # the terms of --api-key, and of a server with no key


class Caller:
    def __init__(self, name: str, key: Key, policy: Policy) -> None:
        self.name = name
        """It outlives the key's secret, salts the prefix cache, and owns stored responses."""

        self.policy, self.sees_other_keys = policy, key.sees_other_keys
        self.requests = Rate(key.requests_per_minute, "requests_per_minute")
        self.tokens = Rate(key.tokens_per_minute, "tokens_per_minute")
        self.places = Places(key.max_concurrent, "this key's max_concurrent", "rate_limit_exceeded")


class Callers:
    def __init__(self, settings: Access) -> None:
        def caller(name: str, key: Key) -> Caller:
            policy = settings.default_policy if key.policy is None else key.policy
            return Caller(name, key, Policy() if policy is None else settings.policies[policy])

        self._settings, self.keyless = settings, caller("(keyless)", OPERATOR)
        self._holders = [(bytes.fromhex(key.sha256), caller(name, key)) for name, key in settings.keys.items()]
        if settings.api_key:
            self._holders.append((digest_of(settings.api_key.get_secret_value()), caller(SINGLE_KEY, OPERATOR)))

    def identify(self, request: HTTPConnection) -> Caller:
        settings = self._settings
        if not self._holders:
            check_host(request.headers.get("host", ""), settings.host.lower(), *settings.allowed_hosts)
            check_origin(request.headers.get("origin"), settings.cors_origins)
        elif request.scope["path"] != "/health":
            return self._holder(request)
        return self.keyless

    def _holder(self, request: HTTPConnection) -> Caller:
        for offered in [digest_of(text.strip()) for text in offered_keys(request) if text]:
            # Every digest is compared, so the time tells neither a key's bytes, nor its length, nor its place.
            if found := [caller for digest, caller in self._holders if hmac.compare_digest(offered, digest)]:
                return found[0]
        message = f"The API key is missing or wrong. Send it as '{KEY_HEADERS[vendor_of(request)]}'."
        raise ApiError(message, status=401, code="invalid_api_key", headers={"www-authenticate": "Bearer"})


def offered_keys(request: HTTPConnection) -> list[str]:
    """Each vendor has its own place for the key, and Claude Code can fill two of them with different ones."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    in_headers = [request.headers.get(name, "") for name in ("x-api-key", "x-goog-api-key")]
    return [token if scheme.lower() == "bearer" else "", *in_headers, request.query_params.get("key", "")]


@lru_cache(maxsize=64)
def check_host(header: str, *allowed: str) -> None:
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
