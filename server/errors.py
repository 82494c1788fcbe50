"""Errors in no vendor's shape. Each API writes an `ApiError` in its own."""

import sys
from collections.abc import Iterable, Mapping


class CommandError(Exception):
    """Ends the command with this one line and no traceback."""


class ApiError(Exception):
    """What a client is told: `param` is the place in its request, such as `tools[1].function.parameters`."""

    def __init__(
        self,
        message: str,
        param: str | None = None,
        *,
        status: int = 400,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.param, self.status, self.code, self.headers = param, status, code, headers

    def with_place(self) -> str:
        """The message, for an error shape that has no field for `param`."""
        return str(self) if self.param is None or self.param in str(self) else f"{self.param}: {self}"


def param_at(path: Iterable[str | int]) -> str | None:
    """`("tools", 1, "function")` is `tools[1].function`, and the whole request is None."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".") or None


def printable(line: str) -> str:
    """Names come from users: they must not forge a line, steer the terminal, or fail in its encoding."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
    encoding = sys.stdout.encoding or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)
