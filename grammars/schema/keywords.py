"""What the keywords that speak of one kind of value mean, as shapes. Each checks what it reads."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from strictcall.grammars.errors import KeywordError, Unenforceable
from strictcall.grammars.languages.language import EVERYTHING, NOTHING, Language, Strings
from strictcall.grammars.languages.numbers import NumberRule
from strictcall.grammars.languages.patterns import compile_pattern
from strictcall.grammars.schema.algebra import WHOLE, Algebra
from strictcall.grammars.schema.containers import ALL_NAMES, Arrays, Contains, Listing, Objects, Region
from strictcall.grammars.schema.formulas import ANYTHING, NEVER, Formula, Kind
from strictcall.grammars.schema.shapes import Numbers, Shape, Texts, least

Json = dict[str, Any]
Read = Callable[[Any, str], Formula]  # reads a subschema, given with the keyword that holds it

NUMBER = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
STRING = frozenset({"minLength", "maxLength", "pattern"})
ARRAY = frozenset({"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains"})
OBJECT = frozenset(
    {"properties", "required", "additionalProperties", "patternProperties", "minProperties", "maxProperties"}
)

TYPES: dict[str, Shape] = {**WHOLE, "integer": Numbers(NumberRule(multiple_of=(1,)))}  # type: ignore[dict-item]
_LARGEST_COUNT = 1 << 28


def expect(schema: Json, keyword: str, kind: type, default: Any = None) -> Any:
    value = schema.get(keyword, default)
    if type(value) is not kind:
        wanted = {dict: "an object", list: "an array", str: "a string", bool: "true or false"}[kind]
        raise KeywordError(f"it must be {wanted}", schema, keyword)
    return value


def names(schema: Json, keyword: str, value: Any) -> list[str]:
    if type(value) is not list or not {str}.issuperset(map(type, value)):
        raise KeywordError("it must list strings", schema, keyword)
    return value


def typed_shapes(schema: Json) -> dict[Kind, Shape]:
    if "type" not in schema:
        return dict(WHOLE)
    types = schema["type"]
    types = [types] if type(types) is str else names(schema, "type", types)
    shapes: dict[Kind, Shape] = {}
    for name in types:
        if name not in TYPES:
            raise KeywordError(f"{name!r} is not a type", schema, "type")
        if name != "integer" or "number" not in types:
            shapes[TYPES[name].kind] = TYPES[name]
    if schema.get("nullable") is True:  # OpenAPI 3.0
        shapes["null"] = WHOLE["null"]
    return shapes


def numbers(schema: Json, typed: Numbers) -> Numbers:
    rule = typed.rule
    for keyword, exclusive, side in (("minimum", "exclusiveMinimum", "low"), ("maximum", "exclusiveMaximum", "high")):
        flag = schema.get(exclusive, False)
        if keyword in schema:  # in draft 4 and OpenAPI 3.0, the exclusive keyword is a flag on this one
            rule &= NumberRule(**{side: _number(schema, keyword), f"{side}_open": flag is True})  # type: ignore[arg-type]
        if type(flag) is not bool:
            rule &= NumberRule(**{side: _number(schema, exclusive), f"{side}_open": True})  # type: ignore[arg-type]
    if "multipleOf" in schema:
        if _number(schema, "multipleOf") <= 0:
            raise KeywordError("it must be above 0", schema, "multipleOf")
        rule &= NumberRule(multiple_of=(schema["multipleOf"],))
    return Numbers(rule)


def texts(schema: Json, algebra: Algebra) -> Texts:
    low, high = _counts(schema, "minLength", "maxLength")
    if "pattern" not in schema:
        return Texts.exactly(Strings(EVERYTHING, low, high))
    language, shortest, longest = _pattern(schema, "pattern", expect(schema, "pattern", str), algebra)
    return Texts.exactly(Strings(language, max(low, shortest), least(high, longest)))


def arrays(schema: Json, draft: int, read: Read) -> Arrays:
    prefix_keyword, rest_keyword = tuple_keywords(schema, draft)
    prefix = [read(item, prefix_keyword) for item in expect(schema, prefix_keyword, list, [])]
    rest = read(schema.get(rest_keyword, True), rest_keyword)
    contains: tuple[Contains, ...] = ()
    if "contains" in schema and draft >= 6:
        low, high = _counts(schema, "minContains", "maxContains", 1) if draft >= 2019 else (1, None)
        contains = (Contains(read(schema["contains"], "contains"), low, high),)
    unique = schema if expect(schema, "uniqueItems", bool, False) else None
    return Arrays(tuple(prefix), rest, *_counts(schema, "minItems", "maxItems"), contains, unique)


def tuple_keywords(schema: Json, draft: int) -> tuple[str, str]:
    """The keywords for the first items and for the others. Tools written for either draft come without `$schema`."""
    if type(schema.get("items")) is list:
        return "items", "additionalItems"
    return "prefixItems" if draft >= 2020 else "\0none", "items"


def objects(schema: Json, read: Read, algebra: Algebra, is_condition: bool) -> Objects:
    declared = expect(schema, "properties", dict, {})
    properties = {name: read(subschema, "properties") for name, subschema in declared.items()}
    others = read(schema.get("additionalProperties", True), "additionalProperties")
    regions: tuple[Region, ...]
    regions = ALL_NAMES if others is ANYTHING else () if others is NEVER else (Region(EVERYTHING, others),)
    spoken = EVERYTHING if "additionalProperties" in schema and others is not NEVER else NOTHING
    if "patternProperties" in schema:
        patterns = [
            Region(language, read(subschema, "patternProperties"))
            for language, subschema in zip(
                name_patterns(schema, algebra), schema["patternProperties"].values(), strict=True
            )
        ]
        algebra.budget.spend(len(patterns) * len(declared) // 2)
        for language, formula in patterns:
            for name in filter(language.matches, declared):
                properties[name] = algebra.both(properties[name], formula)
        try:
            regions = _regions(patterns, others, algebra)
            spoken = reduce(algebra.unite, (pattern.names for pattern in patterns), spoken)
        except Unenforceable as error:
            raise KeywordError(str(error), schema, "patternProperties") from None

    shape = Objects(properties, frozenset(), regions, spoken=spoken)
    required = schema.get("required", False)
    if type(required) is not bool:  # draft 3 has a flag on the property instead, which later drafts ignore
        shape.required = frozenset(names(schema, "required", required))
        if not shape.required <= properties.keys():
            algebra.budget.spend(len(required) * len(regions) // 4)
            properties |= {name: shape.member(name) for name in required}
    if "minProperties" in schema or "maxProperties" in schema:
        shape.low, shape.high = _counts(schema, "minProperties", "maxProperties")
    if not is_condition and "discriminator" not in schema:  # that marks OpenAPI's base of several subclasses
        shape.listing = Listing.SOME if declared else Listing.EMPTY if "properties" in schema else Listing.NONE
    return shape


def name_patterns(schema: Json, algebra: Algebra) -> list[Language]:
    patterns = expect(schema, "patternProperties", dict, {})
    try:
        return [algebra.with_lengths(_pattern(schema, "patternProperties", each, algebra)) for each in patterns]
    except Unenforceable as error:
        raise KeywordError(str(error), schema, "patternProperties") from None


def _regions(patterns: list[Region], others: Formula, algebra: Algebra) -> tuple[Region, ...]:
    """Split all names by which of the patterns they match."""
    regions: list[Region] = []
    unmatched = EVERYTHING
    for language, formula in patterns:
        split = [Region(algebra.intersect(unmatched, language), formula)]
        for region in regions:
            overlap = algebra.intersect(region.names, language)
            split += [
                Region(algebra.subtract(region.names, overlap), region.formula),
                Region(overlap, algebra.both(region.formula, formula)),
            ]
        regions = [region for region in split if not region.names.is_empty]
        unmatched = algebra.subtract(unmatched, language)
    regions.append(Region(unmatched, others))
    return tuple(region for region in regions if not region.names.is_empty and region.formula is not NEVER)


def _pattern(schema: Json, keyword: str, pattern: str, algebra: Algebra) -> Strings:
    try:
        compiled = compile_pattern(pattern)
    except Unenforceable as error:
        raise KeywordError(str(error), schema, keyword) from None
    algebra.budget.spend_on_pattern(pattern, compiled)
    return compiled.strings


def _number(schema: Json, keyword: str) -> int | float:
    value = schema[keyword]
    if type(value) is not int and (type(value) is not float or not math.isfinite(value)):
        raise KeywordError("it must be a number", schema, keyword)
    return value


def _counts(schema: Json, low_keyword: str, high_keyword: str, default: int = 0) -> tuple[int, int | None]:
    low = _count(schema, low_keyword) if low_keyword in schema else default
    high = _count(schema, high_keyword) if high_keyword in schema else _LARGEST_COUNT
    if low >= _LARGEST_COUNT:
        raise KeywordError("no reply is that long", schema, low_keyword)
    return low, high if high < _LARGEST_COUNT else None


def _count(schema: Json, keyword: str) -> int:
    value = _number(schema, keyword)
    if value < 0 or value != int(value):
        raise KeywordError("it must be a whole number, 0 or more", schema, keyword)
    return int(value)
