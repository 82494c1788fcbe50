"""The ready-made rule for URLs. It admits one plain spelling of each host, on which all URL parsers agree."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, Any

from pydantic import AfterValidator

_LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_NAME = re.compile(rf"(?:\*\.)?(?:{_LABEL}\.)*(?!(?:\d+|0x[0-9a-f]*)\Z){_LABEL}")  # A last number makes an address.
_ORIGIN = re.compile(r"(?:(https?)://)?(\[.*\]|[^:/]*?)\.?(?::([0-9]{1,5}))?/?")
_DEFAULT_PORTS = {"https": 443, "http": 80}

# Only a slash ends the host for every parser. What follows has nothing that could end the URL or begin another line.
_REST = r'(?:/[^\x00-\x20\x7f-\x9f\s"<>\\`]*)?'


def _origin(text: str) -> str:
    if found := _ORIGIN.fullmatch(text.strip().lower()):
        scheme, host = found[1] or "https", _host(found[2])
        port = int(found[3] or _DEFAULT_PORTS[scheme])
        if host and 0 < port < 2**16:
            return f"{scheme}://{host}" + ("" if port == _DEFAULT_PORTS[scheme] else f":{port}")
    raise ValueError(
        f"{text!r} is not a host. Write example.com, *.example.com or http://10.0.0.5:8080, "
        "with no path, and an international name in its xn-- form"
    )


def _host(text: str) -> str | None:
    if _NAME.fullmatch(text):
        return text
    with suppress(ValueError):
        if found := re.fullmatch(r"\[([0-9a-f:]+)\]", text):
            return f"[{IPv6Address(found[1])}]"
        return str(IPv4Address(text))
    return None


Origin = Annotated[str, AfterValidator(_origin)]
"""A host as the operator typed it, turned into `scheme://host[:port]`. It may begin with `*.`."""


def url_pattern(origins: Sequence[str]) -> str:
    spelled = (re.sub(r"[.\[\]]", r"\\\g<0>", origin).replace(r"*\.", rf"(?:{_LABEL}\.)+") for origin in origins)
    return f"^(?:{'|'.join(spelled)}){_REST}$"


def url_schema(arguments: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Each argument is such a URL, a list of them, or null. Any other type could carry a URL past the pattern."""

    def urls(pattern: str) -> dict[str, Any]:
        return {
            "type": ["string", "array", "null"],
            "pattern": pattern,
            "items": {"type": "string", "pattern": pattern},
        }

    return {"properties": {name: urls(url_pattern(origins)) for name, origins in arguments.items()}}


def urls_in_words(arguments: Mapping[str, Sequence[str]]) -> str:
    """A model cannot read the pattern."""
    return " ".join(
        f"A URL in {name} must be on {' or '.join(origins)}, and no other site is allowed."
        for name, origins in arguments.items()
    )
