"""What an encoding needs to spell a shape: which members or items may come next, never into a dead end.

Each plan asks `alive`, the formulas known to have a value, so that what cannot be finished is never begun.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import product
from math import prod
from operator import add, itemgetter
from typing import NamedTuple

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.language import Strings
from strictcall.grammars.languages.lark import LarkGrammar
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.languages.numbers import number_strings
from strictcall.grammars.schema.algebra import Algebra
from strictcall.grammars.schema.containers import Arrays, Objects
from strictcall.grammars.schema.formulas import Formula, Kind, Parsed
from strictcall.grammars.schema.shapes import Constants, Numbers, Shape

_MAX_CONTAINS, _MAX_HORIZON, _MAX_TALLIES = 4, 100, 2_000


class Spelled:
    """A string, or the spelling of a number, out of a language."""

    def __init__(self, shape: Shape, strings: Strings) -> None:
        self.shape, self.strings, self.guards = shape, strings, shape.guards
        self.kind: Kind = shape.kind

    @property
    def is_integer(self) -> bool:
        return isinstance(self.shape, Numbers) and self.shape.is_integer

    @property
    def distinct_strings(self) -> Strings:
        """Spellings for an item that must differ from others, which for an integer has no fraction."""
        shape = self.shape
        return number_strings(shape.rule, True) if isinstance(shape, Numbers) and self.is_integer else self.strings


class ObjectPlan:
    """If it is `ordered`, its required keys come as they were declared."""

    kind: Kind = "object"

    def __init__(self, shape: Objects, alive: set[Formula], ordered: bool) -> None:
        self.shape, self.guards, self.alive, self.ordered = shape, shape.guards, alive, ordered

    def children(self) -> Iterable[Formula]:
        return [*self.shape.properties.values(), *map(itemgetter(1), self.shape.regions)]

    def needs(self) -> list[Formula]:
        return [formula for name, formula in self.shape.properties.items() if name in self.shape.required]

    def is_viable(self) -> bool:
        shape = self.shape
        if not self.alive.issuperset(map(shape.properties.__getitem__, shape.required)):
            return False
        if shape.high is not None and max(shape.low, len(shape.required)) > shape.high:
            return False
        return shape.low <= len(shape.required) or shape.low <= self.most_members()

    def most_members(self) -> int:
        properties = self.shape.properties
        count = sum(formula in self.alive for formula in properties.values())
        for names, formula in self.shape.regions:
            if formula in self.alive:
                count += lengths.size(Strings(names)) - sum(map(names.matches, properties))
        return count


class Members:
    """An object's keys, as an encoding spells them. Its state is the declared keys written, and a count of all."""

    def __init__(self, plan: ObjectPlan, spell: Callable[[str], bytes]) -> None:
        shape, alive = plan.shape, plan.alive
        keys = {name: spell(name) for name in shape.properties}
        self.formulas = dict(zip(keys.values(), shape.properties.values(), strict=True))
        self.regions = [region for region in shape.regions if region.formula in alive]
        self._low, self._high = shape.low, ENDLESS if shape.high is None else shape.high
        self._required = frozenset(map(keys.__getitem__, shape.required))
        self._usable = frozenset(self.formulas)
        if not alive.issuperset(self.formulas.values()):
            self._usable = frozenset(key for key, formula in self.formulas.items() if formula in alive)
        self._ordered = plan.ordered

    def choices(self, written: frozenset[bytes], count: int) -> tuple[frozenset[bytes], bool, bool]:
        """The declared keys that may come next, whether an undeclared one may, and whether the object may end."""
        missing = self._required - written
        has_room = count + len(missing) < self._high
        allowed = self._usable - written if has_room else missing
        if self._ordered and missing:
            allowed = (allowed - missing) | {next(filter(missing.__contains__, self.formulas))}
        return allowed, has_room, not missing and count >= self._low


class Tally(NamedTuple):
    """How many items an array has, and how many count for each `contains`, as far as it matters."""

    length: int
    counts: tuple[int, ...]


class ArrayPlan:
    kind: Kind = "array"

    def __init__(self, shape: Arrays, alive: set[Formula], algebra: Algebra) -> None:
        self.shape, self.guards, self.alive = shape, shape.guards, alive
        self.high = ENDLESS if shape.high is None else shape.high
        self._contains = contains = [each for each in shape.contains if each.low or each.high is not None]
        self._lows = [each.low for each in contains]
        self._caps = [each.low if each.high is None else each.high for each in contains]
        self._varied = max([len(shape.prefix), *[each.start for each in contains]])  # from here on, items are alike
        self._horizon = max(self._varied, shape.low)
        if contains:
            depth, tallies = self._horizon + sum(self._caps), prod(cap + 1 for cap in self._caps) * (self._horizon + 1)
            if len(contains) > _MAX_CONTAINS or depth > _MAX_HORIZON or tallies > _MAX_TALLIES:
                raise TooLarge
            algebra.budget.spend(tallies << len(contains) >> 2)
        self.start = Tally(0, (0,) * len(contains))
        self._options = [self._item_options(index, algebra) for index in range(self._varied + 1)]
        self._distances: dict[Tally, int] = {}
        self._last_choices: tuple[Tally | None, list[tuple[Formula, Tally]]] = (None, [])

    def _item_options(self, index: int, algebra: Algebra) -> list[tuple[Formula, tuple[bool, ...]]]:
        """An item either counts for a `contains` or not. Only under a maximum must it then fail to match."""
        if not self._contains:
            return [(self.shape.item(index), ())]
        options = []
        for hits in product(*[(False, True) if index >= each.start else (False,) for each in self._contains]):
            formula = self.shape.item(index)
            for each, hit in zip(self._contains, hits, strict=True):
                if hit or (each.high is not None and index >= each.start):
                    formula = algebra.both(formula, each.formula if hit else each.formula.negation)
            options.append((formula, hits))
        return options

    def children(self) -> Iterable[Formula]:
        return [formula for options in self._options for formula, _ in options]

    def needs(self) -> list[Formula]:
        return [self.shape.item(index) for index in range(min(self.shape.low, len(self.shape.prefix) + 1))]

    def limit_length(self, most: int) -> None:
        self.high = min(self.high, most)

    def is_viable(self) -> bool:
        viable = self._can_finish(self.start)
        self._distances.clear()  # more may come alive
        return viable

    def may_end(self, tally: Tally) -> bool:
        return tally.length >= self.shape.low and all(map(int.__ge__, tally.counts, self._lows))

    def choices(self, tally: Tally) -> list[tuple[Formula, Tally]]:
        """What the next item may be, each with the tally after it."""
        known, choices = self._last_choices
        if tally != known:
            longest = self._horizon if self.high == ENDLESS else ENDLESS
            moves = [move for move in self._moves(tally) if self._can_finish(move[1])]
            choices = [(formula, Tally(min(after.length, longest), after.counts)) for formula, after in moves]
            self._last_choices = tally, choices
        return choices

    def _moves(self, tally: Tally) -> Iterable[tuple[Formula, Tally]]:
        for formula, hits in self._options[min(tally.length, self._varied)]:
            counts = hits and tuple(map(add, tally.counts, hits))
            if formula in self.alive and all(map(int.__le__, counts, self._caps)):
                yield formula, Tally(tally.length + 1, counts)

    def _can_finish(self, tally: Tally) -> bool:
        return tally.length + self._distance(tally) <= min(self.high, ENDLESS - 1)

    def _distance(self, tally: Tally) -> int:
        """The fewest items that finish the array, its maximum aside."""
        if self.may_end(tally):
            return 0
        if not self._contains:
            needed = self._options[min(tally.length, self._varied) : self.shape.low]
            return self.shape.low - tally.length if all(each[0][0] in self.alive for each in needed) else ENDLESS
        tally = Tally(min(tally.length, self._horizon), tally.counts)
        if tally not in self._distances:
            self._distances[tally] = ENDLESS  # an item that changes nothing brings the end no nearer
            distances = [1 + self._distance(after) for _, after in self._moves(tally)]
            self._distances[tally] = min([ENDLESS, *distances])
        return self._distances[tally]


Plan = Constants | Spelled | ObjectPlan | ArrayPlan


def is_plain(plan: Plan) -> bool:
    """Whether equal values are equal text, so that repeats can be steered around as they are written."""
    if isinstance(plan, Spelled):
        return not plan.guards and (plan.kind == "string" or plan.is_integer)
    return isinstance(plan, Constants)


def steering(plan: Plan) -> LarkGrammar | None:
    """The grammar that steers a string as it is written."""
    guards = plan.guards if plan.kind == "string" else ()
    return next((guard.grammar for guard in guards if isinstance(guard, Parsed)), None)


def is_judged_whole(plan: Plan) -> bool:
    return bool(plan.guards) and (len(plan.guards) > 1 or steering(plan) is None)


class ValueCounter:
    """At least the number of values that satisfy a formula, up to ENDLESS."""

    def __init__(self, plans_of: Callable[[Formula], list[Plan]]) -> None:
        self._plans_of = plans_of
        self._counts: dict[tuple[Formula, int], int] = {}

    def __call__(self, formula: Formula, depth: int = 3) -> int:
        if depth and (formula, depth) not in self._counts:
            plans = self._plans_of(formula)
            listed = {(plan.kind, each) for plan in plans if isinstance(plan, Constants) for each in plan.identities}
            others = sum(self._count(plan, depth - 1) for plan in plans if not isinstance(plan, Constants))
            self._counts[formula, depth] = min(len(listed) + others, ENDLESS)
        return self._counts.get((formula, depth), ENDLESS)

    def _count(self, plan: Spelled | ObjectPlan | ArrayPlan, depth: int) -> int:
        if isinstance(plan, Spelled):
            return lengths.size(plan.distinct_strings)
        if isinstance(plan, ObjectPlan) and not plan.shape.regions:
            members, required = plan.shape.properties.items(), plan.shape.required
            return _product(self(each, depth) + (name not in required) for name, each in members)
        if isinstance(plan, ArrayPlan) and plan.high <= 8:
            sizes = [self(plan.shape.item(index), depth) for index in range(plan.high)]
            return sum(_product(sizes[:length]) for length in range(plan.shape.low, plan.high + 1))
        return ENDLESS


def _product(counts: Iterable[int]) -> int:
    return reduce(lambda total, count: min(total * count, ENDLESS), counts, 1)
