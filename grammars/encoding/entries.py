"""An entry is the way into a value, whatever follows it: its first node, and what comes after that node."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from strictcall.grammars.encoding.notes import Note, Noted, reading
from strictcall.grammars.jsontext import spell
from strictcall.grammars.masks.positions import Node, Position, Resume, Then, merged
from strictcall.grammars.masks.recording import Recorder, value_end
from strictcall.grammars.masks.words import Words, WordSet
from strictcall.grammars.schema.formulas import Formula, Judge

Entry = tuple[Node, Resume | None]  # None if the node is the whole value


def entered(entries: list[Entry], then: Then) -> list[Position]:
    return [(node, then if resume is None else Then(resume, None, then)) for node, resume in entries]


def between(opening: Node, inside: list[Entry], closing: Node) -> Entry:
    return opening, lambda detail, outer: entered(inside, Then(reading, closing, outer))


def recorder(entries: list[Entry]) -> Recorder:
    return Recorder(merged(entered(entries, value_end())))


def guarded(entries: list[Entry], formula: Formula, decode: Callable[[bytes], Any]) -> Entry:
    """Those of these values that satisfy the formula."""
    last = (b"\xff", False)  # many tokens of one mask end the value alike

    def ended(detail: None, outer: Then, text: bytes | None) -> list[Position]:
        nonlocal last
        judged = last
        if text is not None and text != judged[0]:
            try:
                judged = last = (text, Judge()(formula, decode(text)))
            except RecursionError:  # what is too deep to judge is not allowed
                return []
        return outer.ahead() if text is None or judged[1] else []

    return recorder(entries), ended


def noted_constants(values: list[Any], spellings: Callable[[Any], list[bytes]]) -> Entry:
    """For a reader. A text that spells both a string and another value is the other, if that is its JSON."""
    meanings = {text: value for value in values for text in spellings(value)}
    meanings |= {spellings(value)[0]: value for value in values if type(value) is str}
    meanings |= {spellings(value)[0]: value for value in values if type(value) is not str}

    def ended(detail: None, outer: Then, text: bytes) -> list[Position]:
        return Note(spell(meanings[text]).decode()).before(None, outer)

    return Noted(Words(WordSet(meanings), records=True), Note()), ended
