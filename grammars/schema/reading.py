"""Reads a schema into a formula, in one walk that checks every subschema which can apply."""

from __future__ import annotations

from functools import partial
from typing import Any

from jsonschema_rs import Draft7Validator

from strictcall.grammars.errors import KeywordError, Unenforceable
from strictcall.grammars.languages import lark
from strictcall.grammars.languages.formats import BASE64, format_strings
from strictcall.grammars.schema import derived, keywords
from strictcall.grammars.schema.algebra import WHOLE, Algebra
from strictcall.grammars.schema.budget import OverBudget
from strictcall.grammars.schema.containers import Objects
from strictcall.grammars.schema.formulas import (
    ANYTHING,
    NEVER,
    AllOf,
    AnyOf,
    Derived,
    Formula,
    Kind,
    Leaf,
    Not,
    OneOf,
    Opaque,
    Parsed,
    Reference,
)
from strictcall.grammars.schema.keywords import Json, Read, expect
from strictcall.grammars.schema.references import Scope
from strictcall.grammars.schema.shapes import Numbers, Shape, Texts, constants

_LOCAL = keywords.NUMBER | keywords.STRING | keywords.ARRAY | keywords.OBJECT | {"type"}
# In the order in which they are applied: what narrows most comes first.
_SINCE = {
    "const": 6,
    "enum": 4,
    "format": 4,
    lark.KEYWORD: 4,
    "$ref": 4,
    "$recursiveRef": 2019,
    "$dynamicRef": 2020,
    "allOf": 4,
    "propertyNames": 6,
    "anyOf": 4,
    "oneOf": 4,
    "if": 7,
    "not": 4,
    "dependencies": 4,
    "dependentRequired": 2019,
    "dependentSchemas": 2019,
    "contentEncoding": 7,
    "contentMediaType": 7,
    "unevaluatedProperties": 2019,
    "unevaluatedItems": 2019,
}
_ASSERTIONS = {
    draft: _LOCAL | {keyword for keyword, since in _SINCE.items() if since <= draft} for draft in (4, 6, 7, 2019, 2020)
}
_ASSERTIONS[2020] -= {"$recursiveRef"}
_CONDITIONS = frozenset({"if", "then", "else", "not", "contains", "dependencies", "dependentSchemas"})
_LARK_WORK = 2000

BARE_TYPES = {name: Leaf({shape.kind: shape}, None, "type") for name, shape in keywords.TYPES.items()}


def read_schema(scope: Scope, algebra: Algebra, is_condition: bool = False) -> Formula:
    return _Reader(algebra).read_all(scope, is_condition)


class _Reader:
    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        self._references: dict[tuple[int, bool, tuple[int, ...]], Reference] = {}
        self._resolved: dict[tuple[Scope, str, str, bool], Reference] = {}
        self._unread: list[tuple[Reference, Any, Scope, bool]] = []
        self._derived: list[Derived] = []

    def read_all(self, scope: Scope, is_condition: bool) -> Formula:
        root = self._read(None, scope, is_condition, scope.resource, "")
        while self._unread:
            reference, target, scope, is_condition = self._unread.pop()
            reference.target = self._read(reference.schema, scope, is_condition, target, reference.keyword)
        finished: set[Formula] = set()
        for reference in self._references.values():
            _refuse_loops(reference, set(), finished)
        for formula in self._derived:
            try:
                _ = formula.target
            except (Unenforceable, OverBudget) as error:
                raise KeywordError(str(error), formula.schema, formula.keyword) from None
        return root

    def _read(self, parent: Json | None, scope: Scope, is_condition: bool, schema: Any, keyword: str) -> Formula:
        if type(schema) is not dict:
            if type(schema) is not bool:
                raise KeywordError("a schema must be an object, true or false", parent, keyword)
            return ANYTHING if schema else NEVER
        present = _ASSERTIONS[scope.draft].intersection(schema)
        if (
            len(present) == 1
            and type(name := schema.get("type")) is str
            and name in BARE_TYPES
            and "nullable" not in schema
        ):
            return BARE_TYPES[name]
        self._algebra.budget.spend(2)
        if scope.id_keyword in schema:
            scope = scope.enter(schema)
        is_condition = is_condition or keyword in _CONDITIONS
        if "$ref" in present and scope.draft <= 7:  # these drafts ignore whatever stands beside it
            return self._reference(schema, "$ref", scope, is_condition)
        read = partial(self._read, schema, scope, is_condition)
        keyword = ""
        try:
            parts = [] if present.isdisjoint(_LOCAL) else [self._leaf(schema, present, scope.draft, read, is_condition)]
            for keyword in () if present <= _LOCAL else filter(present.__contains__, _SINCE):
                if keyword.startswith("$"):
                    parts.append(self._reference(schema, keyword, scope, is_condition))
                else:
                    parts += self._applied(schema, keyword, scope.draft, read, parts)
        except OverBudget as error:
            raise KeywordError(str(error), schema, keyword) from None
        return parts[0] if len(parts) == 1 else AllOf(tuple(parts), schema) if parts else ANYTHING

    def _leaf(self, schema: Json, present: frozenset[str], draft: int, read: Read, is_condition: bool) -> Formula:
        shapes = keywords.typed_shapes(schema)
        if "object" in shapes and not present.isdisjoint(keywords.OBJECT):
            shapes["object"] = keywords.objects(schema, read, self._algebra, is_condition)
        if "array" in shapes and not present.isdisjoint(keywords.ARRAY):
            shapes["array"] = keywords.arrays(schema, draft, read)
        if "string" in shapes and not present.isdisjoint(keywords.STRING):
            shapes["string"] = keywords.texts(schema, self._algebra)
        if isinstance(typed := shapes.get("number"), Numbers) and not present.isdisjoint(keywords.NUMBER):
            shapes["number"] = keywords.numbers(schema, typed)
        return Leaf(shapes, schema)

    def _applied(self, schema: Json, keyword: str, draft: int, read: Read, before: list[Formula]) -> list[Formula]:
        """The formulas of a keyword that is not part of the subschema's own shapes."""
        value = schema[keyword]
        match keyword:
            case "const" | "enum":
                values = [value] if keyword == "const" else expect(schema, keyword, list)
                self._algebra.budget.spend(len(values) // 4)
                return [constants(values, schema, keyword)]
            case "format":
                known = format_strings(value) if type(value) is str else None
                return [_only_for(Texts(known.sure, known.possible), schema, keyword)] if known else []
            case lark.KEYWORD:
                self._algebra.budget.spend(_LARK_WORK + len(expect(schema, keyword, str)) // 2)
                try:
                    return [_only_for_strings(Parsed(lark.lark_grammar(value), schema, keyword))]
                except Unenforceable as error:
                    raise KeywordError(str(error), schema, keyword) from None
            case "contentEncoding" | "contentMediaType" if draft > 7:  # later drafts make them annotations
                return []
            case "contentEncoding":
                return [_only_for(Texts(BASE64.sure, BASE64.possible), schema, keyword)] if value == "base64" else []
            case "contentMediaType":
                return [_json_content(schema)] if value == "application/json" else []
            case "allOf":
                return [read(each, keyword) for each in expect(schema, keyword, list)]
            case "anyOf" | "oneOf":
                branches = tuple([read(each, keyword) for each in expect(schema, keyword, list)])
                return [(AnyOf if keyword == "anyOf" else OneOf)(branches, schema, keyword)]
            case "not":
                return [Not(read(value, keyword), schema, keyword)]
            case "if":
                condition = read(value, keyword)
                met = AllOf((condition, read(schema.get("then", True), "then")), schema, keyword)
                unmet = AllOf(
                    (Not(condition, schema, keyword), read(schema.get("else", True), "else")), schema, keyword
                )
                return [AnyOf((met, unmet), schema, keyword)]
            case "propertyNames":
                rule = partial(derived.property_names, read(value, keyword), self._algebra)
                return [self._derive("object", rule, schema, keyword)]
            case "unevaluatedProperties":
                rule = partial(derived.unevaluated_properties, read(value, keyword), tuple(before), self._algebra)
                return [self._derive("object", rule, schema, keyword)]
            case "unevaluatedItems":
                rule = partial(derived.unevaluated_items, read(value, keyword), tuple(before), draft)
                return [self._derive("array", rule, schema, keyword)]
        return [
            _dependency(schema, keyword, name, needs, read) for name, needs in expect(schema, keyword, dict).items()
        ]

    def _derive(self, kind: Kind, rule: Any, schema: Json, keyword: str) -> Formula:
        self._derived.append(Derived(kind, partial(rule, schema), schema, keyword))
        return self._derived[-1]

    def _reference(self, schema: Json, keyword: str, scope: Scope, is_condition: bool) -> Formula:
        written = (scope, keyword, expect(schema, keyword, str), is_condition)
        if written not in self._resolved:
            self._algebra.budget.spend(5 if schema[keyword].startswith("#") else 20)
            try:
                target, scope = scope.resolve(keyword, schema[keyword])
            except Unenforceable as error:
                raise KeywordError(str(error), schema, keyword) from None
            key = (id(target), is_condition, scope.dynamic_key)
            self._algebra.budget.spend(len(key[2]))
            if key not in self._references:
                self._references[key] = Reference(schema, keyword)
                self._unread.append((self._references[key], target, scope, is_condition))
            self._resolved[written] = self._references[key]
        return self._resolved[written]


def _only_for(shape: Shape, schema: Json, keyword: str) -> Leaf:
    return Leaf({**WHOLE, shape.kind: shape}, schema, keyword)


def _json_content(schema: Json) -> Formula:
    named = {each: schema[each] for each in ("contentEncoding", "contentMediaType") if type(schema.get(each)) is str}
    is_valid = Draft7Validator(named).is_valid
    return _only_for_strings(Opaque(lambda value, perhaps: is_valid(value), schema, "contentMediaType"))


def _only_for_strings(guard: Formula) -> Formula:
    return AnyOf((BARE_TYPES["string"].negation, guard), guard.schema, guard.keyword)


def _dependency(schema: Json, keyword: str, name: str, needs: Any, read: Read) -> Formula:
    """Either the name is absent, or it is there with what it needs."""
    absent = _only_for(Objects({name: NEVER}), schema, keyword)
    is_list = keyword == "dependentRequired" or (keyword == "dependencies" and type(needs) is list)
    required = [name, *keywords.names(schema, keyword, needs if is_list else [])]
    present = Leaf({"object": Objects(dict.fromkeys(required, ANYTHING), frozenset(required))}, schema, keyword)
    return AnyOf((absent, AllOf((present, read(is_list or needs, keyword)), schema, keyword)), schema, keyword)


def _refuse_loops(formula: Formula, path: set[Formula], finished: set[Formula]) -> None:
    if formula in path:
        raise KeywordError("it leads back to itself without reading any value", formula.schema, formula.keyword)
    if formula not in finished:
        path.add(formula)
        for operand in formula.operands():
            _refuse_loops(operand, path, finished)
        path.remove(formula)
        finished.add(formula)
