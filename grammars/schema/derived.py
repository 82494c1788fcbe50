"""Keywords that depend on other subschemas, rewritten as plain formulas: `propertyNames` and `unevaluated*`."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, pairwise

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.language import EVERYTHING, NOTHING, Language
from strictcall.grammars.schema.algebra import WHOLE, Algebra
from strictcall.grammars.schema.containers import Arrays, Objects, Region
from strictcall.grammars.schema.formulas import (
    ANYTHING,
    DOUBTFUL,
    AllOf,
    AnyOf,
    Derived,
    Formula,
    Judge,
    Kind,
    Leaf,
    Not,
    OneOf,
    Opaque,
)
from strictcall.grammars.schema.keywords import Json, name_patterns, tuple_keywords
from strictcall.grammars.schema.shapes import Constants, Shape, Texts

_MAX_NAME_STATES = 40_000  # a name's length is part of its automaton
_MAX_SOURCES = 2_000
_MAX_CONDITIONAL_CONTAINS = 4


def property_names(names: Formula, algebra: Algebra, schema: Json) -> Formula:
    sure = possible = NOTHING
    is_exact = True
    for shape in algebra.fold(WHOLE["string"], [names]):
        if isinstance(shape, Texts):
            pair = shape.sure, shape.possible
            is_small = all(len(each.moves) * (high or low) <= _MAX_NAME_STATES for each, low, high in pair)
            is_exact &= is_small and not shape.guards
            surely, perhaps = (algebra.with_lengths(each) if is_small else each.language for each in pair)
        else:
            assert isinstance(shape, Constants)
            perhaps = Language.of(shape.values)
            surely = NOTHING if shape.guards else perhaps
        sure, possible = algebra.unite(sure, surely), algebra.unite(possible, perhaps)
    # A name that only perhaps has the format gets a value that only perhaps is valid: one that is never written.
    regions = [Region(sure, ANYTHING), Region(algebra.subtract(possible, sure), DOUBTFUL)]
    shape = Objects(regions=tuple(region for region in regions if not region.names.is_empty), spoken=EVERYTHING)
    leaf = Leaf({"object": shape}, schema, "propertyNames")
    guard = Opaque(lambda value, perhaps: all(Judge(perhaps)(names, name) for name in value), schema, "propertyNames")
    return leaf if is_exact else AllOf((leaf, guard), schema, "propertyNames")


def unevaluated_properties(rest: Formula, siblings: tuple[Formula, ...], algebra: Algebra, schema: Json) -> Formula:
    """For each name: its value satisfies `rest`, or some subschema that evaluates the name applies."""
    declared: dict[str, list[Formula]] = {}
    patterns: list[tuple[Language, Formula]] = []
    for source, condition in _sources(siblings, "object"):
        if isinstance(source, Derived) or "additionalProperties" in source.schema:
            patterns.append((EVERYTHING, condition))
        else:
            patterns += [(language, condition) for language in name_patterns(source.schema, algebra)]
            for name in source.schema.get("properties", ()):
                declared.setdefault(name, []).append(condition)

    zones: list[tuple[Language, list[Formula]]] = [(EVERYTHING, [])]
    for language, condition in patterns:
        inside = [(algebra.intersect(names, language), [*conditions, condition]) for names, conditions in zones]
        outside = [(algebra.subtract(names, language), conditions) for names, conditions in zones]
        zones = [zone for zone in inside + outside if not zone[0].is_empty]

    groups: dict[tuple[Formula, ...], list[str]] = {}
    for name, conditions in declared.items():
        conditions += [condition for language, condition in patterns if language.matches(name)]
        groups.setdefault(tuple(conditions), []).append(name)
    clauses: list[tuple[Shape, list[Formula]]] = [(Objects(spoken=EVERYTHING), [])]
    for names, conditions in zones:
        regions = tuple(
            region for region in (Region(names, rest), Region(~names, ANYTHING)) if not region.names.is_empty
        )
        clauses.append((Objects(dict.fromkeys(declared, ANYTHING), regions=regions), conditions))
    clauses += [(Objects(dict.fromkeys(names, rest)), list(conditions)) for conditions, names in groups.items()]
    return _unless(clauses, schema, "unevaluatedProperties")


def unevaluated_items(rest: Formula, siblings: tuple[Formula, ...], draft: int, schema: Json) -> Formula:
    """For each item: it satisfies `rest` or a `contains` that applies, or a subschema that evaluates it applies."""
    reaches: list[tuple[int, Formula]] = []
    contains: list[tuple[Formula, Formula]] = []
    for source, condition in _sources(siblings, "array"):
        shape = source.shapes["array"] if isinstance(source, Leaf) else None
        if not isinstance(shape, Arrays) or tuple_keywords(source.schema, draft)[1] in source.schema:
            reaches.append((lengths.ENDLESS, condition))
        else:
            reaches.append((len(shape.prefix), condition))
            contains += [(each.formula, condition) for each in shape.contains if draft >= 2020]
    always = [formula for formula, condition in contains if condition is ANYTHING]
    sometimes = [pair for pair in contains if pair[1] is not ANYTHING]
    if len(sometimes) > _MAX_CONDITIONAL_CONTAINS:
        raise TooLarge(f"it depends on more than {_MAX_CONDITIONAL_CONTAINS} conditional `contains`")

    options: list[Formula] = []
    cuts = sorted({0, lengths.ENDLESS, *(reach for reach, _ in reaches)})
    for chosen in (subset for size in range(len(sometimes) + 1) for subset in combinations(sometimes, size)):
        item = AnyOf((rest, *always, *(formula for formula, _ in chosen)), schema, "unevaluatedItems")
        clauses: list[tuple[Shape, list[Formula]]] = []
        for start, end in pairwise(cuts):
            skipped = (ANYTHING,) * start
            span = Arrays(skipped, item) if end == lengths.ENDLESS else Arrays(skipped + (item,) * (end - start))
            clauses.append((span, [condition for reach, condition in reaches if reach >= end]))
        conditions = (condition for _, condition in chosen)
        options.append(AllOf((*conditions, _unless(clauses, schema, "unevaluatedItems")), schema, "unevaluatedItems"))
    return AnyOf(tuple(options), schema, "unevaluatedItems")


def _unless(clauses: list[tuple[Shape, list[Formula]]], schema: Json, keyword: str) -> Formula:
    """Each shape applies unless one of its conditions holds."""
    parts = [
        AnyOf((*conditions, Leaf({shape.kind: shape}, schema, keyword)), schema, keyword)
        for shape, conditions in clauses
        if ANYTHING not in conditions
    ]
    return AllOf(tuple(parts), schema, keyword)


def _sources(siblings: tuple[Formula, ...], kind: Kind) -> Iterator[tuple[Formula, Formula]]:
    """The subschemas that may evaluate members or items, each with the condition under which it does."""
    pending: list[tuple[Formula, Formula]] = [(sibling, ANYTHING) for sibling in siblings]
    for count, (formula, condition) in enumerate(pending):
        if count > _MAX_SOURCES:
            raise TooLarge(f"it depends on more than {_MAX_SOURCES:,} subschemas")
        if isinstance(formula, Leaf):
            if kind in formula.shapes and not formula.keyword:  # a subschema's own shapes
                yield formula, condition
        elif isinstance(formula, Derived):
            if formula.kind == kind and formula.keyword != "propertyNames":
                yield formula, condition
        elif isinstance(formula, AnyOf | OneOf):
            pending += [(part, AllOf((condition, part), formula.schema, formula.keyword)) for part in formula.parts]
        elif not isinstance(formula, Not):
            pending += [(operand, condition) for operand in formula.operands()]
