"""A plain, slow twin of the matcher, to test it against: it tries every token, byte by byte, and caches nothing."""

from strictcall.grammars.grammar import Grammar
from strictcall.grammars.masks.positions import Position, Step, after_special


class Twin:
    def __init__(self, grammar: Grammar) -> None:
        self._vocabulary = grammar.vocabulary
        self._positions = list(grammar.first_positions())

    def allowed(self) -> set[int]:
        return {token for token in range(self._vocabulary.width) if self._after(token)}

    def advance(self, token: int) -> bool:
        after = self._after(token)
        self._positions = after or self._positions
        return bool(after)

    def _after(self, token: int) -> list[Position]:
        text = self._vocabulary.spellings[token]
        positions = self._positions if text else []
        for byte in text:
            positions = positions and Step(positions, bytes([byte])).positions
        return list(dict.fromkeys(positions + after_special(self._positions, token)))
