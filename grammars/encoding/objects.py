"""An object's members, in any order and each once."""

from __future__ import annotations

from typing import TYPE_CHECKING

from strictcall.grammars.encoding.notes import Noted
from strictcall.grammars.encoding.quotes import Quotes
from strictcall.grammars.encoding.syntax import Braces
from strictcall.grammars.languages.language import EVERYTHING
from strictcall.grammars.masks.positions import Position, Then
from strictcall.grammars.masks.recording import Fresh
from strictcall.grammars.masks.words import Pile, Words, WordSet, is_in, piled
from strictcall.grammars.schema.formulas import ANYTHING, NEVER, Formula
from strictcall.grammars.schema.plans import Members, ObjectPlan

if TYPE_CHECKING:
    from strictcall.grammars.encoding.values import Values


# An object's declared keys so far, its others, and their count together. The others are None after one that lies within
# a token, which a mask cannot know.
KeysSoFar = tuple[frozenset[bytes], Pile | None, int]
_NO_KEYS: frozenset[bytes] = frozenset()


class Keys:
    def __init__(self, plan: ObjectPlan, braces: Braces, values: Values) -> None:
        self._members = members = Members(plan, braces.keys.spell_key)
        self._declared = WordSet(members.formulas if members.regions else ())
        self._values, self._marks = values, braces
        key_start = braces.keys.key_start
        self._regions = [(start, formula) for names, formula in members.regions if (start := key_start(names))]
        is_open = bool(members.regions) and members.regions[0].names is EVERYTHING
        self._takes_any_name = is_open and isinstance(braces.keys, Quotes)

    def opened(self, detail: None, outer: Then) -> list[Position]:
        return self._after_member((frozenset(), (), 0), outer)

    def _after_member(self, written: KeysSoFar, outer: Then) -> list[Position]:
        declared, undeclared, count = written
        allowed, has_room, may_end = self._members.choices(declared, count)
        positions: list[Position] = [(self._marks.closing, outer)] if may_end else []
        if allowed or (has_room and (self._takes_any_name or self._undeclared(undeclared))):
            lead = self._marks.next_key if count else self._marks.first_key
            positions.append((lead, Then(self._key, (allowed, written, has_room), outer)))
        return positions

    def _key(self, detail: tuple[frozenset[bytes], KeysSoFar, bool], outer: Then) -> list[Position]:
        allowed, written, has_room = detail
        positions: list[Position] = []
        by_lexeme = allowed if has_room and self._takes_any_name else _NO_KEYS  # it reads declared keys too
        for node, formula in self._undeclared(written[1]) if has_room and self._regions else ():
            positions.append((node, Then(self._after_key, (by_lexeme, written, formula), outer)))
        if allowed and not by_lexeme:
            keys = Words(WordSet(allowed), records=True)
            positions.append((keys, Then(self._after_key, (allowed, written, NEVER), outer)))
        if self._values.syntax.has_notes:
            return [(Noted(node, self._marks.keys.key_note), then) for node, then in positions]
        return positions

    def _undeclared(self, used: Pile | None) -> list[tuple[Fresh, Formula]]:
        rivals = None if used is None else (*used, self._declared) if self._declared else used
        nodes = []
        for start, formula in self._regions:
            if (node := Fresh(start, b"", rivals, not start.endless)).can_differ():
                nodes.append((node, formula))
        return nodes

    def _after_key(
        self, detail: tuple[frozenset[bytes], KeysSoFar, Formula], outer: Then, key: bytes | None
    ) -> list[Position]:
        allowed, (declared, undeclared, count), formula = detail
        if key in allowed:
            declared, formula = declared | {key}, self._members.formulas[key]
        elif key is None or undeclared is None:
            undeclared = None
        elif key in self._declared or is_in(key, undeclared):
            return []
        else:
            undeclared = piled(undeclared, [key])
        then = Then(self._after_member, (declared, undeclared, count + 1), outer)
        if key is None and formula is ANYTHING:
            return [(self._values.common.any_member_value, then)]
        return [(self._marks.colon, Then(self._values.inner.value, formula, then))]
