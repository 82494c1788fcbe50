"""What is measured: an address, an API, a model, and the name of the variable that holds the key."""

import os
import re
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from httpx2 import URL, InvalidURL
from pydantic import BaseModel, Json, model_validator

from strictcall.benchmarks.inputs import blaming, read_lines
from strictcall.server.errors import CommandError


class Vendor(NamedTuple):
    url: str
    api: str
    keys: tuple[str, ...]  # The variables that its SDK reads. The first is our default.
    prefixes: tuple[str, ...]  # Of all the variables that its SDK reads.


VENDORS = {
    "openai": Vendor("https://api.openai.com/v1", "responses", ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY"), ("OPENAI_",)),
    "anthropic": Vendor(
        "https://api.anthropic.com", "anthropic", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), ("ANTHROPIC_",)
    ),
    "gemini": Vendor(
        "https://generativelanguage.googleapis.com",
        "gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GEMINI_", "GOOGLE_"),
    ),
}
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")


class Target(BaseModel, extra="forbid"):
    url: str
    api: Literal["chat", "responses", "anthropic", "gemini"] = "chat"
    name: str = ""
    model: str = ""
    key: str = ""
    paid: bool | None = None
    strict: bool | None = None
    extra: Json[dict[str, Any]] = {}

    @model_validator(mode="after")
    def check(self) -> Self:
        if self.address.scheme not in ("http", "https") or not self.address.host:
            raise ValueError(f"start with a URL such as http://127.0.0.1:8000/v1, or {':MODEL, '.join(VENDORS)}:MODEL")
        if not 0 <= (self.address.port or 0) < 2**16:
            raise ValueError(f"there is no port {self.address.port}")
        if self.address.userinfo or self.address.query:
            raise ValueError("a URL goes into the report, so it may hold no password or query: use key=VARIABLE")
        if self.vendor:
            self.key = self.key or self.vendor.keys[0]
            if not self.model:
                raise ValueError("name a model")
        self.check_key()
        if self.paid is None:
            self.paid = bool(self.vendor or (self.key and not self.is_local))
        if self.paid and self.extra.keys() & OUTPUT_LIMITS and not self.output_limit:
            raise ValueError("extra leaves a paid target with no limit on its output, so that no cap could hold")
        self.name = self.name or (self.model if self.vendor else f"{self.address.netloc.decode()} {self.api}")
        return self

    def check_key(self) -> None:
        for name, vendor in VENDORS.items():
            if self.key.upper() in vendor.keys and vendor != self.vendor:
                raise ValueError(f"{self.key} is sent only to {name}: put this target's key in another variable")
        if self.key and not self.secret:  # What was typed may be the key itself, so it is not repeated.
            variable = self.key if self.vendor and self.key in self.vendor.keys else "the variable that key= names"
            raise ValueError(f"{variable} is not set in the environment")
        if not (self.secret.isascii() and self.secret.isprintable()):
            raise ValueError(f"{self.key} holds a character that no key has")

    @property
    def address(self) -> URL:
        try:
            return URL(self.url)
        except InvalidURL:
            raise ValueError("the URL cannot be read") from None

    @property
    def vendor(self) -> Vendor | None:
        return next((each for each in VENDORS.values() if URL(each.url).origin == self.address.origin), None)

    @property
    def is_local(self) -> bool:
        with suppress(ValueError):
            return ip_address(self.address.host).is_loopback
        return self.address.host == "localhost"

    @property
    def output_limit(self) -> int:
        """The limit that `extra` lays over each request's, or 0."""
        return max([0, *(limit for name in OUTPUT_LIMITS if isinstance(limit := self.extra.get(name), int))])

    @property
    def secret(self) -> str:
        return os.environ.get(self.key, "").strip()


def parse_target(text: str) -> Target:
    """`URL` or `VENDOR:MODEL`, then any of `,option=value`."""
    first, *options = re.split(r"\s*[,\s]\s*(?=[\w-]+\s*=)", text.strip(", \t"))
    if re.search(r",|[^:\s]\s", first):  # Else it would go into the report as a part of the URL, and may be a key.
        raise ValueError("what follows the URL or model is not an option: write each as ,option=value")
    vendor, _, model = first.partition(":")
    known = VENDORS.get(vendor.lower())
    fields = {"url": known.url, "api": known.api, "model": model.strip()} if known else {"url": first}
    for name, _, value in (option.partition("=") for option in options):
        fields[name.strip().lower()] = value.strip().strip("'\"")
    return Target.model_validate(fields)


def read_targets(texts: list[str], file: Path | None) -> list[Target]:
    targets: list[Target] = []

    def add(text: str) -> None:
        target = parse_target(text)
        if any(target.name == other.name for other in targets):
            raise ValueError(f"two targets are called {target.name!r}: give one a name=")
        targets.append(target)

    for number, text in enumerate(texts, 1):
        with blaming(f"target {number}"):
            add(text)
    if file:
        read_lines(file, add)
    if not targets:
        raise CommandError("name a target, such as http://127.0.0.1:8000/v1")
    return targets
