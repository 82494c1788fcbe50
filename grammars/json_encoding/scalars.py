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

_NOT_DIGITS = frozenset(range(256)) - frozenset(b"0123456789")

Written = frozenset[Any]  # keys or items so far; None is one that a mask cannot know

NOTHING_WRITTEN: Written = frozenset()


def lexeme_of(plan: Spelled, strings: Strings, style: Style) -> Cursor:
    return start_of(strings, style) if plan.kind == "string" else start_of(strings, Style.RAW, _NOT_DIGITS)


def spellings_of(value: Any, plain_integers: bool) -> list[bytes]:
    """A constant as the schema wrote it, and a whole number also with and without its `.0`."""
    if type(value) not in (int, float) or value % 1:
        return [spell(value), spell(value).replace(b"e-0", b"e-")] if type(value) is float else [spell(value)]
    fraction = [] if plain_integers or abs(value) > 2**53 else [b"%d.0" % value]
    return [spell(value), b"%d" % value, *fraction]
