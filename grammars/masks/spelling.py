"""How characters are written as bytes: a small automaton that reads bytes and reports characters.

It reports *atoms*: each ASCII character is its own, and the others are grouped as far as the language allows. Most
languages treat all non-ASCII characters alike, so a handful of these automata serve every pattern.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from strictcall.grammars.jsontext import spell
from strictcall.grammars.languages.language import Language

# An entry of the table is a state, or one of these, or FIRST_ATOM - atom.
DEAD, CLOSE, FIRST_ATOM = -1, -2, -3
BETWEEN = 0  # the state between two characters
ASCII = 128


class Style(NamedTuple):
    """A string in quotes, as JSON or Python writes it.

    `plain` has no numeric escape for printable ASCII. `canonical` has one spelling for each character, so that equal
    strings are equal bytes.
    """

    quote: bytes
    is_python: bool = False
    escapes: Literal["any", "plain", "canonical"] = "any"

    def spell(self, text: str) -> bytes:
        """Canonically, without the quotes."""
        if self.is_python:
            return text.translate(_python_escapes(self.quote)).encode("utf-8", "backslashreplace")
        return spell(text)[1:-1] if self.quote else text.encode()


RAW = Style(b"")  # UTF-8, with no quotes


@cache
def _python_escapes(quote: bytes) -> dict[int, str]:
    return {code: repr(chr(code))[1:-1] for code in range(ASCII)} | {quote[0]: "\\" + quote.decode()}


class Spelling(NamedTuple):
    table: np.ndarray  # int32 [states, 256]
    atom_starts: np.ndarray  # a state may still become atoms[atom_starts[state] : atom_starts[state + 1]]
    atoms: np.ndarray
    start: int


def spelling_for(language: Language, style: Style) -> tuple[Spelling, np.ndarray]:
    """The automaton, and the language's column for each of its atoms."""
    cuts, classes = language.cuts, language.classes
    first = bisect_right(cuts, ASCII) - 1
    atom_of: dict[int, int] = {}
    atoms = tuple([atom_of.setdefault(column, ASCII + len(atom_of)) for column in classes[first:]])
    columns: list[int] = []
    for column, end in zip(classes, (*cuts[1 : first + 1], ASCII), strict=False):
        columns += [column] * (end - len(columns))
    return _spelling((ASCII, *cuts[first + 1 :]), atoms, style), np.array([*columns, *atom_of], np.int32)


Row = dict[int, int]


@dataclass(frozen=True, eq=False)
class Place:
    """One digit of a code point: the bytes that spell each of its values, from the lowest up."""

    digits: dict[int, bytes]
    weight: int

    @cached_property
    def most(self) -> int:
        return max(self.digits) * self.weight


@cache
def _hex(weight: int, first: int = 0, last: int = 15) -> Place:
    return Place({value - first: b"%x%X" % (value, value) for value in range(first, last + 1)}, weight)


@cache
def _tail(weight: int, first: int = 0x80, last: int = 0xBF) -> Place:
    return Place({byte - 0x80: bytes([byte]) for byte in range(first, last + 1)}, weight)


def _fixed(character: str) -> Place:
    return Place({0: character.encode()}, 0)


_HEX_WORD = (_hex(0x1000), _hex(0x100), _hex(0x10), _hex(1))
_SURROGATE_PAIR = (
    *(_hex(1 << 18, 0x8, 0xB), _hex(1 << 14), _hex(1 << 10)),
    *(_fixed("\\"), _fixed("u"), _hex(0, 0xD, 0xD), _hex(0x100, 0xC, 0xF), _hex(0x10), _hex(1)),
)
# These lead bytes narrow the second byte, which rules out overlong forms, surrogates and what lies past Unicode.
_SECOND_BYTES = {0xE0: (0xA0, 0xBF), 0xED: (0x80, 0x9F), 0xF0: (0x90, 0xBF), 0xF4: (0x80, 0x8F)}


class _Builder:
    def __init__(self, cuts: tuple[int, ...], atoms: tuple[int, ...]) -> None:
        self._cuts, self._atoms = (*range(ASCII), *cuts), (*range(ASCII), *atoms)
        self._uniform: dict[tuple[int, tuple[Place, ...]], int] = {}
        self.states: dict[tuple[tuple[int, int], ...], int] = {}

    def state(self, row: Row) -> int:
        return self.states.setdefault(tuple(row.items()), len(self.states) + 1)

    def utf8(self) -> Row:
        row = {}
        for lead in range(0xC2, 0xF5):
            tails = 1 + (lead >= 0xE0) + (lead >= 0xF0)
            second = _tail(64 ** (tails - 1), *_SECOND_BYTES.get(lead, ()))
            others = [_tail(64**power) for power in reversed(range(tails - 1))]
            row[lead] = self._entry((lead & (0x3F >> tails)) << (6 * tails), (second, *others))
        return row

    def json_escapes(self, plain: bool) -> dict[bytes, int]:
        unicode = self._four_digits(plain, self._row(0x10000, _SURROGATE_PAIR))
        return {b"\\/": FIRST_ATOM - ord("/"), b"\\u": unicode}

    def python_escapes(self, plain: bool) -> dict[bytes, int]:
        letters = zip(b"abfv'\"", b"\a\b\f\v'\"", strict=True)
        planes = {b"\\U000%b" % bytes([digit]): plane for plane in range(1, 16) for digit in b"%x%X" % (plane, plane)}
        return {
            **{b"\\%c" % letter: FIRST_ATOM - code for letter, code in letters},
            b"\\x": self._two_digits(plain),
            b"\\u": self._four_digits(plain, {}),
            **{text: self._entry(plane << 16, _HEX_WORD) for text, plane in (planes | {b"\\U0010": 16}).items()},
        }

    def _two_digits(self, plain: bool) -> int:
        row = self._row(0, _HEX_WORD[2:])
        return self.state({byte: entry for byte, entry in row.items() if not (plain and byte in b"234567")})

    def _four_digits(self, plain: bool, surrogates: Row) -> int:
        after_0 = self._row(0, _HEX_WORD[1:]) | {ord("0"): self._two_digits(plain)}
        after_d = self._row(0xD000, (_hex(0x100, 0, 7), *_HEX_WORD[2:])) | surrogates
        firsts = {ord("0"): self.state(after_0)} | dict.fromkeys(b"dD", self.state(after_d))
        return self.state(self._row(0, _HEX_WORD) | firsts)

    def listed(self, spellings: dict[bytes, int]) -> Row:
        """The row that leads each of these spellings, none a prefix of another, to its entry."""
        row, longer = {}, dict[int, dict[bytes, int]]()
        for text, entry in spellings.items():
            if len(text) == 1:
                row[text[0]] = entry
            else:
                longer.setdefault(text[0], {})[text[1:]] = entry
        return row | {byte: self.state(self.listed(rest)) for byte, rest in longer.items()}

    def _row(self, base: int, places: tuple[Place, ...]) -> Row:
        place, rest = places[0], places[1:]
        entries = {text: self._entry(base + value * place.weight, rest) for value, text in place.digits.items()}
        return {byte: entry for text, entry in entries.items() for byte in text}

    def _entry(self, base: int, places: tuple[Place, ...]) -> int:
        """Where a character goes that is `base` plus whatever the remaining digits add."""
        first = bisect_right(self._cuts, base) - 1
        if not places:
            return FIRST_ATOM - self._atoms[first]
        highest = base + sum([place.most for place in places])
        if bisect_right(self._cuts, highest) - 1 != first:
            return self.state(self._row(base, places))
        key = (self._atoms[first], places)
        if key not in self._uniform:
            self._uniform[key] = self.state(self._row(base, places))
        return self._uniform[key]


@lru_cache(maxsize=64)
def _spelling(cuts: tuple[int, ...], atoms: tuple[int, ...], style: Style) -> Spelling:
    builder = _Builder(cuts, atoms)
    spellings = {style.spell(chr(code)): FIRST_ATOM - code for code in range(ASCII)}
    if style.quote and style.escapes != "canonical":
        spellings = {text: entry for text, entry in spellings.items() if len(text) <= 2}
        spellings |= (builder.python_escapes if style.is_python else builder.json_escapes)(style.escapes == "plain")
    between = builder.listed(spellings) | builder.utf8() | dict.fromkeys(style.quote, CLOSE)
    start = builder.state({style.quote[0]: BETWEEN}) if style.quote else BETWEEN

    table = np.full((len(builder.states) + 1, 256), DEAD, np.int32)
    table[BETWEEN, list(between)] = list(between.values())
    reach: list[set[int]] = [set()]
    for state, row in enumerate(builder.states, 1):  # a state leads only to those made before it
        row_bytes, entries = zip(*row, strict=True)
        table[state, row_bytes] = entries
        reach.append(set().union(*(reach[entry] if entry >= 0 else {FIRST_ATOM - entry} for entry in set(entries))))
    atom_starts = np.cumsum([0, *map(len, reach)], dtype=np.int32)
    return Spelling(table, atom_starts, np.array([atom for each in reach for atom in each], np.int32), start)
