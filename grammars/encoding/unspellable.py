"""Refuses what an encoding cannot spell, so that no value that the schema lists is changed or left out unseen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from strictcall.grammars.encoding.quotes import BareKeys, Raw
from strictcall.grammars.encoding.syntax import Syntax
from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.language import Strings
from strictcall.grammars.schema.formulas import ANYTHING, Formula, resolved
from strictcall.grammars.schema.normal import NormalForm
from strictcall.grammars.schema.plans import ObjectPlan, Plan, Spelled
from strictcall.grammars.schema.shapes import Constants

Fault = tuple[str, str]  # a keyword, and what cannot be spelled


def refuse_unspellable(normal: NormalForm, syntax: Syntax) -> None:
    for formula, level in _levels(normal, syntax):
        try:
            fault = next((fault for plan in normal.plans(formula) for fault in _faults(plan, level)), None)
        except TooLarge:
            fault = "pattern", "strings under so large a pattern"
        if fault:
            raise normal.refusal(f"the model's call format cannot spell {fault[1]}", resolved(formula).schema, fault[0])


def _levels(normal: NormalForm, syntax: Syntax) -> Iterable[tuple[Formula, Syntax]]:
    """The formulas that may hold raw text, each with its syntax."""
    if syntax.inner is None:
        return [(formula, syntax) for formula in normal.formulas()]
    objects = [plan for plan in normal.plans(normal.root) if isinstance(plan, ObjectPlan)]
    members = [(child, syntax.inner) for plan in objects for child in plan.children()] if syntax.inner.markers else []
    return [(normal.root, syntax), *members]


def _faults(plan: Plan, syntax: Syntax) -> Iterator[Fault]:
    if isinstance(plan, ObjectPlan):
        if syntax.braces and isinstance(keys := syntax.braces[0].keys, BareKeys):
            names = plan.shape.properties
            yield from (("properties", f"the name {name!a}") for name in names if not keys.can_spell(name))
            if _loses_names(plan, keys):
                yield "", "the names that the schema allows"
    elif plan.kind == "string" and syntax.markers is not None:
        if isinstance(plan, Constants):
            yield from (("", f"the string {text!a}") for text in plan.values if not syntax.markers.can_spell(text))
        elif isinstance(plan, Spelled) and _loses_some_of_few(plan.strings, syntax.markers):
            yield "", "strings that hold its closing marker"


def _loses_names(plan: ObjectPlan, keys: BareKeys) -> bool:
    """Those that patterns leave over do not count, unless they are needed: beside `^.*$`, they hold a line break."""
    live = [region for region in plan.shape.regions if region.formula in plan.alive]
    lost = [region for region in live if _loses_some_of_few(Strings(region.names), keys)]
    if len(lost) == len(live) or plan.shape.low > len(plan.shape.required):
        return bool(lost)
    return any(region.formula is not ANYTHING for region in lost)


def _loses_some_of_few(strings: Strings, raw: Raw) -> bool:
    """Out of endlessly many strings, those that raw text cannot hold are just not written."""
    if strings.language.is_everything:
        return False
    kept = raw.writable(strings)
    if kept == strings:
        return False
    if lengths.is_empty(kept):
        return True
    return lengths.size(kept) < lengths.size(strings)
