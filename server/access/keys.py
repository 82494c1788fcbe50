"""Named keys, as the settings file holds them, and `strictcall key`, which makes one."""

import argparse
import hashlib
import re
import secrets
import sys
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, PositiveInt, field_validator

from strictcall.server.errors import CommandError
from strictcall.server.section import Table

SINGLE_KEY = "default"  # the name of --api-key


def digest_of(key: str) -> bytes:
    """A fast hash is enough for a random key, which no one can guess."""
    return hashlib.sha256(key.encode()).digest()


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[\w.@-]{1,64}", name, re.ASCII):
        raise ValueError("a key's name is up to 64 ASCII letters, digits and _ . @ -")
    return name


KeyName = Annotated[str, AfterValidator(checked_name)]


class Key(Table):
    model_config = ConfigDict(strict=True)

    sha256: str
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None
    max_concurrent: PositiveInt | None = None
    policy: str | None = None
    sees_other_keys: bool = False
    """Whether /metrics shows this key the names and use of all keys."""

    @field_validator("sha256")
    @classmethod
    def _is_a_digest(cls, text: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{64}", text := text.strip().lower()):
            raise ValueError("must be the key's SHA-256, as 64 hex digits. `strictcall key NAME` makes both")
        if text in (digest_of("").hex(), digest_of("\n").hex()):
            raise ValueError("is the SHA-256 of an empty key")
        return text


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="strictcall key",
        description="Make a key. Its table for the settings file goes to standard output, and the key to the terminal.",
        epilog="For example: strictcall key search-team >> strictcall.toml",
    )
    parser.add_argument("name", metavar="NAME", help="shown in the log, the audit log and the metrics")
    try:
        name = checked_name(parser.parse_args(arguments).name)
    except ValueError as error:
        raise CommandError(error) from None
    key = f"sk-{secrets.token_urlsafe(32)}"
    print(f'\n[keys."{name}"]\nsha256 = "{digest_of(key).hex()}"', flush=True)
    print(f"The key of {name}, which is shown only now: {key}", file=sys.stderr)
    return 0
