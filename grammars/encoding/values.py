"""The positions of a value, built when a parse first gets there."""

from __future__ import annotations

import json
from functools import cache, cached_property, partial
from typing import Any

from strictcall.grammars.description import Schema, SchemaOptions
from strictcall.grammars.encoding.arrays import Items
from strictcall.grammars.encoding.entries import Entry, between, entered, guarded, noted_constants, recorder
from strictcall.grammars.encoding.notes import VERBATIM, Note, Noted, Translation
from strictcall.grammars.encoding.objects import Keys
from strictcall.grammars.encoding.quotes import RAW_TEXT, Markers, Quotes, numeral_start
from strictcall.grammars.encoding.syntax import Syntax
from strictcall.grammars.masks.lexeme import start_of
from strictcall.grammars.masks.positions import Node, Position, Then
from strictcall.grammars.masks.recording import Recorder, Shortcut, value_end
from strictcall.grammars.masks.spelling import RAW
from strictcall.grammars.masks.steering import Steered
from strictcall.grammars.masks.words import Words, WordSet
from strictcall.grammars.schema.budget import Budget
from strictcall.grammars.schema.formulas import ANYTHING, Formula
from strictcall.grammars.schema.normal import NormalForm
from strictcall.grammars.schema.planner import INHABITED
from strictcall.grammars.schema.plans import ArrayPlan, ObjectPlan, Plan, Spelled, is_judged_whole, steering
from strictcall.grammars.schema.shapes import Constants

Unlisted = Spelled | ObjectPlan | ArrayPlan


class Values:
    """A schema's values in one syntax. `inner` spells their members and items."""

    def __init__(self, normal: NormalForm, syntax: Syntax, is_common: bool = False) -> None:
        self.normal, self.syntax = normal, syntax
        self.inner: Values = self if syntax.inner is None else Values(normal, syntax.inner, is_common)
        self.common: Values = self if is_common else _common(syntax, normal.plain_integers)
        self._noted: Values | None = None
        self._entries: dict[Formula, list[Entry]] = {}
        self._containers: dict[Plan, list[Entry]] = {}
        self._translations: dict[Formula, Translation] = {}

    def forget(self) -> None:
        self._entries, self._containers, self._translations, self._noted = {}, {}, {}, None
        if self.inner is not self:
            self.inner.forget()

    def enter(self, then: Then) -> list[Position]:
        """The schema's whole value."""
        value = Then(self._whole_value, None, then)
        return value.ahead() if self.syntax.lead is None else [(self.syntax.lead, value)]

    def enter_with_notes(self, then: Then) -> list[Position]:
        """The same, for a reader."""
        return self.enter(then) if self.syntax.is_json else self._for_reader().enter(Then(VERBATIM.before, None, then))

    def _whole_value(self, detail: None, then: Then) -> list[Position]:
        root = self.normal.root
        return entered(self.entries(root, self.normal.plans(root), is_nested=False), then)

    def value(self, formula: Formula, then: Then) -> list[Position]:
        values = self.common if formula in INHABITED else self
        entries = values._entries.get(formula)
        if entries is None:
            entries = values._entries[formula] = values.entries(formula, values.normal.plans(formula))
        return entered(entries, then)

    def decode(self, formula: Formula, text: bytes) -> Any:
        """The value that a reader would take this text for."""
        if self.syntax.is_json:
            return json.loads(text)
        translate = self._translations.get(formula) or Translation(partial(self._for_reader().value, formula))
        self._translations[formula] = translate
        return json.loads(translate(text))

    def entries(self, formula: Formula, plans: list[Plan], is_nested: bool = True) -> list[Entry]:
        """Where a text fits several entries, a reader takes the first: a constant, and a raw string last."""
        syntax = self.syntax
        constants = [plan for plan in plans if isinstance(plan, Constants)]
        others = [plan for plan in plans if not isinstance(plan, Constants)]
        entries = [self._constants(constants)] if constants else []
        if syntax.markers is None:
            return entries + self._unlisted(formula, others, is_nested) if others else entries
        strings = [plan for plan in others if isinstance(plan, Spelled) and plan.kind == "string"]
        if others := [plan for plan in others if plan not in strings]:
            if syntax.json_markers is None:
                entries += self._unlisted(formula, others, is_nested)
            else:
                inside = self.inner._unlisted(formula, others, is_nested)
                entries.append(self._between(syntax.json_markers, inside, VERBATIM))
        return [*entries, self._raw_strings(formula, strings, syntax.markers)] if strings else entries

    def recorder(self, formula: Formula, plans: list[Plan]) -> Recorder:
        return recorder(self.entries(formula, plans))

    def spellings(self, plans: list[Constants]) -> WordSet:
        spell, plain = self.syntax.spellings, self.normal.plain_integers
        return WordSet([text for plan in plans for value in plan.values for text in spell(value, plain)])

    def note(self, node: Node, note: Note) -> Node:
        return Noted(node, note) if self.syntax.has_notes else node

    @cached_property
    def any_member_value(self) -> Shortcut:
        return Shortcut([(self.syntax.braces[0].colon, Then(self.inner.value, ANYTHING, value_end()))])

    def _for_reader(self) -> Values:
        noted = self._noted = self._noted or Values(self.normal, self.syntax.noted)
        return noted

    def _constants(self, plans: list[Constants]) -> Entry:
        if not self.syntax.has_notes:
            return Words(self.spellings(plans)), None
        values = [value for plan in plans for value in plan.values]
        return noted_constants(values, partial(self.syntax.spellings, plain_integers=self.normal.plain_integers))

    def _unlisted(self, formula: Formula, plans: list[Unlisted], is_nested: bool) -> list[Entry]:
        """Values of a kind that has a guard are recorded once, and judged whole. A reader comes after that."""
        kinds = () if self.syntax.has_notes else {plan.kind for plan in plans if is_judged_whole(plan)}
        entries: list[Entry] = []
        recorded: list[Entry] = []
        for plan in plans:
            (recorded if plan.kind in kinds else entries).extend(self._entries_of(plan, is_nested))
        return [*entries, guarded(recorded, formula, partial(self.decode, formula))] if recorded else entries

    def _entries_of(self, plan: Unlisted, is_nested: bool) -> list[Entry]:
        if not isinstance(plan, Spelled):
            return self._containers.get(plan) or self._containers.setdefault(plan, self._open(plan))
        if plan.kind == "number":
            return [(self.note(numeral_start(plan.strings, is_nested), VERBATIM), None)]
        return [(self.note(self._string(plan, quotes), quotes.note), None) for quotes in self.syntax.quotes]

    def _string(self, plan: Spelled, quotes: Quotes) -> Node:
        if plan.guards and (grammar := steering(plan)):
            return Steered(start_of(plan.strings, quotes.canonical), quotes.canonical, grammar, is_open=False)
        is_plain = self.normal.options.plain_escapes and not plan.strings.language.is_everything
        return start_of(plan.strings, quotes.plain if is_plain else quotes.any)

    def _open(self, plan: ObjectPlan | ArrayPlan) -> list[Entry]:
        if isinstance(plan, ObjectPlan):
            return [(braces.opening, Keys(plan, braces, self).opened) for braces in self.syntax.braces]
        assert self.syntax.brackets is not None
        return [(self.syntax.brackets.opening, Items(plan, self.syntax.brackets, self).opened)]

    def _raw_strings(self, formula: Formula, plans: list[Spelled], markers: Markers) -> Entry:
        inside: list[Entry] = []
        for plan in plans:
            start, grammar = markers.start(plan.strings), steering(plan)
            inside.append((Steered(start, RAW, grammar, is_open=True) if grammar else start, None))
        if any(map(is_judged_whole, plans)):
            inside = [guarded(inside, formula, bytes.decode)]
        return self._between(markers, inside, RAW_TEXT, '"')

    def _between(self, markers: Markers, inside: list[Entry], note: Note, after: str = "") -> Entry:
        inside = [(self.note(node, note), resume) for node, resume in inside]
        return between(self.note(markers.opener, Note()), inside, self.note(markers.closer, Note(after)))


@cache
def _common(syntax: Syntax, plain_integers: bool) -> Values:
    """Spells the formulas that all schemas share."""
    schema = Schema("true", SchemaOptions(plain_integers=plain_integers))
    return Values(NormalForm(schema, Budget()), syntax, is_common=True)
