"""Where the server listens, and whom it lets in."""

import ipaddress
import re
from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, SecretStr, field_validator, model_validator
from pydantic_settings import CliSuppress

from strictcall.server.access.keys import SINGLE_KEY, Key, KeyName, digest_of
from strictcall.server.policy.rules import Policy
from strictcall.server.section import File, Names, Section


class Access(Section):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a key or --allow-keyless."""

    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on. 0 takes a free one."""

    tls_cert: File | None = None
    """Serve HTTPS with this PEM file: the certificate, then its chain."""

    tls_key: File | None = None
    """The certificate's private key, unless it is in the same file."""

    api_key: SecretStr | None = Field(None, validate_default=False)
    """The key that clients must send. Prefer the variable: other users can read a command line."""

    keys: CliSuppress[dict[KeyName, Key]] = Field({}, validate_default=False)
    policies: CliSuppress[dict[str, Policy]] = Field({})

    default_policy: str | None = None
    """The policy, by its name in the settings file, of every caller whose key names none."""

    allow_keyless: bool = False
    """Listen beyond loopback with no key, so that anyone who can connect can use the model."""

    allowed_hosts: Names = Field([])
    """Names, besides localhost and addresses, by which a keyless server may be reached. Comma-separated, or *."""

    cors_origins: Names = Field([])
    """Web origins that may call the server, such as http://localhost:3000. Comma-separated, or *."""

    keep_alive_seconds: PositiveFloat = 10
    """A stream that has been silent this long, as during a long prompt, gets a sign of life."""

    shutdown_seconds: NonNegativeFloat = 25
    """After SIGTERM or Ctrl-C, running requests have this long to finish."""

    @property
    def unused_policies(self) -> list[str]:
        used = {self.default_policy, *(key.policy for key in self.keys.values())}
        return [name for name in self.policies if name not in used]

    @field_validator("api_key")
    @classmethod
    def _key_fits_a_header(cls, key: SecretStr | None) -> SecretStr:
        # An empty or null key is most often a script's failed look-up, and must not turn authentication off.
        if key is None or not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise ValueError("must be printable ASCII without spaces, and not empty")
        return key

    @field_validator("keys")
    @classmethod
    def _keys_are_distinct(cls, keys: dict[str, Key]) -> dict[str, Key]:
        if not keys:
            raise ValueError("is empty, which would let anyone in. Add a key, or take the table out")
        owners: dict[str, str] = {}
        for name, key in keys.items():
            if owners.setdefault(key.sha256, name) != name:
                raise ValueError(f"{owners[key.sha256]} and {name} have the same key")
        return keys

    @field_validator("cors_origins")
    @classmethod
    def _origins_are_as_browsers_send_them(cls, origins: list[str]) -> list[str]:
        for origin in origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*]+", origin):
                raise ValueError(f"{origin!r} is not an origin: write it as scheme://host[:port], with no path")
        return origins

    @model_validator(mode="after")
    def _exposed_only_on_purpose(self) -> Self:
        if not (self.api_key or self.keys or self.allow_keyless or is_loopback(self.host)):
            raise ValueError(f"other machines could reach host {self.host!r}: set --api-key, or pass --allow-keyless")
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")
        return self

    @model_validator(mode="after")
    def _names_add_up(self) -> Self:
        single = self.api_key and digest_of(self.api_key.get_secret_value()).hex()
        for name, key in self.keys.items():
            if single and (name == SINGLE_KEY or key.sha256 == single):
                raise ValueError(f"keys.{name} has the name or the key of --api-key (STRICTCALL_API_KEY): drop one")
        users = {f"keys.{name}.policy": key.policy for name, key in self.keys.items()}
        for place, policy in (users | {"default_policy": self.default_policy}).items():
            if policy is not None and policy not in self.policies:
                raise ValueError(f"{place}: there is no policy named {policy!r}")
        return self


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost"
