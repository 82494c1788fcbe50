"""Reads tokens back as text and captures, by the grammar's own structure."""

from __future__ import annotations

import codecs
from collections.abc import Iterable
from dataclasses import dataclass

from strictcall.grammars.composition import Closed, Opened
from strictcall.grammars.masks.positions import Mark, Position, Special, Step, merged
from strictcall.grammars.vocabulary import Vocabulary


@dataclass(frozen=True, slots=True)
class Written:
    text: str


Piece = Opened | Closed | Written
Trail = tuple[object, ...]  # the bytes and marks that one reading has passed and not yet reported


class Reader:
    """While the text can be read in several ways, only what all of them agree on is reported."""

    def __init__(self, positions: Iterable[Position], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._readings: dict[Trail, list[Position]] = {}
        self._keep((), positions)

    def feed(self, token: int) -> list[Piece]:
        """Raises ValueError on a token that the grammar does not allow."""
        if not 0 <= token < self._vocabulary.width:
            raise ValueError(f"the vocabulary has no token {token}")
        before, self._readings = self._readings, {}
        text = self._vocabulary.tokens[token]
        for trail, positions in before.items():
            self._read(trail, merged(positions), b"", 0, token)
            if text:
                self._read(trail, merged(positions), text, 0, None)
        if not self._readings:
            self._readings = before
            raise ValueError(f"the grammar does not allow token {token} here")
        if token in self._vocabulary.stop_tokens:
            return self._report(next(iter(self._readings)))
        return self._report(self._agreed())

    def finish(self) -> list[Piece]:
        """What was held back when the text was cut, as the first of its readings has it."""
        return self._report(next(iter(self._readings)))

    def _agreed(self) -> Trail:
        first, *others = self._readings
        length = next(
            (at for at, item in enumerate(first) if any(each[at : at + 1] != (item,) for each in others)), None
        )
        return first[:length]

    def _read(
        self, trail: Trail, positions: tuple[Position, ...] | list[Position], data: bytes, at: int, token: int | None
    ) -> None:
        """Read `data` from `at` or, with no data, the whole token."""
        step = Step(positions, data, at)
        if data:
            self._keep(trail + tuple(data[at:]), step.positions)
        for node, then in step.positions if not data else ():
            if isinstance(node, Special) and token in node.tokens:
                self._keep(trail, then.ahead())
        for mark, then, end in step.marks:
            self._read((*trail, *data[at:end], mark.meaning), then.ahead(), data, end, token)

    def _keep(self, trail: Trail, positions: Iterable[Position]) -> None:
        for node, then in positions:
            if isinstance(node, Mark):
                self._keep((*trail, node.meaning), then.ahead())
            else:
                self._readings.setdefault(trail, []).append((node, then))

    def _report(self, agreed: Trail) -> list[Piece]:
        size, known = len(agreed), set[Position]()
        readings, self._readings = self._readings, {}
        for trail, positions in readings.items():  # of readings that have met again, the first stands
            if trail[:size] == agreed and (own := [position for position in positions if position not in known]):
                self._readings[trail[size:]] = own
                known.update(own)
        pieces: list[Piece] = []
        run = bytearray()
        for item in (*agreed, None):
            if isinstance(item, int):
                run.append(item)
                continue
            if text := self._decoder.decode(run):
                pieces.append(Written(text))
            run.clear()
            if isinstance(item, Opened | Closed):
                pieces.append(item)
        return pieces
