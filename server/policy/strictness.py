"""Vets an operator's schema. JSON Schema ignores what it does not know, so a slip in a rule would enforce nothing."""

from difflib import get_close_matches
from typing import Annotated, Any, NoReturn

from pydantic import AfterValidator, JsonValue

from strictcall.grammars import Schema, SchemaError, SchemaOptions, check
from strictcall.grammars.languages.formats import format_strings
from strictcall.grammars.schema.keywords import ARRAY, NUMBER, OBJECT, STRING, TYPES
from strictcall.grammars.validation import validator_for

_NOTES = frozenset({"title", "description", "$comment"})
INERT = _NOTES | {"type", "$schema", "$defs"}
"""At the top of a rule, these limit nothing."""

_ABOUT = {
    **dict.fromkeys(NUMBER, "number"),
    **dict.fromkeys((*STRING, "format"), "string"),
    **dict.fromkeys((*ARRAY, "minContains", "maxContains", "unevaluatedItems"), "array"),
    **dict.fromkeys((*OBJECT, "propertyNames", "dependentRequired", "dependentSchemas"), "object"),
    "unevaluatedProperties": "object",
}
_SAME_VALUE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"}
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs"}
_OTHER_VALUE = {"items", "prefixItems", "contains", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"}
_WITH_SUBSCHEMAS = _SAME_VALUE | _BY_NAME | _OTHER_VALUE | {"propertyNames"}
_KNOWN = {*_ABOUT, *_WITH_SUBSCHEMAS, *_NOTES, "type", "const", "enum", "$ref", "$schema"}
_PARTNERS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
_MISPLACED = 'The rule for an argument goes under properties.{}, and a tool name with a dot goes in "quotes"'
_DRAFT = "https://json-schema.org/draft/2020-12/schema"


def _vetted(schema: dict[str, Any]) -> dict[str, Any]:
    _vet(schema, {"object"}, "")
    if not schema.keys() - INERT:
        raise ValueError("it limits nothing")
    try:
        check(Schema.of(schema, SchemaOptions(object_only=True)))
        validator_for(schema)
    except SchemaError as error:
        raise ValueError(f"it cannot be enforced: {error}") from None
    for name, rule in schema.get("properties", {}).items():
        if isinstance(rule, dict) and not rule.keys() - _NOTES:
            raise ValueError(f"properties.{name}: it limits nothing")
        if rule is not False and not _can_be_given(name, schema):
            raise ValueError(f"properties.{name}: no value satisfies it. To forbid the argument, write false")
    return schema


def _can_be_given(argument: str, schema: dict[str, Any]) -> bool:
    try:
        check(Schema.of(schema, SchemaOptions(object_only=True), rules=({"required": [argument]},)))
    except SchemaError:
        return False
    return True


RuleSchema = Annotated[dict[str, JsonValue], AfterValidator(_vetted)]


def _vet(schema: Any, types: set[str] | None, place: str) -> None:
    """`types` are those that the value is known to have, from the schemas around this one."""
    if not isinstance(schema, dict):
        return  # True, false, or something that the compiler refuses.
    if isinstance(named := schema.get("type"), str | list):
        types = {"number" if name == "integer" else str(name) for name in ([named] if type(named) is str else named)}
    for keyword, value in schema.items():
        _vet_keyword(schema, keyword, types, here := f"{place}.{keyword}".removeprefix("."))
        if keyword in _WITH_SUBSCHEMAS:
            inner = types if keyword in _SAME_VALUE else {"string"} if keyword == "propertyNames" else None
            for step, subschema in _subschemas(keyword, value):
                _vet(subschema, inner, here + step)


def _subschemas(keyword: str, value: Any) -> list[tuple[str, Any]]:
    if keyword in _BY_NAME and isinstance(value, dict):
        return [(f".{name}", each) for name, each in value.items()]
    return [(f"[{index}]", each) for index, each in enumerate(value)] if isinstance(value, list) else [("", value)]


def _vet_keyword(schema: dict[str, Any], keyword: str, types: set[str] | None, place: str) -> None:
    def refuse(reason: str) -> NoReturn:
        raise ValueError(f"{place}: {reason}")

    value, kind = schema[keyword], _ABOUT.get(keyword)
    if keyword not in _KNOWN or (keyword in _NOTES and not isinstance(value, str)):
        close = get_close_matches(keyword, _KNOWN - {keyword}, 1, 0.8)
        hint = f"Did you mean {close[0]}?" if close else _MISPLACED.format(keyword) if place == keyword else ""
        refuse(f"it is not a keyword that limits anything. {hint}".strip())
    if keyword in ("required", "exclusiveMinimum", "exclusiveMaximum") and isinstance(value, bool):
        refuse(f"it must be {'a list of names, beside properties' if keyword == 'required' else 'a number'}")
    if kind and types is None:
        refuse(f'a value of another type would pass it, so write type = "{kind}" beside it')
    if kind and types and kind not in types and types <= TYPES.keys():  # The compiler names an unknown type.
        refuse(f"it limits a value of type {kind}, which this one is not")
    if kind in ("string", "number") and "array" in (types or ()) and "type" in schema and "items" not in schema:
        refuse("a list would pass it, so write the same under items")
    if _PARTNERS.get(keyword, keyword) not in schema or (keyword == "if" and not schema.keys() & {"then", "else"}):
        refuse(f"it does nothing without {_PARTNERS.get(keyword, 'then or else')}")
    if keyword == "format" and not format_strings(str(value)):
        refuse(f"{value!r} is not one of JSON Schema's formats")
    if keyword == "pattern" and "\b" in str(value):
        refuse("TOML has read its \\b as a backspace. Put a pattern in 'single quotes'")
    if keyword == "$schema" and str(value).rstrip("#") != _DRAFT:
        refuse(f"a rule is always read as {_DRAFT}")
    if keyword == "$ref" and not str(value).startswith("#"):
        refuse("it must lead to a place in the same rule, such as #/$defs/name")
