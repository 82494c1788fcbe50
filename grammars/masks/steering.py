"""A string whose content a Lark grammar steers. Our lexeme reads the spelling, and llguidance what it spells."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from strictcall.grammars.languages.lark import END, FIRST_TOKEN, LarkGrammar, Parse, tokenizer_of
from strictcall.grammars.masks.positions import Found, Step, Then
from strictcall.grammars.masks.recording import Cursor
from strictcall.grammars.masks.spelling import ASCII, Style
from strictcall.grammars.masks.subtrie import Shared, Subtrie
from strictcall.grammars.pace import give_way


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
    """A vocabulary as llguidance sees it: what each token adds to a string.

    A token that ends within an escape stands as if that became a backslash, so a mask that bars it is in doubt.
    """

    def __init__(self, spellings: list[bytes], style: Style) -> None:
        undone = list(map(_escapes(style).undo, spellings))
        self.unfinished = np.flatnonzero([rest for _, rest in undone])
        texts = [text + rest if rest in (b"", b"\\") else b"" for text, rest in undone]
        self.tokenizer = tokenizer_of([b"" if b"\xff" in text else text for text in texts])
        self.firsts = np.array([undone[token][0][:1] or b"\0" for token in self.unfinished]).view(np.uint8)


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
        give_way()
        inside, rest = self.cursor.split(trie)
        if not self.is_open or self.unfinished or trie is not trie.shared.root:
            following = Found(recorded=found.recorded)
            if rest is not None:
                following.go_on(then, rest)
            found.doubts |= following.everything().union(inside)
            found.marks += following.marks
            return

        shared, parse = trie.shared, self.parse or Parse(self.grammar)
        contents = contents_of(shared, self.style)
        mask = np.frombuffer(parse.mask(self.text, contents.tokenizer), np.uint8)
        spelled = np.frombuffer(shared.row((inside,)), np.uint8)
        sure = mask[FIRST_TOKEN // 8 :][: shared.row_bytes] & spelled
        found.sets.append(shared.bit_set(sure))
        tokens, firsts = contents.unfinished, contents.firsts
        doubtful = _has(spelled, tokens) & ~_has(sure, tokens) & (_has(mask, firsts) | (firsts == 0))
        found.doubts = found.doubts.union(tokens[doubtful].tolist())

        if rest is not None:
            endings = rest.memo.get(self.style) or rest.remember(
                self.style, _endings(rest, self.style), 200 * len(rest.nodes)
            )
            ended = [
                node
                for first, group in endings
                if first is None or mask[first >> 3] >> (first & 7) & 1
                for node in parse.ending(self.text, group)
            ]
            if below := shared.subtrie(ended):
                found.go_on(then, below)


def _has(bits: np.ndarray, places: np.ndarray) -> np.ndarray:
    return bits[places >> 3] >> (places & 7) & 1 == 1


def _endings(rest: Subtrie, style: Style) -> list[tuple[int | None, list[tuple[list[int], int]]]]:
    """The content that leads to each node where the string can end, grouped by its first byte."""
    arrays, groups = rest.shared.trie.arrays, defaultdict(list)
    for node in rest.nodes.tolist():
        spelling = rest.shared.spellings[arrays.tokens[arrays.token_starts[node]]]
        content = _escapes(style).undo(spelling[: arrays.depths[node]])[0]
        groups[content[0] if content else None].append(([*content, END], node))
    return list(groups.items())
