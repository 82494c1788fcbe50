"""The positions of a value, built when a parse first gets there."""

from __future__ import annotations

import json
from functools import cache, cached_property
from typing import Any

from strictcall.grammars.description import Schema, SchemaOptions
from strictcall.grammars.encoding.arrays import JsonArray
from strictcall.grammars.encoding.objects import JsonObject
from strictcall.grammars.encoding.punctuation import punctuation
from strictcall.grammars.encoding.scalars import lexeme_of, spellings_of
from strictcall.grammars.masks.positions import Node, Position, Resume, Then, merged
from strictcall.grammars.masks.recording import Recorder, Shortcut, value_end
from strictcall.grammars.masks.spelling import Style
from strictcall.grammars.masks.words import Words, WordSet
from strictcall.grammars.schema.budget import Budget
from strictcall.grammars.schema.formulas import ANYTHING, Formula, Judge
from strictcall.grammars.schema.normal import NormalForm
from strictcall.grammars.schema.planner import INHABITED
from strictcall.grammars.schema.plans import (
    ArrayPlan,
    ObjectPlan,
    Plan,
    Spelled,
)
from strictcall.grammars.schema.shapes import Constants

Entry = tuple[Node, Resume | None]  # the first node of a value, and what follows that node if the value goes on


class JsonEncoding:
    def __init__(self, normal: NormalForm, is_common: bool = False) -> None:
        self.normal = normal
        self.marks = punctuation(normal.options.spacing)
        self.common: JsonEncoding = self if is_common else _common(normal.options.spacing, normal.plain_integers)
        self._entries: dict[Formula, list[Entry]] = {}
        self._entry_of: dict[Plan, Entry] = {}

    def forget(self) -> None:
        self._entries, self._entry_of = {}, {}

    def enter(self, then: Then) -> list[Position]:
        value = Then(self._whole_value, None, then)
        return value.ahead() if self.marks.lead is None else [(self.marks.lead, value)]

    def _whole_value(self, detail: None, then: Then) -> list[Position]:
        root = self.normal.root
        return _entered(self.entries(root, self.normal.plans(root), is_nested=False), then)

    def value(self, formula: Formula, then: Then) -> list[Position]:
        encoding = self.common if formula in INHABITED else self
        entries = encoding._entries.get(formula)
        if entries is None:
            entries = encoding._entries[formula] = encoding.entries(formula, encoding.normal.plans(formula))
        return _entered(entries, then)

    def entries(self, formula: Formula, plans: list[Plan], is_nested: bool = True) -> list[Entry]:
        """Constants become one set of words. Values of a kind that has a guard are recorded once, and judged whole."""
        guarded = {plan.kind for plan in plans if plan.guards}
        constants = [plan for plan in plans if isinstance(plan, Constants)]
        entries: list[Entry] = [(Words(self.spellings(constants)), None)] if constants else []
        recorded: list[Entry] = []
        for plan in plans:
            if not isinstance(plan, Constants):
                (recorded if plan.kind in guarded else entries).append(self._entry(plan, is_nested))
        return [*entries, (_recorder(recorded), _Guard(formula).ended)] if recorded else entries

    def recorder(self, formula: Formula, plans: list[Plan]) -> Recorder:
        return _recorder(self.entries(formula, plans))

    def spellings(self, plans: list[Constants]) -> WordSet:
        plain = self.normal.plain_integers
        return WordSet([text for plan in plans for value in plan.values for text in spellings_of(value, plain)])

    @cached_property
    def any_member_value(self) -> Shortcut:
        return Shortcut([(self.marks.colon, Then(self.value, ANYTHING, value_end()))])

    def _entry(self, plan: ObjectPlan | ArrayPlan | Spelled, is_nested: bool) -> Entry:
        if isinstance(plan, Spelled):
            is_plain = self.normal.options.plain_escapes and not plan.strings.language.is_everything
            return lexeme_of(plan, plan.strings, Style.PLAIN if is_plain else Style.QUOTED, is_nested), None
        if plan in (known := self._entry_of):
            return known[plan]
        if isinstance(plan, ObjectPlan):
            return known.setdefault(plan, (self.marks.open_object, JsonObject(plan, self).opened))
        return known.setdefault(plan, (self.marks.open_array, JsonArray(plan, self).opened))


@cache
def _common(spacing: Any, plain_integers: bool) -> JsonEncoding:
    """Spells the formulas that all schemas share."""
    schema = Schema("true", SchemaOptions(spacing, plain_integers=plain_integers))
    return JsonEncoding(NormalForm(schema, Budget()), is_common=True)


def _entered(entries: list[Entry], then: Then) -> list[Position]:
    return [(node, then if resume is None else Then(resume, None, then)) for node, resume in entries]


def _recorder(entries: list[Entry]) -> Recorder:
    return Recorder(merged(_entered(entries, value_end())))


class _Guard:
    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        self._judged: tuple[bytes, bool] = (b"", False)  # many tokens of one mask end the value alike

    def ended(self, detail: None, outer: Then, text: bytes | None) -> list[Position]:
        judged = self._judged
        if text is not None and text != judged[0]:
            try:
                judged = self._judged = (text, Judge()(self._formula, json.loads(text)))
            except RecursionError:  # what is too deep to judge is not allowed
                return []
        return outer.ahead() if text is None or judged[1] else []
