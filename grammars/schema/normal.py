"""The normal form of a schema: for each formula that can be reached, the plans of the values that satisfy it.

It holds no punctuation: an encoding spells it. Building it decides everything that can refuse a schema.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from strictcall.grammars.description import Schema, SchemaOptions
from strictcall.grammars.errors import KeywordError, RuledOut, SchemaError, TooLarge
from strictcall.grammars.jsontext import pointers_in
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.schema.algebra import Algebra
from strictcall.grammars.schema.blame import suspect, unsatisfiable
from strictcall.grammars.schema.budget import MAX_SCHEMA_BYTES, Budget, OverBudget
from strictcall.grammars.schema.formulas import AllOf, Formula, hardest
from strictcall.grammars.schema.joining import joined
from strictcall.grammars.schema.planner import Planner, common_plans
from strictcall.grammars.schema.plans import ArrayPlan, Plan, ValueCounter, is_plain
from strictcall.grammars.schema.reading import BARE_TYPES, read_schema
from strictcall.grammars.schema.references import Scope
from strictcall.grammars.schema.shapes import Constants


class Guard(NamedTuple):
    """A keyword that is checked when its value ends, rather than steered toward."""

    keyword: str
    pointer: str


class NormalForm:
    def __init__(self, description: Schema, budget: Budget) -> None:
        self.options: SchemaOptions = description.options
        self._schema: Any = None
        self._label = description.label
        try:
            self._build(
                description.text, description.rules, Algebra(budget, defers_rivals=self.options.declared_keys_only)
            )
        except KeywordError as error:
            raise self.refusal(str(error), error.schema, error.keyword) from None
        except (OverBudget, TooLarge) as error:
            raise SchemaError(str(error), label=description.label) from None
        except RecursionError:
            raise SchemaError("the schema is nested too deeply", label=description.label) from None

    def plans(self, formula: Formula) -> list[Plan]:
        """The alternatives for a value, each of which can be finished."""
        return self._plans[formula] if formula in self._plans else common_plans(self.plain_integers)[formula]

    def formulas(self) -> Iterable[Formula]:
        """Those that the root can reach, but for the ones that all schemas share."""
        return self._plans

    def refusal(self, reason: str, schema: Any, keyword: str) -> SchemaError:
        return SchemaError(reason, *self._locate(schema, keyword), self._label)

    def guards(self) -> list[Guard]:
        places = []
        for formula, plans in self._plans.items():
            guards = {guard for plan in plans for guard in plan.guards}
            places += [(guard.schema, guard.keyword) for guard in guards if guard.schema is not None]
            if any(guard.schema is None for guard in guards):
                places.append(hardest(formula))
            arrays = [plan for plan in plans if isinstance(plan, ArrayPlan) and plan.shape.unique]
            places += [(plan.shape.unique, "uniqueItems") for plan in arrays if not self._steers_unique(plan)]
        return sorted({Guard(*self._locate(*place)) for place in places})

    def _steers_unique(self, plan: ArrayPlan) -> bool:
        """Whether repeats are seen as they are written, and no item can use up a value that a later one needs."""
        items = [item for formula in plan.children() for item in self.plans(formula)]
        is_listed = all(isinstance(item, Constants) for item in items)
        is_ample = plan.shape.low <= 1 or ValueCounter(self.plans)(plan.shape.rest) == ENDLESS
        is_counted = is_listed or len(items) == 1 or is_ample
        competes = plan.shape.contains or (plan.shape.prefix and plan.shape.low > 1)
        return all(map(is_plain, items)) and is_counted and not competes

    def _build(self, text: str, rules: tuple[str, ...], algebra: Algebra) -> None:
        if len(text) > MAX_SCHEMA_BYTES:
            raise OverBudget(f"the schema is larger than {MAX_SCHEMA_BYTES >> 20} MiB")
        try:
            self._schema = json.loads(text)
        except ValueError as error:
            raise KeywordError(f"the schema is not JSON ({error})", None, "") from None
        options = self.options
        scope = Scope(self._schema)
        self.plain_integers = options.plain_integers or scope.draft == 4
        self.root = read_schema(scope, algebra)
        if options.object_only or options.encoding:
            self.root = AllOf((BARE_TYPES["object"], self.root), self._schema, "type")
        elif options.declared_keys_only:  # the root closes by a rule of its own, so it is a formula of its own
            self.root = AllOf((self.root,), self._schema)
        self._plan(algebra)  # first without the rules, so that the schema's own faults are told as always
        if rules:
            self.root = joined(self.root, rules, algebra, closes=options.declared_keys_only)
            self._plans = Planner(self.root, algebra, options, self.plain_integers).viable_plans()
            if not self.plans(self.root):
                raise RuledOut("no value satisfies both the schema and its rules", label=self._label)

    def _plan(self, algebra: Algebra) -> None:
        planner = Planner(self.root, algebra, self.options, self.plain_integers)
        self._plans = planner.viable_plans()
        if not self.plans(self.root):
            raise unsatisfiable(self.root, planner)

    @cached_property
    def _pointers(self) -> dict[int, str]:
        return pointers_in(self._schema)

    def _locate(self, schema: Any, keyword: str) -> tuple[str, str]:
        pointer, keyword = self._pointers.get(id(schema), ""), keyword or suspect(schema)
        return keyword, f"{pointer}/{keyword}" if isinstance(schema, dict) and keyword in schema else pointer
