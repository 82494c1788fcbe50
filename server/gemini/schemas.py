"""Gemini's `parameters` and `responseSchema`, an OpenAPI dialect, as JSON Schema."""

import json
import re
from typing import Any

from pydantic.alias_generators import to_camel

COUNTS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
QUOTED = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,39})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")


def from_gemini(schema: Any) -> Any:
    """What is malformed passes through, for the compiler to refuse by its pointer."""
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Any] = {}
    for field, value in schema.items():
        keyword = to_camel(field) if "_" in field else field
        match keyword, value:
            case "const", _:
                result[keyword] = value
            case (_, None) | ("type", "TYPE_UNSPECIFIED"):
                pass
            case "type", str():
                result[keyword] = value.lower()
            case "ref", str():
                result["$ref"] = value.replace("#/defs/", "#/$defs/", 1)
            case (("properties" | "defs" | "$defs"), dict()):
                members = {name: from_gemini(member) for name, member in value.items()}
                result[keyword if keyword == "properties" else "$defs"] = members
            case "anyOf", list():
                result[keyword] = [from_gemini(option) for option in value]
            case (("items" | "additionalProperties"), _):
                result[keyword] = from_gemini(value)
            case _:
                result[keyword] = unquote(value) if keyword in COUNTS else value
    if result.get("type") in ("integer", "number", "boolean") and isinstance(result.get("enum"), list):
        result["enum"] = [unquote(value) for value in result["enum"]]
    order, properties = result.pop("propertyOrdering", None), result.get("properties")
    if isinstance(order, list) and isinstance(properties, dict):
        result["properties"] = {name: properties[name] for name in map(str, order) if name in properties} | properties
    return with_null(result) if result.get("nullable") is True else result


def with_null(schema: dict[str, Any]) -> dict[str, Any]:
    """The compiler reads `nullable` as OpenAPI does, where it widens only `type`. For Google it widens these too."""
    if "$ref" in schema and "anyOf" not in schema:
        schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
    for keyword, null in (("enum", None), ("anyOf", {"type": "null"})):
        if isinstance(schema.get(keyword), list) and null not in schema[keyword]:
            schema[keyword] = [*schema[keyword], null]
    return schema


def unquote(value: Any) -> Any:
    """Protocol buffers write 64-bit integers as strings, and their enums are strings whatever the type."""
    return json.loads(value) if isinstance(value, str) and QUOTED.fullmatch(value) else value
