"""JSON's punctuation, with the whitespace around it, as lexemes."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from strictcall.grammars.languages.patterns import pattern_strings
from strictcall.grammars.masks.lexeme import start_of
from strictcall.grammars.masks.positions import Node
from strictcall.grammars.masks.spelling import Style

_GAP = r"[ \t]{0,8}((\r?\n){1,2}[ \t]{0,64})?"  # room for any usual layout, and none to run away in
_NOT_SPACE = frozenset(range(256)) - frozenset(b" \t\r\n")


class Punctuation(NamedTuple):
    lead: Node | None  # before the whole value
    open_object: Node
    first_key: Node
    next_key: Node
    colon: Node
    close_object: Node
    open_array: Node
    comma: Node
    close_array: Node
    close_empty_array: Node


@cache
def punctuation(spacing: str) -> Punctuation:
    gap = _GAP if spacing == "flexible" else ""
    after = " " if spacing == "spaced" else gap

    def node(pattern: str) -> Node:
        ends_in_gap = bool(gap) and pattern.endswith((gap, " ?"))
        return start_of(pattern_strings(f"^{pattern}$"), Style.RAW, _NOT_SPACE if ends_in_gap else None)

    return Punctuation(
        node(" ?") if gap else None,  # SentencePiece starts a text with a space
        *map(node, (r"\{", f'{gap}"', f'{gap},{after}"', f"{gap}:{after}", rf"{gap}\}}")),
        *map(node, (rf"\[{gap}", f"{gap},{after}", rf"{gap}\]", r"\]")),
    )
