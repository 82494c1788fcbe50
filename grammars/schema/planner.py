"""Plans every formula that the root can reach, and keeps the plans that can be finished."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from strictcall.grammars.description import SchemaOptions
from strictcall.grammars.errors import KeywordError, TooLarge
from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.numbers import number_strings
from strictcall.grammars.schema.algebra import Algebra
from strictcall.grammars.schema.budget import Budget, OverBudget
from strictcall.grammars.schema.closing import branches_of, closed
from strictcall.grammars.schema.containers import Arrays, Objects
from strictcall.grammars.schema.formulas import ANYTHING, DOUBTFUL, NEVER, AnyOf, Formula, Leaf, hardest, in_place
from strictcall.grammars.schema.plans import ArrayPlan, ObjectPlan, Plan, Spelled, ValueCounter
from strictcall.grammars.schema.reading import BARE_TYPES
from strictcall.grammars.schema.shapes import Constants, Numbers, Shape, Texts

INHABITED = frozenset({ANYTHING, *BARE_TYPES.values()})  # most of any schema, and the same in all


@cache
def common_plans(plain_integers: bool) -> dict[Formula, list[Plan]]:
    planner = Planner(ANYTHING, Algebra(Budget()), SchemaOptions(), plain_integers)
    return {formula: planner.plans(formula) for formula in (*INHABITED, NEVER)}


class Planner:
    def __init__(self, root: Formula, algebra: Algebra, options: SchemaOptions, plain_integers: bool) -> None:
        self._root, self._algebra, self._options, self._plain_integers = root, algebra, options, plain_integers
        self._plans: dict[Formula, list[Plan]] = {}
        self._planned: dict[Shape, list[Plan]] = {}
        self._count_values: ValueCounter | None = None
        self.alive: set[Formula] = set(INHABITED)
        self.dead: dict[Formula, list[Plan]] = {}  # all the plans of formulas that lost some, for errors

    def viable_plans(self) -> dict[Formula, list[Plan]]:
        pending, unsure = [self._root], []
        for formula in pending:
            if formula not in INHABITED and formula not in self._plans:
                try:
                    plans = self.plans(formula)
                except (OverBudget, TooLarge) as error:
                    raise KeywordError(str(error), formula.schema, formula.keyword) from None
                containers = [plan for plan in plans if type(plan) is ObjectPlan or type(plan) is ArrayPlan]
                for plan in containers:
                    pending += plan.children()
                if containers:
                    unsure.append(formula)
                if len(containers) < len(plans):
                    self.alive.add(formula)
        self._settle(unsure[::-1])
        return self._plans

    def _settle(self, unsure: list[Formula]) -> None:
        """A least fixed point, since a recursive value must end somewhere. Children come first, so few passes do."""
        viable: set[Plan] = set()
        while unsure:
            known, left = len(self.alive), []
            for formula in unsure:
                plans = self._plans[formula]
                good = [plan for plan in plans if plan in viable or self._is_viable(plan)]
                viable.update(good)
                if good:
                    self.alive.add(formula)
                if len(good) < len(plans):
                    left.append(formula)
            unsure = left
            if len(self.alive) == known or not left:
                break
            self._algebra.budget.spend(sum(len(self._plans[formula]) for formula in left))
        self.dead = {formula: self._plans[formula] for formula in unsure}
        for formula in unsure:
            self._plans[formula] = [plan for plan in self._plans[formula] if plan in viable]

    def _is_viable(self, plan: Plan) -> bool:
        if isinstance(plan, ArrayPlan) and plan.shape.unique and plan.shape.low > 1:
            self._count_values = self._count_values or ValueCounter(self.plans)
            plan.limit_length(sum(map(self._count_values, set(plan.children()))))
        return not isinstance(plan, ObjectPlan | ArrayPlan) or plan.is_viable()

    def plans(self, formula: Formula) -> list[Plan]:
        if formula not in self._plans:
            plans: list[Plan] = []
            branches: list[Leaf] = []
            for shape in self._algebra.shapes(formula):
                if self._options.declared_keys_only and type(shape) is Objects:
                    branches = branches or branches_of(formula)
                    for each in closed(shape, branches, formula is self._root, self._algebra):
                        plans += self._plan_shape(each, formula, self._is_ordered(shape))
                else:
                    if shape not in self._planned:
                        self._planned[shape] = self._plan_shape(shape, formula, self._is_ordered(shape))
                    plans += self._planned[shape]
            self._plans[formula] = plans
        return self._plans[formula]

    def _is_ordered(self, shape: Shape) -> bool:
        if not self._options.ordered_keys or type(shape) is not Objects:
            return False
        return all(name in shape.required or formula is NEVER for name, formula in shape.properties.items())

    def _plan_shape(self, shape: Shape, origin: Formula, ordered: bool = False) -> list[Plan]:
        if DOUBTFUL in shape.guards:
            return []
        if type(shape) is Objects:
            if shape.witnesses:
                return [
                    plan for each in self._witnessed(shape, origin) for plan in self._plan_shape(each, origin, ordered)
                ]
            return [ObjectPlan(shape, self.alive, ordered)]
        if type(shape) is Constants:
            if shape.kind not in ("array", "object"):
                return [shape]
            return [plan for each in self._algebra.exact_shapes(shape) for plan in self._plan_shape(each, origin)]
        try:
            return self._plan_exactly(shape)
        except TooLarge:
            return self._plan_exactly(_loosened(shape, origin))

    def _plan_exactly(self, shape: Shape) -> list[Plan]:
        if isinstance(shape, Arrays):
            return [ArrayPlan(shape, self.alive, self._algebra)]
        if isinstance(shape, Numbers):
            strings = number_strings(shape.rule, self._plain_integers)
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
                bare = bare.guarded(Leaf({"object": Objects(witnesses=(witness,))}, *hardest(origin)))
            else:
                bearers = [Objects.having(name, witness.formula) for name in shape.bearers(witness, algebra)]
                conditions.append(AnyOf(tuple(Leaf({"object": each}) for each in bearers), *hardest(origin)))
        return [each for each in algebra.fold(bare, conditions) if isinstance(each, Objects)]


def _loosened(shape: Shape, origin: Formula) -> Shape:
    """The shape without the part that no automaton of ours holds, which becomes a guard."""
    loose: Shape
    if isinstance(shape, Numbers):
        whole = (1,) if shape.is_integer else ()
        loose = replace(shape, rule=shape.rule._replace(multiple_of=whole, not_multiple_of=(), excluded=()))
        keyword = "multipleOf"
    elif isinstance(shape, Arrays):
        loose, keyword = replace(shape, contains=()), "contains"
    else:
        assert isinstance(shape, Texts)
        loose, keyword = replace(shape, sure=shape.sure._replace(min_length=0)), "minLength"
    written = (each.schema for each in in_place(origin) if isinstance(each.schema, dict) and keyword in each.schema)
    place = next(((schema, keyword) for schema in written), hardest(origin))
    return loose.guarded(Leaf({shape.kind: shape}, *place))
