"""What users give: numbers on the command line, and files whose faults are told by line."""

import argparse
import io
import json
import lzma
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from strictcall.server.errors import ApiError, CommandError, param_at, printable
from strictcall.server.jsontext import parse_json

T = TypeVar("T")


def positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return kind(text)

    return number


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Ends the command with one line that names the place and the cause."""
    try:
        yield
    except (ValueError, ApiError, OSError, EOFError, lzma.LZMAError) as error:
        raise CommandError(printable(f"{place}: {cause_of(error)}")) from None


def cause_of(error: Exception) -> str:
    if isinstance(error, ValidationError):  # Its own text quotes the input, which might be a key.
        first = error.errors()[0]
        return ": ".join(filter(None, [param_at(first["loc"]), first["msg"].removeprefix("Value error, ")]))
    if isinstance(error, ApiError):
        return str(error).replace("line 1, column", "column") if error.code == "invalid_json" else str(error)
    return getattr(error, "strerror", None) or str(error)


def read_lines(path: Path, read: Callable[[str], T]) -> list[T]:
    """What `read` makes of each line but blank ones and comments."""
    with blaming(path):
        data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        lines = io.StringIO(data.decode(json.detect_encoding(data)), newline=None)
    items = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            with blaming(f"{path}, line {number}"):
                items.append(read(line))
    if not items:
        raise CommandError(printable(f"{path}: it is empty"))
    return items


def read_json_lines(path: Path, read: Callable[[Any], T]) -> list[T]:
    def read_line(line: str) -> T:
        if line in ("[", "{"):
            raise ValueError("this is JSON over several lines, not JSON Lines: write one value on each line")
        return read(parse_json(line.encode()))

    return read_lines(path, read_line)
