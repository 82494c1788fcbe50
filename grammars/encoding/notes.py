"""How other encodings are read as JSON. In a reader's grammar, each node carries a note that says what it means."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from itertools import groupby
from json.encoder import encode_basestring
from typing import NamedTuple

from strictcall.grammars.masks.positions import Found, Mark, Node, Position, Special, Step, Then, ending_in
from strictcall.grammars.masks.readings import Readings
from strictcall.grammars.masks.subtrie import Subtrie

Convert = Callable[[str], tuple[str, str]]  # gives JSON text, and an end that must wait for more

_PYTHON_PIECE = re.compile(r"""['"]|[^\\'"]+|\\(?:x..|u....|U........|[^xuU])""")
_CHUNK = 16  # bytes read at once, since reading recurses at each note
_END = Special([0])


class Note(NamedTuple):
    """Here the JSON gains `text`. Up to the next note, what is read goes through `convert`, or is dropped."""

    text: str = ""
    convert: Convert | None = None

    def before(self, detail: None, outer: Then) -> list[Position]:
        return [(Mark(self), outer)]


def as_it_stands(text: str) -> tuple[str, str]:
    return text, ""


def as_string_content(text: str) -> tuple[str, str]:
    return encode_basestring(text)[1:-1], ""


def from_python_string(quote: str) -> Convert:
    return partial(_from_python_string, quote)


def _from_python_string(quote: str, text: str) -> tuple[str, str]:
    pieces, at = [], 0
    while match := _PYTHON_PIECE.match(text, at):
        piece, at = match[0], match.end()
        characters = codecs.decode(piece, "unicode_escape") if piece[0] == "\\" else piece
        pieces.append('"' if piece == quote else encode_basestring(characters)[1:-1])
    return "".join(pieces).encode("utf-8", "backslashreplace").decode(), text[at:]


VERBATIM = Note("", as_it_stands)


class Noted(NamedTuple):
    """A node, with a note that a reading passes just before it."""

    node: Node
    note: Note

    @property
    def nbytes(self) -> int | None:
        return self.node.nbytes

    def feed(self, at: int, then: Then, step: Step) -> None:
        step.marks += ((Mark(self.note), then.nested(reading, self.node), at),)

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        self.node.collect(trie, then, found)


def reading(node: Node, then: Then) -> list[Position]:
    return [(node, then)]


class Translator:
    """Turns the bytes and notes of a trail into text, piece by piece."""

    def __init__(self) -> None:
        self._convert, self._waiting, self._undecoded = VERBATIM.convert, "", b""

    def translate(self, trail: Iterable[object]) -> str:
        parts = []
        for kind, items in groupby(trail, type):
            if kind is Note:
                for text, self._convert in items:  # type: ignore[misc]
                    parts.append(text)  # type: ignore[has-type]
            elif self._convert is not None:
                data = self._undecoded + bytes(items)  # type: ignore[arg-type]
                text, used = codecs.utf_8_decode(data)
                (text, self._waiting), self._undecoded = self._convert(self._waiting + text), data[used:]
                parts.append(text)
        return "".join(parts)


class Translation:
    """Gives the JSON for the whole text of a value. One mask asks about many texts that differ only at their end."""

    def __init__(self, enter: Callable[[Then], list[Position]]) -> None:
        self._start = self._known = b"", Readings(enter(ending_in(_END))), Translator(), ""

    def __call__(self, data: bytes) -> str:
        known = self._known
        done, readings, translator, text = known if data.startswith(known[0]) else self._start
        readings, translator = copy(readings), copy(translator)
        for start in range(len(done), len(data), _CHUNK):
            if start > len(done) and _CHUNK < len(data) - start <= 2 * _CHUNK:
                self._known = data[:start], copy(readings), copy(translator), text
            readings.feed(data[start : start + _CHUNK])
            text += translator.translate(readings.take_agreed())
        readings.feed(b"", 0)
        return text + translator.translate(readings.take_first())
