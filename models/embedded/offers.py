"""What might come next in a reply: text copied from the conversation, and the grammar's own fixed texts.

Nothing here says how likely an offer is. Each has a *kind*, a few coarse traits, and `Odds` learns what a kind is worth
with this model and these clients.
"""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from strictcall.grammars.sketch import Sketch, Way

MATCH_LENGTHS = (64, 32, 16, 12, 8, 6, 5, 4, 3, 2)
QUESTION_BYTES = 400  # The end of the prompt stands for what was asked.
MOST_MARKS, MOST_LISTED = 4, 32
PIECE = re.compile(rb"\s{0,64}(?:[A-Za-z0-9\x80-\xf7]{1,16}|\S)")
STEM = re.compile(rb"([A-Za-z][a-z]{2,4})[a-z]*")
LAST_WORD = re.compile(rb"[A-Za-z0-9]*\Z")


class Offer(NamedTuple):
    piece: bytes | int
    kind: Hashable
    after: Sketch


class Offers:
    def __init__(self, prompt: bytes, stop_tokens: frozenset[int]) -> None:
        self._prompt, self._stop_tokens = prompt, stop_tokens
        self._question = prompt[-QUESTION_BYTES:].lower()

    def at(self, sketch: Sketch, text: bytearray) -> Iterator[Offer]:
        """`text` is the prompt and the reply, up to the sketch's place."""
        freedom, all_ways = sketch.freedom(), sketch.ways()
        ways = [way for way in all_ways if way.piece not in self._stop_tokens]
        place = "start" if len(text) == len(self._prompt) else (freedom, len(ways) < len(all_ways))
        copied, length = _copy(text)
        join = (_link(text, copied), text[-1:].isalnum()) if freedom != "none" else None

        for way, traits in self._likeliest_words([way for way in ways if way.word], text):
            if after := sketch.after(way.piece):
                yield Offer(way.piece, ("word", place, join, traits), after)
        for way in [way for way in ways if not way.word][:MOST_MARKS]:
            if after := sketch.after(way.piece):
                which = len(ways) > 1 and isinstance(way.piece, bytes) and way.piece  # One byte, such as a comma.
                yield Offer(way.piece, ("mark", place, join, which), after)
        if copied and (after := sketch.after(copied)):
            yield Offer(copied, ("copy", place, join, length), after)

    def _likeliest_words(self, ways: list[Way], text: bytearray) -> Iterator[tuple[Way, Hashable]]:
        """The word that has most in common with the question, and the one that the prompt lists first."""
        if not ways:
            return
        mentions = {way: self._mention(way.word) for way in ways}
        mentioned = max(ways, key=mentions.__getitem__)
        first = self._first_listed(ways, text) if len(ways) <= MOST_LISTED else mentioned
        for way in dict.fromkeys((first, mentioned)):
            lead = mentions[way] - max((mentions[other] for other in ways if other != way), default=0)
            shape = way.word[:1].isalnum(), way.word[-1:].isalnum()  # It tells names, keys and constants apart.
            yield way, (shape, way == first, lead > 0, lead < 0)

    def _mention(self, word: bytes) -> float:
        """How many parts of a word the question has. Of two with as many, the shorter word wins."""
        stems = STEM.findall(word)
        found = sum(stem.lower() in self._question for stem in stems)
        return found + found / (len(stems) + 1)

    def _first_listed(self, ways: list[Way], text: bytearray) -> Way:
        """Many tools may have a key of the same name, so look near the rarest of these."""
        prompt = self._prompt
        # With the mark before it, a name is seldom found in a description.
        names = {way: bytes(text[-1:]) + way.word if way.piece == way.word else way.word for way in ways}
        anchor = max(prompt.find(min(names.values(), key=lambda name: prompt.count(name) or len(prompt))), 0)

        def place(way: Way) -> int:
            places = (prompt.rfind(names[way], 0, anchor), prompt.find(names[way], anchor))
            return min((at for at in places if at >= 0), key=lambda at: abs(at - anchor), default=len(prompt))

        return min(ways, key=place)


def _copy(text: bytearray) -> tuple[bytes, int]:
    """The word or mark that last followed the longest known ending of `text`, and that ending's length."""
    for length in MATCH_LENGTHS:
        if (at := text.rfind(text[-length:], 0, -1)) >= 0 and (match := PIECE.match(text, at + length)):
            return bytes(match[0]), length
    return b"", 0


def _link(text: bytearray, piece: bytes) -> Hashable:
    """How a piece would join the text before it."""
    if not piece[-1:].isalnum():
        return "mark" if piece else "nothing"
    if piece[:1].isalnum():
        return "no space"
    last = LAST_WORD.findall(text[-16:])[0]
    return "capitals", last[:1].isupper(), piece.lstrip()[:1].isupper()
