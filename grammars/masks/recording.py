"""Nodes that remember the text which they read, for what no automaton holds.

Each resumes its `then` with the detail `(detail, text)`. A mask covers many tokens at once and cannot know their text,
so there the text is None: the answer must then allow all that any text would, and what hangs on it is doubtful.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from strictcall.grammars.masks.lexeme import LASTING_LENGTH, Counted, State
from strictcall.grammars.masks.positions import NOWHERE, Found, Mark, Outer, Position, Step, Then, merged
from strictcall.grammars.masks.subtrie import Subtrie
from strictcall.grammars.masks.words import Words

Cursor = State | Counted | Words


class Fresh(NamedTuple):
    """A lexeme that must differ from some words: an undeclared key, or a unique item.

    `rivals` are the words that begin with `text`, or None while a mask cannot know them. `scarce` says that the
    words may run out, so that what can follow depends on which one this is.
    """

    cursor: Cursor
    text: bytes
    rivals: tuple[bytes, ...] | None
    scarce: bool

    @property
    def lasting(self) -> bool:
        return len(self.text) <= LASTING_LENGTH and self.cursor.lasting

    def can_differ(self) -> bool:
        """Whether some way on leads to a word that is no rival."""
        if not self.rivals or self.cursor.endless:
            return True
        pending = [(self.cursor, len(self.text), list(self.rivals))]
        while pending:
            cursor, at, rivals = pending.pop()
            by_byte: dict[int, list[bytes]] = {}
            for rival in rivals:
                by_byte.setdefault(rival[at] if at < len(rival) else -1, []).append(rival)
            if cursor.accepting and -1 not in by_byte:
                return True
            for byte in {word[0] for word in cursor.words if word} if isinstance(cursor, Words) else _BYTES:
                if (target := cursor.step(byte)) is not None:
                    if byte not in by_byte:
                        return True
                    pending.append((target, at + 1, by_byte[byte]))
        return False

    def feed(self, at: int, then: Then, step: Step) -> None:
        cursor, data, rivals = self.cursor, step.data, self.rivals or ()
        for end in range(at, len(data) + 1):
            if cursor.accepting and (cursor.final or not data or (end < len(data) and data[end] in cursor.endings)):
                text = self.text + data[at:end]
                if text not in rivals:
                    step.resume((then[0], (then[1], text), then[2]), end)
                if cursor.final or not data:
                    return
            if end < len(data):
                target = cursor.step(data[end])
                if target is None:
                    return
                cursor = target
        text = self.text + data[at:]
        node = Fresh(cursor, text, tuple([rival for rival in rivals if rival.startswith(text)]), self.scarce)
        if data and node.can_differ():
            step.positions.append((node, then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        cursor, text, rivals, scarce = self
        endless = cursor.endless
        rest = cursor.spread(trie, found if endless or rivals is not None else found.doubtful)
        for rival in rivals or ():
            passed, taken = trie.path(rival[len(text) :])
            if not endless:  # a token on the way to a rival may leave no other way
                found.doubtful.tokens += passed
            if taken is not None:
                if not endless:
                    found.doubtful.sets.append(taken.ends)
                rest = rest and rest.without(taken)
        if rest is not None:
            (found.doubtful if scarce or rivals is None else found).resume((then[0], (then[1], None), then[2]), rest)


_BYTES = (*range(0x21, 0x100), *range(0x21))  # the likely ones first
_END = Mark()


def _end(detail: Any, outer: Outer) -> list[Position]:
    return [(_END, RECORDED)]


RECORDED: Then = (_end, None, NOWHERE)


class Recorder(NamedTuple):
    """A whole value, which is judged when it ends. Its own positions lead to `RECORDED`."""

    inner: tuple[Position, ...]
    text: bytes = b""

    lasting = False  # type: ignore[misc]

    def feed(self, at: int, then: Then, step: Step) -> None:
        data = step.data
        inner = Step(self.inner, data, at)
        ends = {end for _, _, end in inner.marks}
        unfinished = [position for position in inner.positions if position[0] is not _END]
        if len(unfinished) < len(inner.positions):
            ends.add(len(data))
        for end in ends:
            step.resume((then[0], (then[1], self.text + data[at:end]), then[2]), end)
        if unfinished:
            step.positions.append((Recorder(merged(unfinished), self.text + data[at:]), then))

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        inner = Found(self.inner, trie)
        found.sets += inner.sets
        found.tokens += inner.tokens
        if doubts := inner.doubts():
            found.doubtful.tokens += doubts
        for rest in inner.marks:
            found.doubtful.resume((then[0], (then[1], None), then[2]), rest)
