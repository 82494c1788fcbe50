"""How strings, keys and numbers are set off: by quotes with escapes, by markers around raw text, or not at all."""

from __future__ import annotations

import re

from strictcall.grammars.encoding.notes import Note, as_string_content, from_python_string
from strictcall.grammars.languages.language import Language, Strings
from strictcall.grammars.languages.patterns import pattern_strings, texts_without
from strictcall.grammars.masks.lexeme import start_of
from strictcall.grammars.masks.recording import Cursor
from strictcall.grammars.masks.spelling import RAW, Style
from strictcall.grammars.masks.stand_ins import around_stand_in
from strictcall.grammars.masks.words import word

RAW_TEXT = Note('"', as_string_content)

_ANY_BYTE = frozenset(range(256))
_NOT_DIGITS = _ANY_BYTE - frozenset(b"0123456789")
_SURROGATE = re.compile("[\ud800-\udfff]")


def numeral_start(numerals: Strings, is_nested: bool = True) -> Cursor:
    """No digit follows a number inside a container, which spares trying to end it at each one."""
    return start_of(numerals, RAW, _NOT_DIGITS if is_nested else _ANY_BYTE)


class Quotes:
    """Can spell any string. A key's opening quote counts as punctuation."""

    def __init__(self, quote: bytes, is_python: bool = False) -> None:
        self.any, self.plain = Style(quote, is_python), Style(quote, is_python, "plain")
        self.canonical = Style(quote, is_python, "canonical")
        self.quote = quote
        self.note = Note("", from_python_string(quote.decode()))
        self.key_note = self.note._replace(text='"')

    def spell(self, text: str) -> bytes:
        return self.quote + self.canonical.spell(text) + self.quote

    def spell_key(self, name: str) -> bytes:
        return self.canonical.spell(name) + self.quote

    def key_start(self, names: Language) -> Cursor:
        return names.derived(_after_quote, self.canonical)


def _after_quote(names: Language, style: Style) -> Cursor:
    start = start_of(Strings(names), style).step(style.quote[0])
    assert start is not None
    return start


class Raw:
    """Text without escapes. Of the strings that a schema leaves open, it holds those of `language`."""

    def __init__(self, language: Language, endings: bytes) -> None:
        self._language, self._endings = language, frozenset(endings)

    def can_spell(self, text: str) -> bool:
        """Whether it can hold a string that the schema lists."""
        return not _SURROGATE.search(text)

    def writable(self, strings: Strings) -> Strings:
        language, low, high = strings
        return Strings(language.derived(Language.__and__, self._language), low, high)

    def start(self, strings: Strings) -> Cursor:
        return start_of(self.writable(strings), RAW, self._endings)


class Markers(Raw):
    """Raw text between two markers. Only a constant can hold the closing one, as the grammar knows where it ends."""

    def __init__(self, opening: bytes, closing: bytes) -> None:
        is_text = around_stand_in(closing)[1] is None  # no text is taken for a special token
        super().__init__(texts_without(((closing.rstrip() or closing).decode(),) if is_text else ()), closing[:1])
        self.opening, self.closing = opening, closing
        self.opener, self.closer = word(opening), word(closing)

    def spell(self, text: str) -> bytes:
        return self.opening + text.encode() + self.closing


class BareKeys(Raw):
    """An undeclared key matches `pattern`. A declared one is any that does not match `misread`."""

    key_note = RAW_TEXT

    def __init__(self, pattern: str, misread: str, endings: bytes) -> None:
        super().__init__(pattern_strings(pattern).language, endings)
        self._misread = re.compile(f"{misread}|{_SURROGATE.pattern}", re.DOTALL)

    def can_spell(self, text: str) -> bool:
        return not self._misread.search(text)

    def spell_key(self, name: str) -> bytes:
        return name.encode()

    def key_start(self, names: Language) -> Cursor | None:
        strings = Strings(names)
        return None if self.writable(strings).language.is_empty else self.start(strings)
