"""Turns a formula into a union of shapes, by narrowing "any value" one part at a time.

Where a part would multiply the shapes past the limit, or needs too large an automaton, it stays on as a guard.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations
from operator import and_, or_, sub
from typing import Any

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.language import EVERYTHING, NOTHING, Language, Strings
from strictcall.grammars.languages.numbers import NumberRule
from strictcall.grammars.schema.budget import MAX_ALTERNATIVES, Budget
from strictcall.grammars.schema.containers import Arrays, Objects
from strictcall.grammars.schema.formulas import (
    ANYTHING,
    DOUBTFUL,
    NEVER,
    AllOf,
    AnyOf,
    Derived,
    Formula,
    Judge,
    Kind,
    Leaf,
    Not,
    OneOf,
    Reference,
    resolved,
)
from strictcall.grammars.schema.shapes import Constants, Numbers, Shape, Texts, other_strings, typed_as

_DEEPEST_LOOK = 12

WHOLE: dict[Kind, Shape] = {
    "null": Constants("null", [None]),
    "boolean": Constants("boolean", [True, False]),
    "number": Numbers(),
    "string": Texts(),
    "array": Arrays(),
    "object": Objects(),
}


class Algebra:
    """With `defers_rivals`, an object keeps the other branches of a `oneOf` as guards, for whoever will close it."""

    def __init__(self, budget: Budget, defers_rivals: bool = False) -> None:
        self.budget, self.defers_rivals = budget, defers_rivals
        self._conjunctions: dict[frozenset[Formula], Formula] = {}
        self._conjuncts: dict[Formula, tuple[Formula, ...]] = {}
        self._shapes: dict[Formula, list[Shape]] = {}
        self._narrowed: dict[tuple[Shape, Formula], list[Shape]] = {}
        self._complements: dict[Shape, list[Shape]] = {}
        self._languages: dict[Hashable, Language] = {}
        self._unfinished: set[Formula] = set()

    def both(self, first: Formula, second: Formula) -> Formula:
        """The same conjuncts give the same formula. There are finitely many such sets, so recursion ends."""
        if first is second or second is ANYTHING or first is NEVER:
            return first
        if first is ANYTHING or second is NEVER:
            return second
        parts = self._conjuncts.get(first, (first,)) + self._conjuncts.get(second, (second,))
        key = frozenset(parts)
        if key not in self._conjunctions:
            self.budget.spend(1)
            origin = second if first.schema is None else first
            formula = self._conjunctions[key] = AllOf(tuple(dict.fromkeys(parts)), origin.schema, "allOf")
            self._conjuncts[formula] = formula.parts
        return self._conjunctions[key]

    def intersect(self, first: Language, second: Language) -> Language:
        return self._combine(and_, first, second)

    def unite(self, first: Language, second: Language) -> Language:
        return self._combine(or_, first, second)

    def subtract(self, first: Language, second: Language) -> Language:
        return self._combine(sub, first, second)

    def with_lengths(self, strings: Strings) -> Language:
        """The same strings with their lengths built in, for names, whose complement must stay one language."""
        language, low, high = strings
        return self.intersect(language, lengths.between(low, high)) if low or high is not None else language

    def _combine(self, operation: Callable[[Any, Any], Language], first: Language, second: Language) -> Language:
        if first is second or first is NOTHING or second is NOTHING or second is EVERYTHING:
            return operation(first, second)
        key = (operation, first, second)
        if key not in self._languages:
            self.budget.spend(10 + min(len(first.moves) * len(second.moves) // 600, 20_000))
            self._languages[key] = operation(first, second)
            self.budget.spend_on_language(self._languages[key])
        return self._languages[key]

    def exact_shapes(self, shape: Constants) -> list[Shape]:
        """Constant arrays or objects as ordinary shapes, whose members come in any order and with any spacing."""
        self.budget.spend(sum(2 + 2 * len(value) for value in shape.values))
        exactly = Arrays.exactly if shape.kind == "array" else Objects.exactly
        return [exactly(value) for value in shape.values]

    def shapes(self, formula: Formula) -> list[Shape]:
        formula = resolved(formula)
        if isinstance(formula, Leaf):
            return list(formula.shapes.values())
        if formula not in self._shapes:
            self._unfinished.add(formula)
            starts, parts = WHOLE, (formula,)
            if type(formula) is AllOf and formula.parts and type(formula.parts[0]) is Leaf:  # it may rule kinds out
                starts, parts = formula.parts[0].shapes, formula.parts[1:]  # type: ignore[assignment]
            try:
                self._shapes[formula] = [shape for start in starts.values() for shape in self.fold(start, parts)]
            finally:
                self._unfinished.discard(formula)
        return self._shapes[formula]

    def is_void(self, formula: Formula) -> bool:
        """Whether surely nothing satisfies it."""
        return self._can_know(formula) and not self.shapes(formula)

    def _can_know(self, formula: Formula) -> bool:
        """Within a recursion, or very deep, a formula's shapes are left for later."""
        formula = resolved(formula)
        is_known = type(formula) is Leaf or formula in self._shapes
        return is_known or (formula not in self._unfinished and len(self._unfinished) < _DEEPEST_LOOK)

    def fold(self, shape: Shape, formulas: Sequence[Formula]) -> list[Shape]:
        """The part of a shape that satisfies all the formulas."""
        shapes, guards = [shape], []
        for formula in formulas:
            if not shapes:
                return []
            is_wide = len(shapes) > 1 or (type(formula) is Not and len(formulas) > MAX_ALTERNATIVES)
            if is_wide and self.budget.is_low and type(resolved(formula)) is not Leaf:
                guards.append(formula)
                continue
            try:
                narrowed: list[Shape] = []
                for each in shapes:
                    narrowed += self._narrow(each, formula)
                    if len(shapes) > 1:
                        self._limit(len(narrowed), len(shapes))
                shapes = _distinct(narrowed)
            except TooLarge:
                guards.append(formula)
        self.budget.spend(len(guards) * len(shapes) // 50)
        return [kept for each in shapes for kept in self._guard(each, *guards)] if guards else shapes

    def _guard(self, shape: Shape, *formulas: Formula) -> list[Shape]:
        return self._filter(shape, AllOf(formulas)) if isinstance(shape, Constants) else [shape.guarded(*formulas)]

    def _limit(self, count: int, before: int) -> None:
        if count > before and (count > MAX_ALTERNATIVES or self.budget.is_low):
            raise TooLarge

    def _narrow(self, shape: Shape, formula: Formula) -> list[Shape]:
        """The part of a shape that satisfies a formula: the very same shape, if all of it plainly does."""
        if isinstance(formula, Leaf):
            other = formula.shapes.get(shape.kind)
            return [] if other is None else self._meet(shape, other, formula)
        self.budget.spend(1)
        match formula:
            case Reference():
                if (shape, formula) not in self._narrowed:
                    self._narrowed[shape, formula] = self._narrow(shape, formula.target)
                return self._narrowed[shape, formula]
            case Derived():
                return self._narrow(shape, formula.target) if shape.kind == formula.kind else [shape]
            case AllOf():
                return self.fold(shape, formula.parts)
            case AnyOf():
                return self._either(shape, formula.parts)
            case OneOf():
                return self._exactly_one(shape, formula)
            case Not():
                return self._exclude(shape, formula.part)
        return self._guard(shape, formula)

    def _exclude(self, shape: Shape, formula: Formula) -> list[Shape]:
        """The part of a shape that does not satisfy a formula."""
        if isinstance(shape, Constants):
            return self._filter(shape, formula.negation)
        match formula:
            case Leaf():
                other = formula.shapes.get(shape.kind)
                return [shape] if other is None else self._subtract(shape, other)
            case Reference():
                return self._exclude(shape, formula.target)
            case Derived():
                return self._exclude(shape, formula.target) if shape.kind == formula.kind else []
            case Not():
                return self._narrow(shape, formula.part)
            case AnyOf():
                return self.fold(shape, [_negated(part, formula) for part in formula.parts])
            case AllOf():
                shapes = self._either(shape, [part.negation for part in formula.parts])
            case OneOf():
                inside = [part for part in formula.parts if self._narrow(shape, part)]
                self._limit(len(inside) ** 2 // 8, MAX_ALTERNATIVES)
                none = AllOf(tuple(_negated(part, formula) for part in inside))
                shapes = self._either(shape, [none, *map(AllOf, combinations(inside, 2))])
            case _:
                return self._guard(shape, formula.negation)
        self._limit(len(shapes), 1)
        return shapes

    def _either(self, shape: Shape, formulas: Iterable[Formula]) -> list[Shape]:
        shapes: list[Shape] = []
        for formula in formulas:
            narrowed = self._narrow(shape, formula)
            if shape in narrowed:
                return [shape]
            shapes += narrowed
        return _distinct(shapes)

    def _exactly_one(self, shape: Shape, formula: OneOf) -> list[Shape]:
        """Each branch, less the others. Tags tell most branches apart, which spares trying every pair."""
        narrowed = [(index, each) for index, part in enumerate(formula.parts) for each in self._narrow(shape, part)]
        tags = self._tags([each for _, each in narrowed])
        branches: dict[Hashable, set[int]] = {None: set()}
        for (index, _), own in zip(narrowed, tags, strict=True):
            for tag in own or [None]:
                branches.setdefault(tag, set()).add(index)
        everyone = {index for index, _ in narrowed}
        shapes: list[Shape] = []
        for (index, each), own in zip(narrowed, tags, strict=True):
            rivals = (branches[None].union(*map(branches.__getitem__, own)) if own else everyone) - {index}
            self.budget.spend(len(rivals) / 2)
            others = [_negated(formula.parts[rival], formula) for rival in sorted(rivals)]
            if self.defers_rivals and type(each) is Objects and not self.budget.is_low:
                shapes.append(each.guarded(*others))
                continue
            alone = self.fold(each, others)
            added = {guard for part in alone for guard in part.guards} - {DOUBTFUL, *each.guards}
            if others and (added or self.budget.is_low):
                # With a guard anyway, the plain branches steer nearly as well as many pieces, and cost far less.
                return [kept for _, branch in narrowed for kept in self._guard(branch, formula)]
            shapes += alone
        return _distinct(shapes)

    def _tags(self, shapes: list[Shape]) -> list[list[Hashable]]:
        """For each shape, its few possible values, or those of the member that best tells objects apart."""

        def values(shapes: list[Shape]) -> list[Hashable]:
            listed = [shape for shape in shapes if isinstance(shape, Constants)]
            return [(each.kind, tag) for each in listed for tag in each.identities] if listed == shapes else []

        def tagged(shape: Shape) -> dict[str, list[Hashable]]:
            members = shape.properties.items() if isinstance(shape, Objects) else ()
            leaves = {name: f for name, f in members if name in shape.required and self._can_know(f)}  # type: ignore[attr-defined]
            return {name: tags for name, formula in leaves.items() if (tags := values(self.shapes(formula)))}

        if not shapes or shapes[0].kind != "object":
            return [values([shape]) for shape in shapes]
        members = [tagged(shape) for shape in shapes]
        best = Counter((name, frozenset(tags)) for each in members for name, tags in each.items())
        name = next(iter(Counter(name for name, _ in best).most_common(1)), ("",))[0]
        return [each.get(name, []) for each in members]

    def _meet(self, shape: Shape, other: Shape, leaf: Formula | None = None) -> list[Shape]:
        if other is WHOLE[shape.kind]:
            return [shape]
        if shape is WHOLE[shape.kind]:
            return [other]
        self.budget.spend(1)
        if shape.kind == "number":
            shape, other = typed_as(shape, other), typed_as(other, shape)
        if isinstance(shape, Constants) and not (
            isinstance(other, Constants) and len(other.values) < len(shape.values)
        ):
            return self._filter(shape, leaf or Leaf({shape.kind: other}))
        if isinstance(other, Constants):
            return self._filter(other, Leaf({shape.kind: shape}))
        met = shape.meet(other, self)
        if met is not None and other.guards:
            met = met.guarded(*other.guards)
        return [] if met is None else [shape if met.key == shape.key else met]

    def _filter(self, shape: Constants, formula: Formula) -> list[Shape]:
        surely = Judge()
        sure = self._passing(shape.values, formula, surely)
        if len(sure) == len(shape.values):
            return [shape]
        doubtful = [
            value for value in self._passing(shape.values, formula, surely.opposite) if not surely(formula, value)
        ]
        parts = ((sure, shape.guards), (doubtful, (DOUBTFUL,)))
        return [Constants(shape.kind, values, guards=guards) for values, guards in parts if values]

    def _passing(self, values: list[Any], formula: Formula, judge: Judge) -> list[Any]:
        passing = []
        for value in values:
            if judge(formula, value):
                passing.append(value)
            self.budget.spend(judge.asked / 3 + (len(value) / 50 if type(value) is str else 0))
            judge.asked = 0
        return passing

    def _subtract(self, shape: Shape, other: Shape) -> list[Shape]:
        if other is WHOLE[shape.kind]:
            return []
        if not self._meet(shape, other):
            return [shape]
        if isinstance(other, Constants):
            if other.kind == "string":
                self.budget.spend(sum(map(len, other.values)) // 8)
                return self._meet(shape, other_strings(other.values))
            if other.kind == "number":
                return self._meet(shape, Numbers(NumberRule(excluded=tuple(other.values))))
            leaves = [Leaf({each.kind: each}).negation for each in self.exact_shapes(other)]
            shapes = self.fold(shape, leaves)
        else:
            if other not in self._complements:
                self.budget.spend(len(other.prefix) ** 2 // 1000 if isinstance(other, Arrays) else 0)
                self._complements[other] = other.complement()
            shapes = self._either(shape, [Leaf({each.kind: each}) for each in self._complements[other]])
        self._limit(len(shapes), 1)
        return shapes


def _negated(part: Formula, whole: Formula) -> Formula:
    """Should it become a guard, it is reported as the keyword that it belongs to."""
    return Not(part, whole.schema, whole.keyword)


def _distinct(shapes: list[Shape]) -> list[Shape]:
    return shapes if len(shapes) < 2 else list({shape.key: shape for shape in shapes}.values())
