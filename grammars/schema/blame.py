"""Finds where a schema that nothing satisfies goes wrong, for its error."""

from typing import Any

from strictcall.grammars.errors import KeywordError
from strictcall.grammars.schema.containers import Objects
from strictcall.grammars.schema.formulas import Formula, Leaf, in_place, resolved
from strictcall.grammars.schema.planner import Planner
from strictcall.grammars.schema.plans import ArrayPlan, ObjectPlan

_SUSPECTS = (
    *("not", "const", "enum", "oneOf", "anyOf", "allOf", "if", "$ref", "pattern", "patternProperties", "multipleOf"),
    *("contains", "minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "propertyNames"),
    *("required", "properties", "type", "maxLength"),
)


def suspect(schema: Any) -> str:
    """The keyword most likely to be at fault, where a whole subschema is."""
    return next((each for each in _SUSPECTS if isinstance(schema, dict) and each in schema), "")


def unsatisfiable(root: Formula, planner: Planner) -> KeywordError:
    """Names the innermost part without a value that the root cannot do without."""
    trail = [root]
    while inner := [each for each in _needs(trail[-1], planner) if each not in trail and each.schema is not None]:
        trail.append(inner[0])
    culprit = resolved(trail[-1]) if resolved(trail[-1]).schema is not None else trail[-1]
    keyword = suspect(culprit.schema) or culprit.keyword
    return KeywordError("no value satisfies the schema", culprit.schema, keyword)


def _needs(formula: Formula, planner: Planner) -> list[Formula]:
    """The members or items that it must have, and that have no value."""
    containers = [plan for plan in planner.dead.get(formula, ()) if isinstance(plan, ObjectPlan | ArrayPlan)]
    if containers:
        return [each for plan in containers for each in plan.needs() if each not in planner.alive]
    shapes = [each.shapes.get("object") for each in in_place(formula) if isinstance(each, Leaf)]
    objects = [shape for shape in shapes if isinstance(shape, Objects)]
    required = [member for shape in objects for name, member in shape.properties.items() if name in shape.required]
    return [member for member in required if not planner.plans(member)]
