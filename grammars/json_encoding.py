"""Spells a normal form as JSON: positions for each value, built when a parse first gets there."""

from __future__ import annotations

import json
from functools import cache, cached_property
from typing import Any, NamedTuple

from strictcall.grammars.description import Schema, SchemaOptions
from strictcall.grammars.jsontext import canonical, spell
from strictcall.grammars.languages.language import EVERYTHING, Language, Strings
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.languages.patterns import pattern_strings
from strictcall.grammars.masks.lexeme import start_of
from strictcall.grammars.masks.positions import Node, Position, Resume, Then, merged
from strictcall.grammars.masks.recording import Cursor, Fresh, Recorder, Shortcut, value_end
from strictcall.grammars.masks.spelling import Style
from strictcall.grammars.masks.words import Words
from strictcall.grammars.schema.budget import Budget
from strictcall.grammars.schema.formulas import ANYTHING, NEVER, AllOf, Formula, Judge
from strictcall.grammars.schema.normal import NormalForm
from strictcall.grammars.schema.planner import INHABITED
from strictcall.grammars.schema.plans import (
    ArrayPlan,
    Members,
    ObjectPlan,
    Plan,
    Spelled,
    Tally,
    count_values,
    is_plain,
)
from strictcall.grammars.schema.shapes import Constants

_GAP = r"[ \t]{0,8}((\r?\n){1,2}[ \t]{0,64})?"  # room for any usual layout, and none to run away in
_NOT_DIGITS = frozenset(range(256)) - frozenset(b"0123456789")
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


Entry = tuple[Node, Resume | None]  # the first node of a value, and what follows that node if the value goes on
Written = frozenset[bytes | None]  # keys or items so far; None is one that a mask cannot know

_NOTHING_WRITTEN: Written = frozenset()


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
        value = Then(self.value, self.normal.root, then)
        return value.ahead() if self.marks.lead is None else [(self.marks.lead, value)]

    def value(self, formula: Formula, then: Then) -> list[Position]:
        encoding = self.common if formula in INHABITED else self
        entries = encoding._entries.get(formula)
        if entries is None:
            entries = encoding._entries[formula] = encoding.entries(encoding.normal.plans(formula))
        return _entered(entries, then)

    def entries(self, plans: list[Plan]) -> list[Entry]:
        """Constants become one set of words, and the values under the same guards are recorded once."""
        entries, constants = [], []
        guarded: dict[tuple[Formula, ...], list[Entry]] = {}
        for plan in plans:
            if isinstance(plan, Constants):
                constants.append(plan)
            elif plan.guards:
                guarded.setdefault(plan.guards, []).append(self._entry(plan))
            else:
                entries.append(self._entry(plan))
        if constants:
            entries.append((Words(self.spellings(constants)), None))
        for guards, inner in guarded.items():
            entries.append((_recorder(inner), _Guards(guards).ended))
        return entries

    def spellings(self, plans: list[Constants]) -> frozenset[bytes]:
        plain = self.normal.plain_integers
        return frozenset([text for plan in plans for value in plan.values for text in _spellings(value, plain)])

    @cached_property
    def any_member_value(self) -> Shortcut:
        return Shortcut([(self.marks.colon, Then(self.value, ANYTHING, value_end()))])

    def _entry(self, plan: ObjectPlan | ArrayPlan | Spelled) -> Entry:
        if isinstance(plan, Spelled):
            is_plain = self.normal.options.plain_escapes and not plan.strings.language.is_everything
            return _lexeme(plan, plan.strings, Style.PLAIN if is_plain else Style.QUOTED), None
        if plan in (known := self._entry_of):
            return known[plan]
        if isinstance(plan, ObjectPlan):
            return known.setdefault(plan, (self.marks.open_object, _Object(plan, self).opened))
        return known.setdefault(plan, (self.marks.open_array, _Array(plan, self).opened))


@cache
def _common(spacing: Any, plain_integers: bool) -> JsonEncoding:
    """Spells the formulas that all schemas share."""
    schema = Schema("true", SchemaOptions(spacing, plain_integers=plain_integers))
    return JsonEncoding(NormalForm(schema, Budget()), is_common=True)


def _entered(entries: list[Entry], then: Then) -> list[Position]:
    return [(node, then if resume is None else Then(resume, None, then)) for node, resume in entries]


def _recorder(entries: list[Entry]) -> Recorder:
    return Recorder(merged(_entered(entries, value_end())))


def _lexeme(plan: Spelled, strings: Strings, style: Style) -> Cursor:
    return start_of(strings, style) if plan.kind == "string" else start_of(strings, Style.RAW, _NOT_DIGITS)


def _spellings(value: Any, plain_integers: bool) -> list[bytes]:
    """A constant as the schema wrote it, and a whole number also with and without its `.0`."""
    if type(value) not in (int, float) or value % 1:
        return [spell(value), spell(value).replace(b"e-0", b"e-")] if type(value) is float else [spell(value)]
    fraction = [] if plain_integers or abs(value) > 2**53 else [b"%d.0" % value]
    return [spell(value), b"%d" % value, *fraction]


class _Guards:
    def __init__(self, formulas: tuple[Formula, ...]) -> None:
        self._formula = AllOf(formulas)
        self._judged: tuple[bytes, bool] = (b"", False)  # many tokens of one mask end the value alike

    def ended(self, detail: None, outer: Then, text: bytes | None) -> list[Position]:
        judged = self._judged
        if text is not None and text != judged[0]:
            value = json.loads(text)
            judged = self._judged = (text, Judge()(self._formula, value))
        return outer.ahead() if text is None or judged[1] else []


class _Object:
    def __init__(self, plan: ObjectPlan, encoding: JsonEncoding) -> None:
        self._members = members = Members(plan, _spell_key)
        self._encoding, self._marks = encoding, encoding.marks
        self._regions = [(names.derived(_key_start), formula) for names, formula in members.regions]
        self._takes_any_name = bool(members.regions) and members.regions[0].names is EVERYTHING

    def opened(self, detail: None, outer: Then) -> list[Position]:
        return self._after_member(_NOTHING_WRITTEN, outer)

    def _after_member(self, written: Written, outer: Then) -> list[Position]:
        allowed, has_room, may_end = self._members.choices(written)
        positions: list[Position] = [(self._marks.close_object, outer)] if may_end else []
        if allowed or (has_room and (self._takes_any_name or self._undeclared(written))):
            lead = self._marks.next_key if written else self._marks.first_key
            positions.append((lead, Then(self._key, (allowed, written, has_room), outer)))
        return positions

    def _key(self, detail: tuple[frozenset[bytes], Written, bool], outer: Then) -> list[Position]:
        allowed, written, has_room = detail
        positions: list[Position] = []
        for node, formula in self._undeclared(written) if has_room and self._regions else ():
            positions.append((node, Then(self._after_key, (allowed, written, formula), outer)))
        if allowed and not (has_room and self._takes_any_name):  # there, the lexeme reads declared keys too
            positions.append((Words(allowed, b""), Then(self._after_key, (allowed, written, NEVER), outer)))
        return positions

    def _undeclared(self, written: Written) -> list[tuple[Fresh, Formula]]:
        declared = self._members.declared
        rivals: Any = declared if written <= declared else None if None in written else declared | written
        nodes = []
        for start, formula in self._regions:
            if (node := Fresh(start, b"", rivals, not start.endless)).can_differ():
                nodes.append((node, formula))
        return nodes

    def _after_key(self, detail: tuple[frozenset[bytes], Written, Formula], outer: Then, key: Any) -> list[Position]:
        allowed, written, formula = detail
        if key in allowed:
            formula = self._members.formulas[key]
        elif key is None:
            key = len(written) if None in written else None  # each unknown key still counts as one
        elif key in written or key in self._members.declared:
            return []
        then = Then(self._after_member, written | {key}, outer)
        if type(key) is not bytes and formula is ANYTHING:
            return [(self._encoding.common.any_member_value, then)]
        return [(self._marks.colon, Then(self._encoding.value, formula, then))]


def _spell_key(name: str) -> bytes:
    """Without its opening quote, which is punctuation."""
    return spell(name)[1:]


def _key_start(names: Language) -> Cursor:
    start = start_of(Strings(names), Style.CANONICAL).step(ord('"'))
    assert start is not None
    return start


class _Array:
    """`used` holds the spellings of the items so far, where they must be unique."""

    def __init__(self, plan: ArrayPlan, encoding: JsonEncoding) -> None:
        self._plan, self._encoding, self._marks = plan, encoding, encoding.marks
        self._unique = bool(plan.shape.unique)
        self._unique_items: dict[Formula, tuple[frozenset[bytes], list[Cursor], list[Node]]] = {}

    def opened(self, detail: None, outer: Then) -> list[Position]:
        start = self._plan.start
        items = self._item((start, _NOTHING_WRITTEN), outer)
        return [(self._marks.close_empty_array, outer), *items] if self._plan.may_end(start) else items

    def _after_item(self, detail: tuple[Tally, Written], outer: Then) -> list[Position]:
        positions: list[Position] = [(self._marks.close_array, outer)] if self._plan.may_end(detail[0]) else []
        following = Then(self._item, detail, outer)
        if following.ahead() if self._unique else self._plan.choices(detail[0]):
            positions.append((self._marks.comma, following))
        return positions

    def _item(self, detail: tuple[Tally, Written], outer: Then) -> list[Position]:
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

    def _unused(self, formula: Formula, used: Written) -> list[Node]:
        words, cursors, recorded = self._unique_items.get(formula) or self._split_items(formula)
        rivals: Any = None if None in used else used
        nodes: list[Node] = [node for each in cursors if (node := Fresh(each, b"", rivals, self._scarce)).can_differ()]
        if unused := words - used:
            nodes.append(Words(unused, b""))
        return nodes + recorded

    def _split_items(self, formula: Formula) -> tuple[frozenset[bytes], list[Cursor], list[Node]]:
        """The constants, the lexemes, and the items that can be compared only once they are written."""
        encoding, normal = self._encoding, self._encoding.normal
        plans = normal.plans(formula)
        words = encoding.spellings([plan for plan in plans if isinstance(plan, Constants)])
        lexemes = [plan for plan in plans if isinstance(plan, Spelled) and is_plain(plan)]
        cursors = [_lexeme(plan, plan.distinct_strings, Style.CANONICAL) for plan in lexemes]
        others = encoding.entries([plan for plan in plans if not is_plain(plan)])
        self._unique_items[formula] = words, cursors, [_recorder(others)] if others else []
        return self._unique_items[formula]

    @cached_property
    def _scarce(self) -> bool:
        """Whether items may run out, or a mask could take a used constant for unused."""
        normal = self._encoding.normal
        plans = [plan for formula in self._plan.children() for plan in normal.plans(formula)]
        return len(plans) > 1 or any(count_values(formula, normal.plans) < ENDLESS for formula in self._plan.children())

    def _after_unique(self, detail: tuple[Tally, Written], outer: Then, text: bytes | None) -> list[Position]:
        tally, used = detail
        if text is None:
            return self._after_item((tally, used | {None}), outer)
        value = json.loads(text)
        if canonical(value) in used:
            return []
        spellings = _spellings(value, False) + [b"-0"] * (value == 0) if type(value) in (int, float) else []
        return self._after_item((tally, used.union([canonical(value)], spellings)), outer)
