"""Guesses a reply's next tokens, piece by piece: at each point, the offer whose kind has held most often."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from strictcall.grammars import Matcher, Vocabulary
from strictcall.grammars.sketch import split_pieces
from strictcall.models.embedded.odds import Odds
from strictcall.models.embedded.offers import Offers

MOST_PIECES = 48


class _Bet(NamedTuple):
    """That `piece` comes next, if the text from `start` goes on with `lead`."""

    kind: Hashable
    start: int
    lead: bytes
    piece: bytes


class Guesser:
    """For one reply. It draws on that reply's own prompt and grammar, and on nothing else."""

    def __init__(self, prompt: Sequence[int], vocabulary: Vocabulary, odds: Odds) -> None:
        self._vocabulary, self._odds = vocabulary, odds
        self._text = bytearray(self._spell(prompt))
        self._offers = Offers(bytes(self._text), vocabulary.stop_tokens)
        self._written: list[int] = []
        self._bets: list[_Bet] = []

    def guess(self, matcher: Matcher, least_chance: float) -> list[int]:
        """As many tokens as will all be right with at least this chance."""
        text, start = self._text, len(self._text)
        pieces: list[bytes | int] = []
        sketch, chance = matcher.sketch(), 1.0
        while len(pieces) < MOST_PIECES:
            forced, sketch = sketch.forced()
            pieces.append(forced)
            text += forced
            if not (offers := list(self._offers.at(sketch, text))):
                break
            # Offers that are not taken are judged too, so a kind that has fallen out of favour can come back.
            self._bets += (_Bet(offer.kind, start, bytes(text[start:]), self._spell([offer.piece])) for offer in offers)
            best = max(offers, key=lambda offer: self._odds.chance(offer.kind))
            if (chance := chance * self._odds.chance(best.kind)) < least_chance:
                break
            pieces.append(best.piece)
            text += self._spell([best.piece])
            sketch = best.after
        del text[start:]
        return split_pieces(pieces, self._written, self._vocabulary)

    def follow(self, tokens: list[int]) -> None:
        """Takes what the model wrote, and settles the bets that it decides."""
        self._text += self._spell(tokens)
        self._written += tokens
        bets, self._bets = self._bets, []
        for bet in bets:
            expected = bet.lead + bet.piece
            written = self._text[bet.start : bet.start + len(expected)]
            if len(written) < len(expected) and expected.startswith(written):
                self._bets += [bet] * (len(written) > len(bet.lead))  # Otherwise the next guess makes it again.
            elif written.startswith(bet.lead):
                self._odds.count(bet.kind, written == expected)

    def _spell(self, pieces: Iterable[bytes | int]) -> bytes:
        """A special token that no grammar spells stands as a byte that no text has."""
        spellings = self._vocabulary.spellings
        return b"".join([piece if isinstance(piece, bytes) else spellings[piece] or b"\xff" for piece in pieces])
