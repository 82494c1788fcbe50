"""Joins further rules to a schema, so that they only narrow it.

`allOf` would not do. References would cross between the documents, and the option that closes objects would take the
names in a rule as declared. So each rule is read apart, and the schema's objects are closed before they meet one.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from strictcall.grammars.schema.algebra import Algebra
from strictcall.grammars.schema.closing import branches_of, closed
from strictcall.grammars.schema.containers import Arrays, Listing, Objects, Region
from strictcall.grammars.schema.formulas import NEVER, AllOf, AnyOf, Formula, Judge, Leaf, Reference
from strictcall.grammars.schema.planner import INHABITED
from strictcall.grammars.schema.reading import read_schema
from strictcall.grammars.schema.references import Scope
from strictcall.grammars.schema.shapes import Shape


def joined(root: Formula, rules: Sequence[str], algebra: Algebra, closes: bool) -> Formula:
    """A rule is read as a condition is, which never closes an object."""
    formulas = [read_schema(Scope(json.loads(rule)), algebra, is_condition=True) for rule in rules]
    return AllOf((_Closed(root, algebra, {}, is_root=True) if closes else root, *formulas), root.schema)


class _Closed(Reference):
    """A formula with its objects already closed, at every depth. It is worked out as it is reached."""

    def __init__(self, formula: Formula, algebra: Algebra, known: dict[Formula, Formula], is_root: bool = False):
        super().__init__(formula.schema, formula.keyword)
        self._formula, self._algebra, self._known, self._is_root = formula, algebra, known, is_root
        self._target: Formula | None = None

    def holds(self, value: Any, judge: Judge) -> bool:
        return judge(self._formula, value)  # A guard runs after compiling, when nothing more may be worked out.

    def operands(self) -> tuple[Formula, ...]:
        return (self._formula,)

    @property
    def target(self) -> Formula:  # type: ignore[override]
        self._target = self._target or self._close()  # Not a cached_property, for the reason that `Derived` gives.
        return self._target

    def _close(self) -> Formula:
        shapes, branches = [], branches_of(self._formula)
        for shape in self._algebra.shapes(self._formula):
            shapes += closed(shape, branches, self._is_root, self._algebra) if type(shape) is Objects else [shape]
        return AnyOf(tuple(Leaf({shape.kind: self._inside(shape)}, self.schema) for shape in shapes), self.schema)

    def _inside(self, shape: Shape) -> Shape:
        if isinstance(shape, Arrays):
            return replace(shape, prefix=tuple(map(self._child, shape.prefix)), rest=self._child(shape.rest))
        if isinstance(shape, Objects):
            properties = {name: self._child(formula) for name, formula in shape.properties.items()}
            regions = tuple(Region(names, self._child(formula)) for names, formula in shape.regions)
            return replace(shape, properties=properties, regions=regions, listing=Listing.NONE)
        return shape

    def _child(self, formula: Formula) -> Formula:
        if formula in INHABITED or formula is NEVER:
            return formula
        return self._known.setdefault(formula, _Closed(formula, self._algebra, self._known))
