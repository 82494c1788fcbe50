"""A string whose content a Lark grammar steers. Our lexeme reads the spelling, and llguidance what it spells."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from strictcall.grammars.languages.lark import FIRST_TOKEN, LarkGrammar, Parse, tokenizer_of
from strictcall.grammars.masks.positions import Found, Step, Then
from strictcall.grammars.masks.recording import Cursor
from strictcall.grammars.masks.spelling import ASCII, Style
from strictcall.grammars.masks.subtrie import Shared, Subtrie

_SOME_ESCAPE, _NO_CONTENT = 256, 257  # how a token's content can begin, besides with a byte


class _Escapes:
    def __init__(self, style: Style) -> None:
        self.characters = {text: bytes([code]) for code in range(ASCII) if len(text := style.spell(chr(code))) > 1}
        self._meanings = self.characters | {style.quote: b""}
        self._pattern = re.compile(b"|".join([*map(re.escape, self._meanings), rb"\\.*"]), re.DOTALL)

    def undo(self, text: bytes) -> tuple[bytes, bytes]:
        """The content, and an end that is no whole escape."""
        if not self.characters or not (found := self._pattern.findall(text)):
            return text, b""
        unfinished = b"" if found[-1] in self._meanings else found[-1]
        return self._pattern.sub(lambda match: self._meanings.get(match[0], b""), text), unfinished


_escapes = cache(_Escapes)


class Contents:
    """A vocabulary as llguidance sees it: what each token adds to a string. It leaves out the `irregular` ones."""

    def __init__(self, spellings: list[bytes], style: Style) -> None:
        undone = list(map(_escapes(style).undo, spellings))
        self.irregular = frozenset(token for token, (_, unfinished) in enumerate(undone) if unfinished)
        self.tokenizer = tokenizer_of([b"" if rest or b"\xff" in text else text for text, rest in undone])
        self.firsts = np.array([text[0] if text else _SOME_ESCAPE for text, _ in undone])
        self.firsts[[text[:1] == style.quote for text in spellings]] = _NO_CONTENT


def contents_of(shared: Shared, style: Style) -> Contents:
    """The first call for a vocabulary takes a good part of a second."""
    return shared.lasting.get(style) or shared.lasting.setdefault(style, Contents(shared.spellings, style))


class Steered(NamedTuple):
    """`style` is canonical. The nodes of one string share a `parse`, once there is `text`."""

    cursor: Cursor
    style: Style
    grammar: LarkGrammar
    is_open: bool
    text: bytes = b""
    unfinished: bytes = b""  # an escape
    parse: Parse | None = None

    @property
    def nbytes(self) -> int | None:
        return None if self.text else self.cursor.nbytes

    def feed(self, at: int, then: Then, step: Step) -> None:
        target, ends = self.cursor.run(step.data, at)
        parse, escapes = self.parse or Parse(self.grammar), _escapes(self.style)
        for end in ends:
            if parse.may_end(self.text, escapes.undo(self.unfinished + step.data[at:end])[0]):
                step.go_on(then.ahead(), end)
        if target is not None:
            more, unfinished = escapes.undo(self.unfinished + step.data[at:])
            ways = (
                [each for text, each in escapes.characters.items() if text.startswith(unfinished)]
                if unfinished
                else [b""]
            )
            if any(parse.may_go_on(self.text, more + way) for way in ways):
                text = self.text + more
                node = Steered(target, self.style, self.grammar, True, text, unfinished, parse if text else None)
                step.positions.append((node, then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        inside, rest = self.cursor.split(trie)
        following = Found(recorded=found.recorded)
        if rest is not None:
            following.go_on(then, rest)
        found.marks += following.marks
        if not self.is_open or self.unfinished or trie is not trie.shared.root:
            found.doubts |= following.everything().union(inside)
            return

        shared, parse = trie.shared, self.parse or Parse(self.grammar)
        contents = contents_of(shared, self.style)
        mask = np.frombuffer(parse.mask(self.text, contents.tokenizer), np.uint8)
        sure = mask[FIRST_TOKEN // 8 :][: shared.row_bytes] & np.frombuffer(shared.row((inside,)), np.uint8)
        found.sets.append(shared.bit_set(sure))

        others = np.fromiter(following.everything() | contents.irregular, np.int64)
        others = others[sure[others >> 3] >> (others & 7) & 1 == 0]
        if not parse.may_end(self.text, b""):
            may_begin = np.unpackbits(mask[:32], bitorder="little")
            escaped = list(b"".join(_escapes(self.style).characters.values()))
            others = others[np.append(may_begin, [may_begin[escaped].any(), False])[contents.firsts[others]] > 0]
        found.doubts = found.doubts.union(others.tolist())
