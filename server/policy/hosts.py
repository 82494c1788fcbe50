"""The ready-made rule for URLs. It admits one plain spelling of each host, on which all URL parsers agree."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from strictcall.grammars.errors import Unenforceable
from strictcall.grammars.languages.patterns import pattern_strings

_LABEL = "[a-z0-9][a-z0-9_-]{0,62}"
_SUBDOMAINS = rf"(?:{_LABEL}\.){{1,5}}"  # Bounded, or a model that wants another site could write on without end.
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


def _by_argument(value: Any) -> Any:
    if not isinstance(value, dict) or not value:
        raise ValueError('it must name the argument that holds the URL, as in { url = ["example.com"] }')
    return value


def _enforceable(origins: list[str]) -> list[str]:
    try:
        pattern_strings(url_pattern(origins))
    except Unenforceable as error:
        raise ValueError(f"there are too many hosts: {error}") from None
    return origins


Origins = Annotated[list[Annotated[str, AfterValidator(_origin)]], Field(min_length=1), AfterValidator(_enforceable)]
"""Hosts as the operator typed them, turned into `scheme://host[:port]`. A host may begin with `*.`."""

OriginsByArgument = Annotated[dict[str, Origins], BeforeValidator(_by_argument)]


def url_pattern(origins: Sequence[str]) -> str:
    endings: dict[str, list[str]] = defaultdict(list)  # By what comes before them, so that wildcards share their part.
    for origin in origins:
        scheme, _, host = origin.partition("://")
        start = f"{scheme}://{_SUBDOMAINS if host.startswith('*.') else ''}"
        endings[start].append(re.sub(r"[.\[\]]", r"\\\g<0>", host.removeprefix("*.")))
    choices = "|".join(f"{start}(?:{'|'.join(hosts)})" for start, hosts in endings.items())
    return f"^(?:{choices}){_REST}$"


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
