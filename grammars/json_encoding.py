"""Spells a normal form as JSON: positions for each value, built when a parse first gets there."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from strictcall.grammars.jsontext import canonical, spell
from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.language import Strings
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.languages.patterns import pattern_strings
from strictcall.grammars.masks.lexeme import Counted, State, start_of
from strictcall.grammars.masks.positions import Node, Outer, Position, Then, leave
from strictcall.grammars.masks.recording import RECORDED, Cursor, Fresh, Recorder
from strictcall.grammars.masks.spelling import Style
from strictcall.grammars.masks.words import Keys, Words
from strictcall.grammars.schema.formulas import Formula
from strictcall.grammars.schema.normal import NormalForm, is_plain
from strictcall.grammars.schema.plans import ArrayPlan, ObjectPlan, Plan, Spelled, Tally
from strictcall.grammars.schema.shapes import Constants

_GAP = r"[ \t]{0,8}((\r?\n){1,2}[ \t]{0,64})?"  # room for any usual layout, and none to run away in
_NOT_DIGITS = frozenset(range(256)) - frozenset(b"0123456789")
_NOT_SPACE = frozenset(range(256)) - frozenset(b" \t\r\n")

Resume = Callable[[Any, Outer], list[Position]]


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


class JsonEncoding:
    def __init__(self, normal: NormalForm) -> None:
        self.normal = normal
        self.marks = punctuation(normal.options.spacing)
        self._entries: dict[Formula, list[tuple[Node, Resume | None]]] = {}
        self._entry_of: dict[Plan, tuple[Node, Resume | None]] = {}

    def enter(self, then: Then) -> list[Position]:
        if self.marks.lead is None:
            return self.value(self.normal.root, then)
        return [(self.marks.lead, (self._root, None, frozenset([then])))]

    def _root(self, detail: None, outer: Outer) -> list[Position]:
        return [position for then in outer for position in self.value(self.normal.root, then)]

    def value(self, formula: Formula, then: Then) -> list[Position]:
        entries = self._entries.get(formula)
        if entries is None:
            plans = self.normal.plans(formula)
            entries = [self.entry(plan) for plan in plans if not isinstance(plan, Constants)]
            if len(entries) < len(plans):
                entries.append((self.words([plan for plan in plans if isinstance(plan, Constants)]), None))
            self._entries[formula] = entries
        return [(node, then if resume is None else (resume, None, frozenset((then,)))) for node, resume in entries]

    def words(self, plans: list[Constants]) -> Words:
        plain = self.normal.plain_integers
        return Words.of(text for plan in plans for value in plan.values for text in _spellings(value, plain))

    def entry(self, plan: Plan) -> tuple[Node, Resume | None]:
        """The first node of a value, and what follows that node if the value goes on."""
        if plan not in self._entry_of:
            entry: tuple[Node, Resume | None]
            if isinstance(plan, ObjectPlan):
                entry = self.marks.open_object, _Object(plan, self).opened
            elif isinstance(plan, ArrayPlan):
                entry = self.marks.open_array, _Array(plan, self).opened
            elif isinstance(plan, Spelled):
                entry = _lexeme(plan, plan.strings, Style.QUOTED), None
            else:
                entry = self.words([plan]), None
            self._entry_of[plan] = (_recorder(*entry), _Guards(plan.guards).ended) if plan.guards else entry
        return self._entry_of[plan]


def _lexeme(plan: Spelled, strings: Strings, style: Style) -> State | Counted:
    return start_of(strings, style) if plan.kind == "string" else start_of(strings, Style.RAW, _NOT_DIGITS)


def _recorder(node: Node, resume: Resume | None) -> Recorder:
    return Recorder(((node, RECORDED if resume is None else (resume, None, frozenset([RECORDED]))),))


def _spellings(value: Any, plain_integers: bool) -> list[bytes]:
    """A constant as the schema wrote it, and a whole number also with and without its `.0`."""
    if type(value) not in (int, float) or value % 1:
        return [spell(value), spell(value).replace(b"e-0", b"e-")] if type(value) is float else [spell(value)]
    fraction = [] if plain_integers or abs(value) > 2**53 else [b"%d.0" % value]
    return [spell(value), b"%d" % value, *fraction]


class _Guards:
    def __init__(self, formulas: tuple[Formula, ...]) -> None:
        self._formulas = formulas
        self._judged: tuple[bytes, bool] = (b"", False)  # many tokens of one mask end the value alike

    def ended(self, detail: tuple[None, bytes | None], outer: Outer) -> list[Position]:
        text, judged = detail[1], self._judged
        if text is not None and text != judged[0]:
            value = json.loads(text)
            judged = self._judged = (text, all(formula.holds(value) for formula in self._formulas))
        return leave(outer) if text is None or judged[1] else []


Others = frozenset[bytes | None]  # the undeclared keys so far; None is one that a mask cannot know


class _Object:
    def __init__(self, plan: ObjectPlan, encoding: JsonEncoding) -> None:
        self._plan, self._encoding, self._marks = plan, encoding, encoding.marks
        spelled = {name: spell(name)[1:] for name in plan.shape.properties}  # the opening quote is punctuation
        self._keys = Keys([(spelled[name], bit) for bit, (name, _) in plan.members.items()])
        self._declared = tuple(spelled.values())
        self._regions = [(*_key_start(Strings(names)), formula) for names, formula in plan.regions]

    def opened(self, detail: None, outer: Outer) -> list[Position]:
        return self._next(0, frozenset(), self._marks.first_key, outer)

    def _after_member(self, detail: tuple[int, Others], outer: Outer) -> list[Position]:
        return self._next(*detail, self._marks.next_key, outer)

    def _next(self, seen: int, others: Others, lead: Node, outer: Outer) -> list[Position]:
        allowed, has_room, may_end = self._plan.choices(seen, len(others))
        positions = [(self._marks.close_object, then) for then in outer] if may_end else []
        detail = (allowed, seen, others, has_room)
        if allowed or (has_room and self._undeclared(detail, outer)):
            positions.append((lead, (self._key, detail, outer)))
        return positions

    def _key(self, detail: tuple[int, int, Others, bool], outer: Outer) -> list[Position]:
        positions = self._undeclared(detail, outer) if detail[3] and self._regions else []
        if detail[0]:
            positions.append((self._keys, (self._after_declared, detail, outer)))
        return positions

    def _undeclared(self, detail: tuple[int, int, Others, bool], outer: Outer) -> list[Position]:
        _, seen, others, _ = detail
        rivals: Any = None if None in others else (*self._declared, *others)
        return [
            (node, (self._after_undeclared, (formula, seen, others), outer))
            for start, scarce, formula in self._regions
            if (node := Fresh(start, b"", rivals, scarce)).can_differ()
        ]

    def _after_declared(self, detail: tuple[tuple[int, int, Others, bool], int], outer: Outer) -> list[Position]:
        (_, seen, others, _), bit = detail
        return [(self._marks.colon, (self._value, (self._plan.members[bit][1], (seen | bit, others)), outer))]

    def _after_undeclared(
        self, detail: tuple[tuple[Formula, int, Others], bytes | None], outer: Outer
    ) -> list[Position]:
        (formula, seen, others), key = detail
        return [(self._marks.colon, (self._value, (formula, (seen, _with(others, key))), outer))]

    def _value(self, detail: tuple[Formula, tuple[int, Others]], outer: Outer) -> list[Position]:
        return self._encoding.value(detail[0], (self._after_member, detail[1], outer))


def _with(others: Others, key: bytes | None) -> Others:
    """Each unknown key still counts as one: a second stands in as text that no key has."""
    return others | {b"?%d" % len(others) if key is None and None in others else key}


@lru_cache(maxsize=256)
def _key_start(names: Strings) -> tuple[Cursor, bool]:
    start = start_of(names, Style.CANONICAL).step(ord('"'))
    assert start is not None
    return start, lengths.size(names) < ENDLESS


class _Array:
    """`used` holds the spellings of the items so far, where they must be unique."""

    def __init__(self, plan: ArrayPlan, encoding: JsonEncoding) -> None:
        self._plan, self._encoding, self._marks = plan, encoding, encoding.marks
        self._unique = bool(plan.shape.unique)
        self._choices = lru_cache(maxsize=64)(lambda tally: (plan.choices(tally), plan.may_end(tally)))

    def opened(self, detail: None, outer: Outer) -> list[Position]:
        start = self._plan.start
        ends = [(self._marks.close_empty_array, then) for then in outer] if self._choices(start)[1] else []
        return ends + self._item((start, frozenset()), outer)

    def _after_item(self, detail: tuple[Tally, Others], outer: Outer) -> list[Position]:
        choices, may_end = self._choices(detail[0])
        positions = [(self._marks.close_array, then) for then in outer] if may_end else []
        if self._item(detail, outer) if self._unique else choices:
            positions.append((self._marks.comma, (self._item, detail, outer)))
        return positions

    def _item(self, detail: tuple[Tally, Others], outer: Outer) -> list[Position]:
        tally, used = detail
        positions = []
        for formula, after in self._choices(tally)[0]:
            if self._unique:
                then: Then = (self._after_unique, (after, used), outer)
                positions += [(node, then) for node in self._unused(formula, used)]
            else:
                positions += self._encoding.value(formula, (self._after_item, (after, used), outer))
        return positions

    def _unused(self, formula: Formula, used: Others) -> list[Node]:
        encoding, normal = self._encoding, self._encoding.normal
        rivals: Any = None if None in used else tuple(used)
        scarce = self._scarce
        nodes: list[Node] = []
        for plan in normal.plans(formula):
            if not is_plain(plan):
                nodes.append(_recorder(*encoding.entry(plan)))
                continue
            start: Any = encoding.entry(plan)[0]
            if isinstance(plan, Spelled):
                start = _lexeme(plan, normal.unique_strings(plan), Style.CANONICAL)
            if (node := Fresh(start, b"", rivals, scarce)).can_differ():
                nodes.append(node)
        return nodes

    @cached_property
    def _scarce(self) -> bool:
        return any(self._encoding.normal.size(formula) < ENDLESS for formula in self._plan.children())

    def _after_unique(self, detail: tuple[tuple[Tally, Others], bytes | None], outer: Outer) -> list[Position]:
        (tally, used), text = detail
        if text is None:
            return self._after_item((tally, used | {None}), outer)
        value = json.loads(text)
        if canonical(value) in used:
            return []
        spellings = _spellings(value, False) + [b"-0"] * (value == 0) if type(value) in (int, float) else []
        return self._after_item((tally, used.union([canonical(value)], spellings)), outer)
