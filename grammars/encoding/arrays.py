"""An array's items, counted and, where the schema asks, unique."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from strictcall.grammars.encoding.notes import reading
from strictcall.grammars.encoding.quotes import numeral_start
from strictcall.grammars.encoding.syntax import Brackets
from strictcall.grammars.jsontext import canonical
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.masks.lexeme import start_of
from strictcall.grammars.masks.positions import Node, Position, Then
from strictcall.grammars.masks.recording import Cursor, Fresh
from strictcall.grammars.masks.words import Pile, Words, WordSet, is_in, piled
from strictcall.grammars.schema.formulas import Formula
from strictcall.grammars.schema.plans import ArrayPlan, Spelled, Tally, ValueCounter, is_plain
from strictcall.grammars.schema.shapes import Constants

if TYPE_CHECKING:
    from strictcall.grammars.encoding.values import Values


class _Candidates(NamedTuple):
    """For an item that must differ from the others."""

    words: frozenset[bytes]
    lexemes: list[Cursor]
    raw_strings: list[Cursor]
    recorded: list[Node]  # these can be compared only once they are written


class Items:
    """`used` holds the spellings of the items so far, where they must be unique, or None if a mask cannot know.

    It holds a raw string without its closing marker, since a repeat must be refused before that.
    """

    def __init__(self, plan: ArrayPlan, brackets: Brackets, values: Values) -> None:
        self._plan, self._values, self._marks = plan, values, brackets
        self._unique = bool(plan.shape.unique) and not values.syntax.has_notes  # a reader comes after the check
        self._closing = values.syntax.markers.closing if values.syntax.markers else b""
        self._candidates: dict[Formula, _Candidates] = {}

    def opened(self, detail: None, outer: Then) -> list[Position]:
        start = self._plan.start
        items = self._item((start, ()), outer)
        return [(self._marks.closing_empty, outer), *items] if self._plan.may_end(start) else items

    def _after_item(self, detail: tuple[Tally, Pile | None], outer: Then) -> list[Position]:
        positions: list[Position] = [(self._marks.closing, outer)] if self._plan.may_end(detail[0]) else []
        following = Then(self._item, detail, outer)
        if following.ahead() if self._unique else self._plan.choices(detail[0]):
            positions.append((self._marks.comma, following))
        return positions

    def _item(self, detail: tuple[Tally, Pile | None], outer: Then) -> list[Position]:
        tally, used = detail
        positions = []
        for formula, after in self._plan.choices(tally):
            if self._unique:
                positions += self._unused(formula, used, Then(self._after_unique, (formula, after, used), outer))
            else:
                then = outer.nested(self._after_item, (after, used))
                positions += then.nested(self._values.value, formula).ahead()
        return positions

    def _unused(self, formula: Formula, used: Pile | None, then: Then) -> list[Position]:
        words, lexemes, raw_strings, recorded = self._candidates.get(formula) or self._find_candidates(formula)
        nodes: list[Node] = [node for each in lexemes if (node := Fresh(each, b"", used, self._scarce)).can_differ()]
        unused, positions = words.difference(*used or ()), []
        if markers := self._values.syntax.markers:
            unused = frozenset(text for text in unused if not is_in(text.removesuffix(self._closing), used or ()))
            for each in raw_strings:
                if (node := Fresh(each, markers.opening, used, self._scarce)).can_differ():
                    ending = Then(self._before_closing, (markers.closer, used), then)
                    positions.append((markers.opener, Then(reading, node, ending)))
        if unused:
            nodes.append(Words(WordSet(unused), records=True))
        return [(node, then) for node in nodes + recorded] + positions

    def _find_candidates(self, formula: Formula) -> _Candidates:
        values, syntax, plans = self._values, self._values.syntax, self._values.normal.plans(formula)
        plain = [plan for plan in plans if isinstance(plan, Spelled) and is_plain(plan)]
        strings = [plan.strings for plan in plain if plan.kind == "string"]
        integers = [numeral_start(plan.distinct_strings) for plan in plain if plan.kind == "number"]
        others = [plan for plan in plans if not is_plain(plan)]
        self._candidates[formula] = _Candidates(
            values.spellings([plan for plan in plans if isinstance(plan, Constants)]),
            integers + [start_of(each, quotes.canonical) for each in strings for quotes in syntax.quotes],
            list(map(syntax.markers.start, strings)) if syntax.markers else [],
            [values.recorder(formula, others)] if others else [],
        )
        return self._candidates[formula]

    @cached_property
    def _scarce(self) -> bool:
        """Whether items may run out, or a mask could take a used constant for unused."""
        plans_of, children = self._values.normal.plans, self._plan.children()
        plans = [plan for formula in children for plan in plans_of(formula)]
        listed, spelled = (
            {plan.kind for plan in plans if isinstance(plan, Constants)},
            {plan.kind for plan in plans if isinstance(plan, Spelled)},
        )
        return bool(listed & spelled) or min(map(ValueCounter(plans_of), children)) < ENDLESS

    def _before_closing(self, detail: tuple[Node, Pile | None], outer: Then, text: bytes | None) -> list[Position]:
        closer, used = detail
        if text is not None and is_in(text, used or ()):
            return []
        return [(closer, Then(_given, text and text + self._closing, outer))]

    def _after_unique(
        self, detail: tuple[Formula, Tally, Pile | None], outer: Then, text: bytes | None
    ) -> list[Position]:
        formula, tally, used = detail
        if text is None or used is None:
            return self._after_item((tally, None), outer)
        if is_in(text, used):
            return []
        try:
            value = self._values.decode(formula, text)
            identity = canonical(value)
        except RecursionError:  # what is too deep to judge is not allowed
            return []
        spellings = [] if type(value) in (list, dict) else self._values.syntax.spellings(value, False)
        spellings = [each.removesuffix(self._closing) for each in spellings] + [b"-0"] * (identity == b"0")
        return [] if is_in(identity, used) else self._after_item((tally, piled(used, [identity, *spellings])), outer)


def _given(text: bytes | None, outer: Then) -> list[Position]:
    return outer.given(text, False)
