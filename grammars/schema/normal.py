"""The normal form of a schema: for each formula that can be reached, the plans of the values that satisfy it.

Building it decides everything that can refuse a schema.
"""

from __future__ import annotations

import json
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from strictcall.grammars.description import Schema, SchemaOptions
from strictcall.grammars.errors import KeywordError, SchemaError, TooLarge
from strictcall.grammars.jsontext import pointer_to
from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.language import Strings
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.languages.numbers import number_strings
from strictcall.grammars.schema.algebra import Algebra, exact_shapes
from strictcall.grammars.schema.budget import MAX_SCHEMA_BYTES, Budget, OverBudget
from strictcall.grammars.schema.containers import Arrays, Listing, Objects, Region
from strictcall.grammars.schema.formulas import ANYTHING, DOUBTFUL, AllOf, AnyOf, Formula, Leaf, Reference
from strictcall.grammars.schema.plans import ArrayPlan, ObjectPlan, Plan, Spelled
from strictcall.grammars.schema.reading import BARE_TYPES, read_schema
from strictcall.grammars.schema.references import draft_of
from strictcall.grammars.schema.shapes import Constants, Numbers, Shape, Texts

INHABITED = frozenset({ANYTHING, *BARE_TYPES.values()})  # these cannot refuse, so they are planned when first used


class Guard(NamedTuple):
    """A keyword that is checked when its value ends, rather than steered toward."""

    keyword: str
    pointer: str


class NormalForm:
    def __init__(self, description: Schema, budget: Budget) -> None:
        self.options: SchemaOptions = description.options
        self._algebra = Algebra(budget)
        self._plans: dict[Formula, list[Plan]] = {}
        self._planned: dict[Shape, list[Plan]] = {}
        self._alive: set[Formula] = set(INHABITED)
        self._schema: Any = None
        self._place: Formula = ANYTHING
        try:
            self._build(description.text)
        except KeywordError as error:
            raise self._refusal(str(error), error.schema, error.keyword, description) from None
        except (OverBudget, TooLarge) as error:
            raise self._refusal(str(error), self._place.schema, self._place.keyword, description) from None
        except RecursionError:
            raise self._refusal("the schema is nested too deeply", self._place.schema, "", description) from None
        finally:
            self._algebra.budget = Budget()

    def plans(self, formula: Formula) -> list[Plan]:
        """The alternatives for a value, each of which can be finished."""
        plans = self._plans.get(formula) or self._plan(formula)
        return [plan for plan in plans if self._is_viable(plan)]

    def guards(self) -> list[Guard]:
        places = {}
        for formula in self._plans.keys() & self._alive:
            for plan in self.plans(formula):
                places |= {(guard.keyword, id(guard.schema)): guard.schema for guard in plan.guards}
                if isinstance(plan, ArrayPlan) and plan.shape.unique and not self._has_plain_items(plan):
                    places["uniqueItems", id(plan.shape.unique)] = plan.shape.unique
        return sorted(Guard(*self._locate(schema, keyword)) for (keyword, _), schema in places.items())

    def _has_plain_items(self, plan: ArrayPlan) -> bool:
        return all(is_plain(item) for formula in plan.children() for item in self.plans(formula))

    def _build(self, text: str) -> None:
        if len(text) > MAX_SCHEMA_BYTES:
            raise OverBudget(f"the schema is larger than {MAX_SCHEMA_BYTES >> 20} MiB")
        try:
            self._schema = json.loads(text)
        except ValueError as error:
            raise KeywordError(f"the schema is not JSON ({error})", None, "") from None
        self.plain_integers = self.options.plain_integers or draft_of(self._schema) == 4
        self.root = read_schema(self._schema, self._algebra)
        if self.options.object_only:
            self.root = AllOf((BARE_TYPES["object"], self.root), self._schema, "type")
        elif self.options.declared_keys_only:  # the root closes by a rule of its own, so it is a formula of its own
            self.root = AllOf((self.root,), self._schema)

        pending = [self.root]
        for formula in pending:
            if formula not in self._plans and formula not in INHABITED:
                self._place = formula
                for plan in self._plan(formula):
                    if isinstance(plan, ObjectPlan | ArrayPlan):
                        pending += plan.children()
        self._find_alive()
        if self.root not in self._alive:
            culprit = self._culprit()
            raise KeywordError("no value satisfies the schema", culprit.schema, _blamed(culprit))

    def _find_alive(self) -> None:
        """A least fixed point, since a recursive value must end somewhere. Children come first, so few passes do."""
        doubtful = list(reversed(self._plans))
        while True:
            for formula in doubtful:
                if any(map(self._is_viable, self._plans[formula])):
                    self._alive.add(formula)
            left = [formula for formula in doubtful if formula not in self._alive]
            if len(left) in (0, len(doubtful)):
                return
            self._algebra.budget.spend(len(left))
            doubtful = left

    def _is_viable(self, plan: Plan) -> bool:
        if isinstance(plan, ArrayPlan) and plan.shape.unique and plan.shape.low > 1:
            plan.high = self._most_distinct(plan)
        return not isinstance(plan, ObjectPlan | ArrayPlan) or plan.is_viable()

    def _most_distinct(self, plan: ArrayPlan) -> int:
        high = ENDLESS if plan.shape.high is None else plan.shape.high
        return min(high, sum(self.size(formula) for formula in set(plan.children())))

    def size(self, formula: Formula, depth: int = 3) -> int:
        """At least the number of values that satisfy the formula, up to ENDLESS."""
        total = 0
        for plan in self._plans.get(formula) or self._plan(formula) if depth else ():
            if isinstance(plan, Constants):
                total += len(plan.identities)
            elif isinstance(plan, Spelled):
                total += lengths.size(self.unique_strings(plan))
            elif isinstance(plan, ObjectPlan) and not plan.shape.regions:
                members = plan.shape.properties.items()
                total += prod(self.size(each, depth - 1) + (name not in plan.shape.required) for name, each in members)
            elif isinstance(plan, ArrayPlan) and plan.shape.high is not None and plan.shape.high <= 8:
                sizes = [self.size(plan.shape.item(index), depth - 1) for index in range(plan.shape.high)]
                total += sum(prod(sizes[:length]) for length in range(plan.shape.low, plan.shape.high + 1))
            else:
                return ENDLESS
        return min(total, ENDLESS) if depth else ENDLESS

    def unique_strings(self, plan: Spelled) -> Strings:
        """Spellings for an item that must differ from others, which for an integer has no fraction."""
        shape = plan.shape
        return number_strings(shape.rule, True) if isinstance(shape, Numbers) and plan.is_integer else plan.strings

    def _plan(self, formula: Formula) -> list[Plan]:
        plans: list[Plan] = []
        for shape in self._algebra.shapes(formula):
            if isinstance(shape, Objects) and self._closes(shape, formula):
                plans += self._plan_shape(_closed(shape, formula, self._algebra), formula)
            else:
                if shape not in self._planned:
                    self._planned[shape] = self._plan_shape(shape, formula)
                plans += self._planned[shape]
        self._plans[formula] = plans
        return plans

    def _closes(self, shape: Objects, formula: Formula) -> bool:
        lists = shape.listing >= (Listing.EMPTY if formula is self.root else Listing.SOME)
        return self.options.declared_keys_only and lists and shape.low <= len(shape.properties)

    def _plan_shape(self, shape: Shape, origin: Formula) -> list[Plan]:
        if DOUBTFUL in shape.guards:
            return []
        match shape:
            case Objects():
                shapes = self._witnessed(shape, origin) if shape.witnesses else [shape]
                return [ObjectPlan(each, self._alive, self.options.ordered_keys) for each in shapes]
            case Constants(kind="array" | "object"):
                plans = [plan for each in exact_shapes(shape) for plan in self._plan_shape(each, origin)]
                self._algebra.budget.spend(len(plans))
                return plans
            case Constants():
                return [shape]
        try:
            return self._plan_exactly(shape)
        except TooLarge:
            return self._plan_exactly(_loosened(shape, origin))

    def _plan_exactly(self, shape: Shape) -> list[Plan]:
        if isinstance(shape, Arrays):
            return [ArrayPlan(shape, self._alive, self._algebra)]
        if isinstance(shape, Numbers):
            strings = number_strings(shape.rule, self.plain_integers)
        else:
            assert isinstance(shape, Texts)
            strings = shape.sure
        self._algebra.budget.spend_on_language(strings.language)
        return [] if lengths.is_empty(strings) else [Spelled(shape, strings)]

    def _witnessed(self, shape: Objects, origin: Formula) -> list[Objects]:
        """A witness among the declared names is a choice of which to require. Any other takes a guard."""
        algebra, conditions = self._algebra, []
        bare = replace(shape, witnesses=())
        for witness in shape.witnesses:
            if shape.may_be_undeclared(witness, algebra):
                bare = bare.guarded(Leaf({"object": Objects(witnesses=(witness,))}, *_source(origin)))
            else:
                bearers = [Objects.having(name, witness.formula) for name in shape.bearers(witness, algebra)]
                conditions.append(AnyOf(tuple(Leaf({"object": each}) for each in bearers), *_source(origin)))
        return [each for each in algebra.fold(bare, conditions) if isinstance(each, Objects)]

    def _culprit(self) -> Formula:
        """The innermost part without a value that the root cannot do without."""
        trail = [self.root]
        while True:
            containers = [plan for plan in self._plans[trail[-1]] if isinstance(plan, ObjectPlan | ArrayPlan)]
            needs = [each for plan in containers for each in plan.needs()] or _required_members(trail[-1])
            inner = [
                each for each in needs if each not in self._alive and each not in trail and each.schema is not None
            ]
            inner = [each for each in inner if each in self._plans or not self._plan(each)]
            if not inner:
                return trail[-1]
            trail.append(inner[0])

    def _locate(self, schema: Any, keyword: str) -> tuple[str, str]:
        pointer = pointer_to(self._schema, schema)
        return keyword, f"{pointer}/{keyword}" if isinstance(schema, dict) and keyword in schema else pointer

    def _refusal(self, reason: str, schema: Any, keyword: str, description: Schema) -> SchemaError:
        return SchemaError(reason, *self._locate(schema, keyword), description.label)


def is_plain(plan: Plan) -> bool:
    """Whether equal values are equal text, so that repeats can be steered around as they are written."""
    if isinstance(plan, Spelled):
        return not plan.guards and (plan.kind == "string" or plan.is_integer)
    return isinstance(plan, Constants)


def _closed(shape: Objects, formula: Formula, algebra: Algebra) -> Objects:
    """Only the names that some branch declares, or that a pattern speaks of."""
    declared = {
        name: None for leaf in _leaves(formula) for name in getattr(leaf.shapes.get("object"), "properties", ())
    }
    properties = shape.properties | {name: shape.member(name) for name in declared}
    regions = [Region(algebra.intersect(names, shape.spoken), each) for names, each in shape.regions]
    return replace(shape, properties=properties, regions=tuple(each for each in regions if not each.names.is_empty))


def _leaves(formula: Formula) -> list[Leaf]:
    return [each for each in _in_place(formula) if isinstance(each, Leaf)]


def _in_place(formula: Formula) -> list[Formula]:
    found, seen = [formula], {formula}
    for each in found:
        found += [operand for operand in each.operands() if operand not in seen]
        seen.update(each.operands())
    return found


def _required_members(formula: Formula) -> list[Formula]:
    shapes = [shape for leaf in _leaves(formula) if isinstance(shape := leaf.shapes.get("object"), Objects)]
    return [member for shape in shapes for name, member in shape.properties.items() if name in shape.required]


def _source(formula: Formula) -> tuple[Any, str]:
    """The first combining keyword of a formula, which is what makes it hard."""
    named = (each for each in _in_place(formula) if each.keyword in ("oneOf", "not", "if"))
    source = next(named, formula)
    return source.schema, source.keyword


def _loosened(shape: Shape, origin: Formula) -> Shape:
    """The shape without the part that no automaton of ours holds, which becomes a guard."""
    loose: Shape
    if isinstance(shape, Numbers):
        whole = (1,) if any(step % 1 == 0 for step in shape.rule.multiple_of) else ()
        loose = replace(shape, rule=shape.rule._replace(multiple_of=whole, not_multiple_of=(), excluded=()))
        keyword = "multipleOf"
    elif isinstance(shape, Arrays):
        loose, keyword = replace(shape, contains=()), "contains"
    else:
        assert isinstance(shape, Texts)
        loose, keyword = replace(shape, sure=shape.sure._replace(min_length=0)), "minLength"
    written = (each.schema for each in _in_place(origin) if isinstance(each.schema, dict) and keyword in each.schema)
    return loose.guarded(Leaf({shape.kind: shape}, next(written, origin.schema), keyword))


def _blamed(formula: Formula) -> str:
    """The keyword most likely to be why a subschema has no value."""
    while isinstance(formula, Reference) and formula.target.schema is not None:
        formula = formula.target
    suspects = ("not", "const", "enum", "oneOf", "anyOf", "allOf", "if", "$ref", "pattern", "multipleOf", "contains")
    bounds = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "required", "type")
    return next((each for each in suspects + bounds if each in (formula.schema or ())), formula.keyword)
