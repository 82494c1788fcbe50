"""Reads tokens back as text and captures, by the grammar's own structure."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from strictcall.grammars.composition import Closed, Opened
from strictcall.grammars.encoding.notes import Note, Translator
from strictcall.grammars.masks.positions import Position
from strictcall.grammars.masks.readings import Readings, Trail
from strictcall.grammars.masks.words import Words
from strictcall.grammars.vocabulary import Vocabulary


@dataclass(frozen=True, slots=True)
class Written:
    text: str


Piece = Opened | Closed | Written
Known = dict[tuple[tuple[Position, ...], int], tuple[Trail, list[Position]]]
"""For the positions before a token, and the token: the trail that it leaves, and the positions after it."""

_NO_CAPTURES = frozenset({int, Note})
_MOST_KNOWN = 4096


class Reader:
    """While the text can be read in several ways, only what all of them agree on is reported.

    A schema's value is reported as JSON, whatever its encoding.
    """

    def __init__(
        self, positions: Iterable[Position], vocabulary: Vocabulary, by_id: frozenset[int], known: Known
    ) -> None:
        """`by_id` has the tokens that the grammar can take whole. All its readers share `known`."""
        self._vocabulary, self._by_id, self._known = vocabulary, by_id, known
        self._readings, self._translator = Readings(positions), Translator()

    def feed(self, token: int) -> list[Piece]:
        """Raises ValueError on a token that the grammar does not allow."""
        if not 0 <= token < self._vocabulary.width:
            raise ValueError(f"the vocabulary has no token {token}")
        if token in self._vocabulary.stop_tokens:
            self._read(token)
            return self.finish()
        return self._report(self._trail_of(token))

    def finish(self) -> list[Piece]:
        """What was held back when the text was cut, as the first of its readings has it."""
        return self._report(self._readings.take_first())

    def _trail_of(self, token: int) -> Trail:
        """Most tokens of a call spell fixed words, and come again in the next call. Those of a value seldom do."""
        readings, here = self._readings, self._readings.settled
        step = (tuple(here), token) if here and type(here[0][0]) is Words else None
        if step and (known := self._known.get(step)):
            trail, readings.settled = known
            return trail
        self._read(token)
        trail = readings.take_agreed()
        if step and readings.settled and len(self._known) < _MOST_KNOWN:
            self._known[step] = trail, readings.settled
        return trail

    def _read(self, token: int) -> None:
        if not self._readings.feed(self._vocabulary.spellings[token], token if token in self._by_id else None):
            raise ValueError(f"the grammar does not allow token {token} here")

    def _report(self, trail: Trail) -> list[Piece]:
        if _NO_CAPTURES.issuperset(map(type, trail)):
            return [Written(text)] if (text := self._translator.translate(trail)) else []
        pieces: list[Piece] = []
        for is_capture, items in groupby(trail, lambda item: isinstance(item, Opened | Closed)):
            if is_capture:
                pieces += items  # type: ignore[arg-type]
            elif text := self._translator.translate(items):
                pieces.append(Written(text))
        return pieces
