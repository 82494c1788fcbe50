"""A shape is a set of values of one kind, described without "or". Here are those of the scalars."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.jsontext import canonical
from strictcall.grammars.languages.language import EVERYTHING, NOTHING, Language, Strings
from strictcall.grammars.languages.numbers import NumberRule
from strictcall.grammars.schema.formulas import KIND_OF, Formula, Judge, Kind, Leaf

if TYPE_CHECKING:
    from strictcall.grammars.schema.algebra import Algebra


@dataclass(eq=False, kw_only=True)
class Shape:
    """`guards` must hold as well, and are checked only on the whole value."""

    kind: ClassVar[Kind]
    guards: tuple[Formula, ...] = ()

    def holds(self, value: Any, judge: Judge) -> bool:
        """Whether this value, which is of the shape's kind, is in it. Guards are not asked."""
        raise NotImplementedError

    def meet(self, other: Self, algebra: Algebra) -> Self | None:
        """The values in both, with this shape's guards. None if there surely are none."""
        raise NotImplementedError

    def complement(self) -> list[Shape]:
        """The other values of this kind. Only for a shape as its keywords gave it."""
        raise NotImplementedError

    def fields(self) -> Hashable:
        raise NotImplementedError

    @cached_property
    def key(self) -> Hashable:
        """Equal for shapes that are plainly the same."""
        return self.kind, type(self) is Constants, self.fields(), self.guards

    def guarded(self, *formulas: Formula) -> Self:
        guards = tuple(dict.fromkeys(self.guards + formulas))
        return self if len(guards) == len(self.guards) else replace(self, guards=guards)


@dataclass(eq=False)
class Constants(Shape):
    """Just these values. Any formula can filter them, so the only guard that they take is `DOUBTFUL`."""

    kind: Kind  # type: ignore[misc]
    values: list[Any]

    @cached_property
    def identities(self) -> frozenset[Hashable]:
        return frozenset(map(canonical, self.values) if self.kind in ("array", "object") else self.values)

    def holds(self, value: Any, judge: Judge) -> bool:
        return (canonical(value) if self.kind in ("array", "object") else value) in self.identities

    def fields(self) -> Hashable:
        return self.kind, self.identities


def constants(values: Iterable[Any], schema: Any = None, keyword: str = "") -> Leaf:
    by_kind: dict[Kind, list[Any]] = {}
    for value in values:
        by_kind.setdefault(KIND_OF[type(value)], []).append(value)
    return Leaf({kind: Constants(kind, same) for kind, same in by_kind.items()}, schema, keyword)


@dataclass(eq=False)
class Numbers(Shape):
    kind = "number"
    rule: NumberRule = NumberRule()  # noqa: RUF009 (a tuple)

    @property
    def is_integer(self) -> bool:
        return any(step % 1 == 0 for step in self.rule.multiple_of)

    def holds(self, value: Any, judge: Judge) -> bool:
        return judge.perhaps if self.rule.is_unclear(value) else self.rule.accepts(value)

    def meet(self, other: Numbers, algebra: Algebra) -> Numbers | None:
        low, low_open, high, high_open, multiple_of, not_multiple_of, _ = rule = self.rule & other.rule
        if low is not None and high is not None and (low > high or (low == high and (low_open or high_open))):
            return None
        if any(NumberRule(multiple_of=(divisor,)).accepts(step) for divisor in not_multiple_of for step in multiple_of):
            return None
        return Numbers(rule, guards=self.guards)

    def complement(self) -> list[Shape]:
        low, low_open, high, high_open, multiple_of, _, _ = self.rule
        rules = [NumberRule(not_multiple_of=(step,)) for step in multiple_of]
        if low is not None:
            rules.append(NumberRule(high=low, high_open=not low_open))
        if high is not None:
            rules.append(NumberRule(low=high, low_open=not high_open))
        return [Numbers(rule) for rule in rules]

    def fields(self) -> Hashable:
        return self.rule


def typed_as(shape: Shape, other: Shape) -> Shape:
    """A constant is spelled as it was written, but where it must be an integer, `1.0` counts as written `1`."""
    if isinstance(shape, Constants) and isinstance(other, Numbers) and other.is_integer:
        values = [int(value) if value % 1 == 0 and abs(value) <= 2**53 else value for value in shape.values]
        return replace(shape, values=values) if float in map(type, shape.values) else shape
    return shape


_SMALL_PRODUCT = 1000  # pairs of states
ANY_STRING, NO_STRING = Strings(EVERYTHING), Strings(NOTHING)


@dataclass(eq=False)
class Texts(Shape):
    """Some formats are not regular. We write only `sure` strings, and take no string in `possible` for invalid."""

    kind = "string"
    sure: Strings = ANY_STRING
    possible: Strings = ANY_STRING

    @classmethod
    def exactly(cls, strings: Strings) -> Texts:
        return cls(strings, strings)

    def holds(self, value: Any, judge: Judge) -> bool:
        return (self.possible if judge.perhaps else self.sure).matches(value)

    def meet(self, other: Texts, algebra: Algebra) -> Texts | None:
        language, low, high = possible = _both(self.possible, other.possible, algebra)
        if language.is_empty or (high is not None and low > high):
            return None
        exact = self.sure is self.possible and other.sure is other.possible
        return Texts(possible if exact else _both(self.sure, other.sure, algebra), possible, guards=self.guards)

    def complement(self) -> list[Shape]:
        sure = _outside(self.possible)
        possible = sure if self.sure is self.possible else _outside(self.sure)
        return [Texts(*pair) for pair in zip(sure, possible, strict=True) if not pair[1].language.is_empty]

    def fields(self) -> Hashable:
        return self.sure, self.possible


def least(first: int | None, second: int | None) -> int | None:
    """The tighter of two upper bounds."""
    return second if first is None else first if second is None else min(first, second)


def _both(first: Strings, second: Strings, algebra: Algebra) -> Strings:
    if algebra.budget.is_low and len(first.language.moves) * len(second.language.moves) > _SMALL_PRODUCT:
        raise TooLarge  # a guard, rather than the rest of the budget
    language = algebra.intersect(first.language, second.language)
    return Strings(language, max(first.min_length, second.min_length), least(first.max_length, second.max_length))


def _outside(strings: Strings) -> tuple[Strings, Strings, Strings]:
    language, low, high = strings
    too_short = Strings(EVERYTHING, 0, low - 1) if low else NO_STRING
    too_long = NO_STRING if high is None else Strings(EVERYTHING, high + 1)
    return Strings(~language), too_short, too_long


def other_strings(texts: Iterable[str]) -> Texts:
    return Texts.exactly(Strings(~Language.of(texts)))
