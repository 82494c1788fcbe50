"""An array's items, counted and, where the schema asks, unique."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING

from strictcall.grammars.encoding.scalars import lexeme_of, spellings_of
from strictcall.grammars.jsontext import canonical
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.masks.positions import Node, Position, Then
from strictcall.grammars.masks.recording import Cursor, Fresh
from strictcall.grammars.masks.spelling import Style
from strictcall.grammars.masks.words import Pile, Words, WordSet, is_in, piled
from strictcall.grammars.schema.formulas import Formula
from strictcall.grammars.schema.plans import (
    ArrayPlan,
    Spelled,
    Tally,
    ValueCounter,
    is_plain,
)
from strictcall.grammars.schema.shapes import Constants

if TYPE_CHECKING:
    from strictcall.grammars.encoding.values import JsonEncoding


class JsonArray:
    """`used` holds the spellings of the items so far, where they must be unique, or None if a mask cannot know."""

    def __init__(self, plan: ArrayPlan, encoding: JsonEncoding) -> None:
        self._plan, self._encoding, self._marks = plan, encoding, encoding.marks
        self._unique = bool(plan.shape.unique)
        self._unique_items: dict[Formula, tuple[frozenset[bytes], list[Cursor], list[Node]]] = {}

    def opened(self, detail: None, outer: Then) -> list[Position]:
        start = self._plan.start
        items = self._item((start, ()), outer)
        return [(self._marks.close_empty_array, outer), *items] if self._plan.may_end(start) else items

    def _after_item(self, detail: tuple[Tally, Pile | None], outer: Then) -> list[Position]:
        positions: list[Position] = [(self._marks.close_array, outer)] if self._plan.may_end(detail[0]) else []
        following = Then(self._item, detail, outer)
        if following.ahead() if self._unique else self._plan.choices(detail[0]):
            positions.append((self._marks.comma, following))
        return positions

    def _item(self, detail: tuple[Tally, Pile | None], outer: Then) -> list[Position]:
        tally, used = detail
        positions = []
        for formula, after in self._plan.choices(tally):
            if self._unique:
                then = Then(self._after_unique, (after, used), outer)
                positions += [(node, then) for node in self._unused(formula, used)]
            else:
                then = outer.nested(self._after_item, (after, used))
                positions += then.nested(self._encoding.value, formula).ahead()
        return positions

    def _unused(self, formula: Formula, used: Pile | None) -> list[Node]:
        words, cursors, recorded = self._unique_items.get(formula) or self._split_items(formula)
        nodes: list[Node] = [node for each in cursors if (node := Fresh(each, b"", used, self._scarce)).can_differ()]
        if unused := words.difference(*used or ()):
            nodes.append(Words(WordSet(unused), records=True))
        return nodes + recorded

    def _split_items(self, formula: Formula) -> tuple[frozenset[bytes], list[Cursor], list[Node]]:
        """The constants, the lexemes, and the items that can be compared only once they are written."""
        encoding, normal = self._encoding, self._encoding.normal
        plans = normal.plans(formula)
        words = encoding.spellings([plan for plan in plans if isinstance(plan, Constants)])
        lexemes = [plan for plan in plans if isinstance(plan, Spelled) and is_plain(plan)]
        cursors = [lexeme_of(plan, plan.distinct_strings, Style.CANONICAL) for plan in lexemes]
        others = [plan for plan in plans if not is_plain(plan)]
        self._unique_items[formula] = words, cursors, [encoding.recorder(formula, others)] if others else []
        return self._unique_items[formula]

    @cached_property
    def _scarce(self) -> bool:
        """Whether items may run out, or a mask could take a used constant for unused."""
        plans_of, children = self._encoding.normal.plans, self._plan.children()
        plans = [plan for formula in children for plan in plans_of(formula)]
        listed, spelled = (
            {plan.kind for plan in plans if isinstance(plan, Constants)},
            {plan.kind for plan in plans if isinstance(plan, Spelled)},
        )
        return bool(listed & spelled) or min(map(ValueCounter(plans_of), children)) < ENDLESS

    def _after_unique(self, detail: tuple[Tally, Pile | None], outer: Then, text: bytes | None) -> list[Position]:
        tally, used = detail
        if text is None or used is None:
            return self._after_item((tally, None), outer)
        try:
            value = json.loads(text)
            identity = canonical(value)
        except RecursionError:  # what is too deep to judge is not allowed
            return []
        spellings = spellings_of(value, False) + [b"-0"] * (value == 0) if type(value) in (int, float) else []
        return [] if is_in(identity, used) else self._after_item((tally, piled(used, [identity, *spellings])), outer)
