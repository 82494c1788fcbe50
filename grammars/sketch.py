"""A walk ahead through a grammar, byte by byte, for guessing what a model will write. It knows no encoding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from strictcall.grammars.forcing import encode_after, forced_bytes
from strictcall.grammars.masks.lexeme import Counted, State
from strictcall.grammars.masks.positions import (
    NOTHING_TO_READ,
    Position,
    Special,
    Step,
    after_special,
    merged,
    next_bytes,
)
from strictcall.grammars.masks.stand_ins import around_stand_in
from strictcall.grammars.masks.words import Words
from strictcall.grammars.pace import give_way
from strictcall.grammars.vocabulary import Vocabulary

_MOST_WORDS = 1024
_CONTEXT = 8  # tokens that may change how the text after them is split
_PRINTABLE = range(0x20, 0x7F)


class Way(NamedTuple):
    """A fixed text, or a token by its id, that may come next. `word` is the name, key or constant that it completes."""

    piece: bytes | int
    word: bytes = b""


@dataclass(frozen=True)
class Sketch:
    positions: tuple[Position, ...]

    def after(self, piece: bytes | int) -> Sketch | None:
        """None if the grammar does not allow it."""
        give_way()
        here = self.positions
        after = after_special(here, piece) if isinstance(piece, int) else Step(here, piece).positions
        return Sketch(merged(after)) if after else None

    def forced(self) -> tuple[bytes, Sketch]:
        text, positions = forced_bytes(self.positions)
        return text, Sketch(positions)

    def freedom(self) -> Literal["text", "some", "none"]:
        """Whether the writer is in prose or a string, in a value such as a number, or between fixed texts."""
        count = len(next_bytes([each for each in self.positions if not isinstance(each[0], Words)]))
        return "text" if count > len(_PRINTABLE) else "some" if count >= 10 else "none"

    def ways(self) -> list[Way]:
        """Every fixed text that may follow here, or once the value in hand has ended by the shortest way."""
        return list(dict.fromkeys(_ways(self.positions)))


def split_pieces(pieces: Iterable[bytes | int], before: list[int], vocabulary: Vocabulary) -> list[int]:
    """The tokens that a model would write these pieces with, after those `before`."""
    tokens, text = list(before), b""
    for piece in (*pieces, None):
        if isinstance(piece, bytes):
            text += piece
            continue
        while text:
            plain, special, text = around_stand_in(text)
            tokens += encode_after(tokens[-_CONTEXT:], plain, vocabulary) + ([] if special is None else [special])
        tokens += [] if piece is None else [piece]
    return tokens[len(before) :]


def _ways(positions: Iterable[Position]) -> Iterator[Way]:
    for node, then in positions:
        if isinstance(node, Special):
            yield from map(Way, sorted(node.tokens))
        elif isinstance(node, Words) and len(node.words) <= _MOST_WORDS:
            words = (word for word in node.words.ordered if word.startswith(node.text) and word != node.text)
            yield from (Way(word.removeprefix(node.text), word) for word in words)
        elif isinstance(node, State | Counted):
            yield from _ways(then.ahead()) if node.accepting else _way_out(node)
        elif node is NOTHING_TO_READ:
            yield from _ways(then.ahead())


def _way_out(node: State | Counted) -> Iterator[Way]:
    """The byte that is nearest to the lexeme's end, if just one is."""
    give_way()
    state = node.state if isinstance(node, Counted) else node
    needs = {byte: (not after.final, after.need(0)) for byte in _PRINTABLE if (after := state.step(byte))}
    least = min(needs.values(), default=None)
    if len(nearest := [byte for byte, need in needs.items() if need == least]) == 1:
        yield Way(bytes(nearest))
