"""URLs of MCP servers: which lie under which, and what of one may be shown."""

from urllib.parse import unquote

import httpx2

BY_NAME = "mcp://"
"""Followed by the name of one of the operator's servers."""


def parse_url(text: str) -> httpx2.URL:
    """As the HTTP client will read it. The `ValueError` does not quote it, since it may hold credentials."""
    try:
        url = httpx2.URL(text)
    except (httpx2.InvalidURL, ValueError):
        raise ValueError("it is not a URL") from None
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise ValueError("it must start with http:// or https:// and a host")
    return url


def lies_under(url: httpx2.URL, base: httpx2.URL) -> bool:
    """Whether it has the origin of `base`, and its path or one below that."""
    if (url.scheme, url.raw_host, url.port) != (base.scheme, base.raw_host, base.port):
        return False
    steps, base_steps = (each.raw_path.partition(b"?")[0].rstrip(b"/").split(b"/") for each in (url, base))
    # Plain dots are resolved by now, but the other side may read an escaped pair as a way up.
    return steps[: len(base_steps)] == base_steps and ".." not in unquote(url.path)


def public_url(text: str) -> str:
    """For an echo or a store: the origin alone, as any other part may hold a credential."""
    try:
        url = parse_url(text)
    except ValueError:
        return text if text.startswith(BY_NAME) else ""
    return f"{url.scheme}://{url.netloc.decode()}"
