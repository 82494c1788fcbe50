"""What tells the encodings apart: their punctuation, their quotes and their words."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from strictcall.grammars.description import BareLiterals, Encoding, Pairs, PythonLiterals
from strictcall.grammars.encoding.notes import Note, Noted
from strictcall.grammars.encoding.quotes import BareKeys, Markers, Quotes
from strictcall.grammars.jsontext import spell
from strictcall.grammars.languages.patterns import escaped, pattern_strings
from strictcall.grammars.masks.lexeme import start_of
from strictcall.grammars.masks.positions import NOTHING_TO_READ, Node
from strictcall.grammars.masks.spelling import RAW, Style
from strictcall.grammars.masks.stand_ins import SpecialTokens, spell_marker
from strictcall.grammars.masks.words import word

_GAP = r"[ \t]{0,8}((\r?\n){1,2}[ \t]{0,64})?"  # room for any usual layout, and none to run away in
_NOT_SPACE = frozenset(range(256)) - frozenset(b" \t\r\n")


class Braces(NamedTuple):
    keys: Quotes | BareKeys
    opening: Node
    first_key: Node
    next_key: Node
    colon: Node
    closing: Node

    def noted(self) -> Braces:
        colon = '": ' if isinstance(self.keys, BareKeys) else ": "
        return Braces(self.keys, *map(_noted, self[1:], ("{", "", ", ", colon, "}")))


class Brackets(NamedTuple):
    opening: Node
    comma: Node
    closing: Node
    closing_empty: Node

    def noted(self) -> Brackets:
        return Brackets(*map(_noted, self, ("[", ", ", "]", "]")))


@dataclass(eq=False)
class Syntax:
    """The values at one level. An object has one of the `braces`, and a string one of the `quotes` or `markers`."""

    braces: tuple[Braces, ...] = ()
    brackets: Brackets | None = None
    quotes: tuple[Quotes, ...] = ()
    markers: Markers | None = None
    json_markers: Markers | None = None  # any value but a string stands between these, as `inner` spells it
    inner: Syntax | None = None  # for the level below, if that differs
    words: tuple[Any, ...] = (json.dumps,)  # each spells `true`, `false` and `null`
    lead: Node | None = None  # before the whole value
    is_json: bool = False
    has_notes: bool = False

    @cached_property
    def noted(self) -> Syntax:
        """The same, for a reader."""
        if self.is_json:
            return self
        braces, brackets = tuple(map(Braces.noted, self.braces)), self.brackets and self.brackets.noted()
        return replace(self, braces=braces, brackets=brackets, inner=self.inner and self.inner.noted, has_notes=True)

    def string_styles(self) -> set[Style]:
        """The canonical ones, at this level and below."""
        own = {RAW} if self.markers else {quotes.canonical for quotes in self.quotes}
        return own | self.inner.string_styles() if self.inner else own

    def spellings(self, value: Any, plain_integers: bool) -> list[bytes]:
        """Of a string, number, boolean or null."""
        if type(value) is str:
            return [self.markers.spell(value)] if self.markers else [each.spell(value) for each in self.quotes]
        is_number = type(value) in (int, float)
        texts = _numerals(value, plain_integers) if is_number else [each(value).encode() for each in self.words]
        return [around.opening + text + around.closing for text in texts] if (around := self.json_markers) else texts


def syntax_of(encoding: Encoding | None, spacing: str, special: SpecialTokens) -> Syntax:
    return _json(spacing) if encoding is None else _encoded(encoding, spacing, special)


@cache
def _json(spacing: str) -> Syntax:
    quotes, marks = (Quotes(b'"'),), _Marks(spacing)
    lead = marks.node(" ?") if spacing == "flexible" else None  # SentencePiece starts a text with a space
    return Syntax((marks.braces(quotes[0]),), marks.brackets(), quotes, lead=lead, is_json=True)


@lru_cache(maxsize=64)
def _encoded(encoding: Encoding, spacing: str, special: SpecialTokens) -> Syntax:
    match encoding:
        case PythonLiterals():
            return _python(_Marks(spacing))
        case BareLiterals(quote):
            return _bare(spell_marker(quote, special), quote[0])
    return _pairs(encoding, _json(spacing), special)


def _python(marks: _Marks) -> Syntax:
    quotes = (Quotes(b"'", is_python=True), Quotes(b'"', is_python=True))
    values = Syntax(tuple(map(marks.braces, quotes)), marks.brackets(), quotes, words=(repr,))
    keys = BareKeys(r"""^[^=,()'"\s\x00-\x1f]+$""", "^$|=.*,", b"=")
    keywords = Braces(keys, marks.node(r"\("), NOTHING_TO_READ, *map(marks.node, (marks.comma, "=", r"\)")))
    return Syntax((keywords,), inner=values)


def _bare(quote: bytes, quote_start: str) -> Syntax:
    marks, barred = _Marks("compact"), rf":,{{}}[\]\x00-\x1f{escaped(quote_start)}"
    keys = BareKeys(rf"^[^ {barred}][^{barred}]*$", "^$|:.*,", b":")
    braces = Braces(keys, marks.node(r"\{"), NOTHING_TO_READ, *map(marks.node, (",", ":", r"\}")))
    return Syntax((braces,), marks.brackets(), markers=Markers(quote, quote))


def _pairs(pairs: Pairs, inner: Syntax, special: SpecialTokens) -> Syntax:
    key_ends = (pairs.before_value, pairs.before_json or pairs.before_value)
    before_key, after_value, before_value, before_json = (
        spell_marker(marker, special) for marker in (pairs.before_key, pairs.after_value, *key_ends)
    )
    values = Syntax(
        markers=Markers(before_value, after_value),
        json_markers=Markers(before_json, after_value),
        inner=inner,
        words=(json.dumps, repr) if pairs.python_words else (json.dumps,),
    )
    keys = BareKeys(
        rf"^[^\x00-\x1f{escaped(key_ends[0][0] + key_ends[1][0])}]+$",
        "|".join(["^$", *map(re.escape, key_ends)]),
        before_value[:1] + before_json[:1],
    )
    lead = word(before_key)
    return Syntax((Braces(keys, NOTHING_TO_READ, lead, lead, NOTHING_TO_READ, NOTHING_TO_READ),), inner=values)


class _Marks:
    """Punctuation with the whitespace around it, as lexemes."""

    def __init__(self, spacing: str) -> None:
        self._gap = _GAP if spacing == "flexible" else ""
        self._after = " " if spacing == "spaced" else self._gap
        self.comma = f"{self._gap},{self._after}"

    def node(self, pattern: str) -> Node:
        ends_in_gap = bool(self._gap) and pattern.endswith((self._gap, " ?"))
        return start_of(pattern_strings(f"^{pattern}$"), RAW, _NOT_SPACE if ends_in_gap else None)

    def braces(self, keys: Quotes) -> Braces:
        gap, quote = self._gap, keys.quote.decode()
        patterns = (r"\{", gap + quote, self.comma + quote, f"{gap}:{self._after}", rf"{gap}\}}")
        return Braces(keys, *map(self.node, patterns))

    def brackets(self) -> Brackets:
        return Brackets(*map(self.node, (rf"\[{self._gap}", self.comma, rf"{self._gap}\]", r"\]")))


def _noted(node: Any, text: str) -> Noted:
    return Noted(node, Note(text))


def _numerals(value: int | float, plain_integers: bool) -> list[bytes]:
    """A number as the schema wrote it, and a whole one also with and without its `.0`."""
    if value % 1:
        return [spell(value), spell(value).replace(b"e-0", b"e-")]
    if abs(value) > 2**53:  # up here, an integer and a double that look alike are different numbers
        return [spell(value)]
    return [spell(value), b"%d" % value, *([] if plain_integers else [b"%d.0" % value])]
