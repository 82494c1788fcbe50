"""The shapes of arrays and objects. What they say of their items and members is again a formula."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from strictcall.grammars.jsontext import canonical
from strictcall.grammars.languages.language import EVERYTHING, NOTHING, Language
from strictcall.grammars.schema.formulas import ANYTHING, NEVER, Formula, Judge, Leaf
from strictcall.grammars.schema.shapes import Shape, constants, least

if TYPE_CHECKING:
    from strictcall.grammars.schema.algebra import Algebra


def _within(count: int, low: int, high: int | None) -> bool:
    return count >= low and (high is None or count <= high)


def _counts_outside(low: int, high: int | None) -> list[tuple[int, int | None]]:
    return [(0, low - 1)] * (low > 0) + ([] if high is None else [(high + 1, None)])


class Contains(NamedTuple):
    """From index `start` on, between `low` and `high` items satisfy the formula."""

    formula: Formula
    low: int = 1
    high: int | None = None
    start: int = 0

    def holds(self, items: list[Any], judge: Judge) -> bool:
        def count(judge: Judge) -> int:
            return sum(judge(self.formula, item) for item in items[self.start :])

        return count(judge) >= self.low and (self.high is None or count(judge.opposite) <= self.high)


@dataclass(eq=False)
class Arrays(Shape):
    kind = "array"
    prefix: tuple[Formula, ...] = ()
    rest: Formula = ANYTHING
    low: int = 0
    high: int | None = None
    contains: tuple[Contains, ...] = ()
    unique: Any = None  # the schema that asks for unique items

    @classmethod
    def exactly(cls, items: list[Any]) -> Arrays:
        return cls(tuple(constants([item]) for item in items), NEVER, len(items), len(items))

    def item(self, index: int) -> Formula:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def holds(self, value: Any, judge: Judge) -> bool:
        return (
            _within(len(value), self.low, self.high)
            and all(judge(self.item(index), item) for index, item in enumerate(value))
            and all(contains.holds(value, judge) for contains in self.contains)
            and (not self.unique or len(set(map(canonical, value))) == len(value))
        )

    def meet(self, other: Arrays, algebra: Algebra) -> Arrays | None:
        low, high = max(self.low, other.low), least(self.high, other.high)
        length = max(len(self.prefix), len(other.prefix))
        algebra.budget.spend(length + 1)
        items = [algebra.both(self.item(index), other.item(index)) for index in range(length + 1)]
        contains = tuple(dict.fromkeys(self.contains + other.contains))
        if not _within(max([low] + [each.start + each.low for each in contains if each.low]), 0, high):
            return None
        if any(map(algebra.is_void, items[:low])):
            return None
        for each in contains:
            candidates = items[min(each.start, length) :]
            if each.low and all(algebra.is_void(algebra.both(item, each.formula)) for item in candidates):
                return None
        return Arrays(
            tuple(items[:-1]), items[-1], low, high, contains, self.unique or other.unique, guards=self.guards
        )

    def complement(self) -> list[Shape]:
        shapes: list[Shape] = [Arrays(low=low, high=high) for low, high in _counts_outside(self.low, self.high)]
        for index, item in enumerate(self.prefix):
            shapes.append(Arrays(((ANYTHING,) * index + (item.negation,)), low=index + 1))
        if self.rest is not ANYTHING:
            shapes.append(Arrays(contains=(Contains(self.rest.negation, start=len(self.prefix)),)))
        for formula, low, high, start in self.contains:
            shapes += [Arrays(contains=(Contains(formula, *counts, start),)) for counts in _counts_outside(low, high)]
        if self.unique:
            unique = Leaf({"array": Arrays(unique=self.unique)}, self.unique, "uniqueItems")
            shapes.append(Arrays(low=2, guards=(unique.negation,)))
        return shapes

    def fields(self) -> Hashable:
        return self.prefix, self.rest, self.low, self.high, self.contains, bool(self.unique)


class Region(NamedTuple):
    """Some undeclared names, and what their values satisfy."""

    names: Language
    formula: Formula


class Witness(NamedTuple):
    """There is a member whose name is in `names` but not in `but`, and whose value satisfies the formula."""

    names: Language
    but: frozenset[str]
    formula: Formula

    def covers(self, name: str) -> bool:
        return name not in self.but and self.names.matches(name)


class Listing(IntEnum):
    """What the schema has for `properties`, outside of conditions."""

    NONE, EMPTY, SOME = range(3)


ALL_NAMES = (Region(EVERYTHING, ANYTHING),)


@dataclass(eq=False)
class Objects(Shape):
    """`regions` do not overlap, and a name in none of them and not in `properties` is ruled out.

    `properties` has every required name. `listing` and `spoken`, the undeclared names that some keyword
    speaks of, do not change the meaning: they decide whether an option closes the object.
    """

    kind = "object"
    properties: dict[str, Formula] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    regions: tuple[Region, ...] = ALL_NAMES
    low: int = 0
    high: int | None = None
    witnesses: tuple[Witness, ...] = ()
    listing: Listing = Listing.NONE
    spoken: Language = NOTHING

    @classmethod
    def exactly(cls, members: dict[str, Any]) -> Objects:
        return cls({name: constants([value]) for name, value in members.items()}, frozenset(members), ())

    @classmethod
    def having(cls, name: str, formula: Formula = ANYTHING) -> Objects:
        return cls({name: formula}, frozenset([name]))

    def member(self, name: str) -> Formula:
        if name in self.properties:
            return self.properties[name]
        for names, formula in self.regions:
            if names is EVERYTHING or names.matches(name):
                return formula
        return NEVER

    def holds(self, value: Any, judge: Judge) -> bool:
        return (
            _within(len(value), self.low, self.high)
            and self.required <= value.keys()
            and all(judge(self.member(name), member) for name, member in value.items())
            and all(
                any(witness.covers(name) and judge(witness.formula, member) for name, member in value.items())
                for witness in self.witnesses
            )
        )

    def meet(self, other: Objects, algebra: Algebra) -> Objects | None:
        low, high = max(self.low, other.low), least(self.high, other.high)
        required, both = self.required | other.required, algebra.both
        if not _within(max(low, len(required)), 0, high):
            return None
        algebra.budget.spend(1 + len(required))
        # In the order of declaration, since the work done, and so what gets a guard, must not vary between runs.
        for shape in (other, self):
            for name in shape.properties:
                if name in shape.required and algebra.is_void(both(self.member(name), other.member(name))):
                    return None
        names = self.properties | other.properties
        algebra.budget.spend(len(names) // 4)
        if other.regions is ALL_NAMES:
            properties = self.properties | {name: both(self.member(name), f) for name, f in other.properties.items()}
        else:
            properties = {name: both(self.member(name), other.member(name)) for name in names}
        if other.listing > self.listing:  # the order is that of `properties`, not of `required`
            properties = other.properties | properties
        shape = Objects(
            *(properties, required, _overlaid(self.regions, other.regions, algebra), low, high),
            *(tuple(dict.fromkeys(self.witnesses + other.witnesses)), max(self.listing, other.listing)),
            algebra.unite(self.spoken, other.spoken),
            guards=self.guards,
        )
        possible = all(
            shape.may_be_undeclared(each, algebra) or shape.bearers(each, algebra) for each in shape.witnesses
        )
        return shape if possible else None

    def bearers(self, witness: Witness, algebra: Algebra) -> list[str]:
        """The declared names that could be this witness."""
        algebra.budget.spend(len(self.properties) // 4)
        return [
            name
            for name, formula in self.properties.items()
            if witness.covers(name) and not algebra.is_void(algebra.both(formula, witness.formula))
        ]

    def may_be_undeclared(self, witness: Witness, algebra: Algebra) -> bool:
        return any(
            not algebra.intersect(names, witness.names).is_empty
            and not algebra.is_void(algebra.both(formula, witness.formula))
            for names, formula in self.regions
        )

    def complement(self) -> list[Shape]:
        shapes: list[Shape] = [Objects(low=low, high=high) for low, high in _counts_outside(self.low, self.high)]
        for name, formula in self.properties.items():
            if name in self.required:
                shapes.append(Objects({name: formula.negation}))  # absent, or wrong
            elif formula is not ANYTHING:
                shapes.append(Objects.having(name, formula.negation))
        outside = EVERYTHING
        for names, _ in self.regions:
            outside -= names
        for names, formula in (*self.regions, Region(outside, NEVER)):
            if formula is not ANYTHING and not names.is_empty:
                shapes.append(Objects(witnesses=(Witness(names, frozenset(self.properties), formula.negation),)))
        return shapes

    def fields(self) -> Hashable:
        counts = self.required, self.low, self.high
        return frozenset(self.properties.items()), self.regions, counts, self.witnesses, self.listing, self.spoken


def _overlaid(first: tuple[Region, ...], second: tuple[Region, ...], algebra: Algebra) -> tuple[Region, ...]:
    if first is ALL_NAMES or second is ALL_NAMES:
        return second if first is ALL_NAMES else first
    regions = [
        Region(algebra.intersect(one.names, other.names), algebra.both(one.formula, other.formula))
        for one in first
        for other in second
    ]
    return tuple(region for region in regions if not region.names.is_empty and region.formula is not NEVER)
