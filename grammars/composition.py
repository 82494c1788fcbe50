"""Turns a description into positions. Each part knows how to enter itself, given what follows it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, assert_never

from strictcall.grammars.description import (
    Capture,
    Choice,
    Description,
    FreeText,
    Pairs,
    Repeat,
    Schema,
    SchemaOptions,
    Sequence,
    Text,
    Token,
)
from strictcall.grammars.encoding.syntax import syntax_of
from strictcall.grammars.encoding.unspellable import refuse_unspellable
from strictcall.grammars.encoding.values import Values
from strictcall.grammars.languages import lark
from strictcall.grammars.languages.language import Strings
from strictcall.grammars.languages.patterns import texts_without
from strictcall.grammars.masks.lexeme import start_of
from strictcall.grammars.masks.positions import Mark, Position, Special, Then, merged, next_bytes
from strictcall.grammars.masks.spelling import RAW, Style
from strictcall.grammars.masks.stand_ins import SpecialTokens
from strictcall.grammars.masks.words import word
from strictcall.grammars.schema.budget import MAX_COMPILE_WORK, Budget
from strictcall.grammars.schema.normal import Guard, NormalForm

Enter = Callable[[Then], list[Position]]

_LIGHT_WORK = 500


@dataclass(frozen=True, slots=True)
class Opened:
    name: str


@dataclass(frozen=True, slots=True)
class Closed:
    name: str


class Composer:
    """Compiles a description's schemas, once. It can then build it bare, for masks, or with marks at its captures."""

    def __init__(
        self, description: Description, special: SpecialTokens = frozenset(), max_work: int = MAX_COMPILE_WORK
    ) -> None:
        self._description, self._special = description, special
        self._values: dict[tuple[str, tuple[str, ...], SchemaOptions], Values] = {}
        self._budget = Budget(max_work)
        self.token_ids: set[int] = set()
        self.steered_styles: set[Style] = set()
        self.enter = self._part(description, False)

    @property
    def nbytes(self) -> int:
        """About what the compiled schemas take, erring on the high side."""
        return sum([3000 + 12 * len(text) for text, *_ in self._values]) + int(300 * self._budget.kept)

    def is_light(self) -> bool:
        return self._budget.kept <= _LIGHT_WORK and not self.guards()

    def enter_with_captures(self, then: Then) -> list[Position]:
        return self._part(self._description, True)(then)

    def guards(self) -> list[Guard]:
        return [guard for values in self._values.values() for guard in values.normal.guards()]

    def forget(self) -> None:
        for values in self._values.values():
            values.forget()

    def _part(self, part: Description, with_captures: bool) -> Enter:
        match part:
            case Schema():
                values = self._values_of(part)
                return values.enter_with_notes if with_captures else values.enter
            case Text():
                return _single(word(part.text.encode())) if part.text else _Sequence([]).enter
            case Token():
                self.token_ids.add(part.id)
                return _single(Special([part.id]))
            case FreeText():
                strings = Strings(texts_without(part.markers, part.forbidden))
                if strings.language.is_empty:
                    raise ValueError("the pattern matches even an empty text")
                return lambda then: [(start_of(strings, RAW, next_bytes(then.ahead())), then)]
            case Sequence():
                return _Sequence([self._part(each, with_captures) for each in part.parts]).enter
            case Choice():
                if not part.options:
                    raise ValueError("a Choice needs at least one option")
                options = [self._part(each, with_captures) for each in part.options]
                return lambda then: list(merged([position for enter in options for position in enter(then)]))
            case Repeat():
                if _may_be_empty(part.body):
                    raise ValueError("the body of a Repeat must not be able to match nothing")
                return _Repeat(self._part(part.body, with_captures), part.at_least, part.at_most).enter
            case Capture():
                body = self._part(part.body, with_captures)
                opened, closed = _single(Mark(Opened(part.name))), _single(Mark(Closed(part.name)))
                return _Sequence([opened, body, closed]).enter if with_captures else body
        assert_never(part)

    def _values_of(self, schema: Schema) -> Values:
        key = (schema.text, schema.rules, options := schema.options)
        values = self._values.get(key)
        if values is None:
            self._budget.begin_schema()
            normal = NormalForm(schema, self._budget)
            syntax = syntax_of(options.encoding, options.spacing, self._special)
            if not syntax.is_json:
                refuse_unspellable(normal, syntax)
            if lark.KEYWORD in schema.text:
                self.steered_styles |= syntax.string_styles()
            values = self._values[key] = Values(normal, syntax)
        return values


def _single(node: Any) -> Enter:
    return lambda then: [(node, then)]


class _Sequence:
    def __init__(self, parts: list[Enter]) -> None:
        self._parts = parts

    def enter(self, then: Then) -> list[Position]:
        return self._from(0, then)

    def _from(self, index: int, outer: Then) -> list[Position]:
        return self._parts[index](Then(self._from, index + 1, outer)) if index < len(self._parts) else outer.ahead()


class _Repeat:
    def __init__(self, body: Enter, at_least: int, at_most: int | None) -> None:
        if at_most is not None and at_least > at_most:
            raise ValueError("a Repeat's at_least must not exceed its at_most")
        self._body, self._at_least, self._at_most = body, at_least, at_most

    def enter(self, then: Then) -> list[Position]:
        return self._after(0, then)

    def _after(self, count: int, outer: Then) -> list[Position]:
        following = min(count + 1, self._at_least) if self._at_most is None else count + 1
        again = [] if count == self._at_most else self._body(outer.nested(self._after, following))
        return again + outer.ahead() if count >= self._at_least else again


def _may_be_empty(part: Description) -> bool:
    match part:
        case Sequence():
            return all(map(_may_be_empty, part.parts))
        case Choice():
            return any(map(_may_be_empty, part.options))
        case Repeat():
            return not part.at_least
        case Capture():
            return _may_be_empty(part.body)
        case Schema():
            return isinstance(part.options.encoding, Pairs)
    return isinstance(part, FreeText) or part == Text("")
