"""How strings, numbers and constants are spelled."""

from __future__ import annotations

from typing import Any

from strictcall.grammars.jsontext import spell
from strictcall.grammars.languages.language import Strings
from strictcall.grammars.masks.lexeme import start_of
from strictcall.grammars.masks.recording import Cursor
from strictcall.grammars.masks.spelling import Style
from strictcall.grammars.schema.plans import (
    Spelled,
)

_ANY_BYTE = frozenset(range(256))
_NOT_DIGITS = _ANY_BYTE - frozenset(b"0123456789")


def lexeme_of(plan: Spelled, strings: Strings, style: Style, is_nested: bool = True) -> Cursor:
    """No digit follows a number inside a container, which spares trying to end it at each one."""
    if plan.kind == "string":
        return start_of(strings, style)
    return start_of(strings, Style.RAW, _NOT_DIGITS if is_nested else _ANY_BYTE)


def spellings_of(value: Any, plain_integers: bool) -> list[bytes]:
    """A constant as the schema wrote it, and a whole number also with and without its `.0`."""
    if type(value) not in (int, float) or value % 1:
        return [spell(value), spell(value).replace(b"e-0", b"e-")] if type(value) is float else [spell(value)]
    if abs(value) > 2**53:  # up here, an integer and a double that look alike are different numbers
        return [spell(value)]
    return [spell(value), b"%d" % value, *([] if plain_integers else [b"%d.0" % value])]
