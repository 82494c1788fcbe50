"""One client for each API, on its vendor's SDK with retries off. Each streams a `Request` into a `Reply`."""

from typing import Protocol

from strictcall.benchmarks.reply import Reply
from strictcall.benchmarks.request import Json, Request
from strictcall.benchmarks.targets import Target


class Api(Protocol):
    async def first_model(self) -> str: ...

    async def stream(self, request: Request, reply: Reply) -> bool:
        """Returns whether the server said that the reply had ended."""


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def with_extra(body: Json, target: Target) -> Json:
    """The target's own fields replace ours, and a null takes one away."""
    return present(body | target.extra)
