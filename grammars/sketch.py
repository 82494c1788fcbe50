"""A walk ahead through a grammar, byte by byte, for guessing what a model will write. It knows no encoding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from strictcall.grammars.forcing import forced_bytes
from strictcall.grammars.masks.lexeme import Counted, State
from strictcall.grammars.masks.positions import Node, Position, Special, Step, after_special, merged, next_bytes
from strictcall.grammars.masks.words import Words

_MOST_WORDS = 1024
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
        after = (
            after_special(self.positions, piece) if isinstance(piece, int) else Step(self.positions, piece).positions
        )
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


def _ways(positions: tuple[Position, ...] | list[Position]) -> Iterator[Way]:
    for node, then in positions:
        if isinstance(node, Special):
            yield from map(Way, sorted(node.tokens))
        elif isinstance(node, Words) and len(node.words) <= _MOST_WORDS:
            begun = node.text
            yield from (
                Way(word[len(begun) :], word) for word in node.words.ordered if word.startswith(begun) and word != begun
            )
        elif isinstance(node, State | Counted):
            yield from _ways(then.ahead()) if node.accepting else _way_out(node)


def _way_out(node: Node) -> Iterator[Way]:
    """The byte that is nearest to the lexeme's end, if just one is."""
    state = node.state if isinstance(node, Counted) else node
    assert isinstance(state, State)
    needs = {byte: (not after.final, after.need(0)) for byte in _PRINTABLE if (after := state.step(byte))}
    least = min(needs.values(), default=None)
    if len(nearest := [byte for byte, need in needs.items() if need == least]) == 1:
        yield Way(bytes(nearest))
