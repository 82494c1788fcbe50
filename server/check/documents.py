"""Finds the tools and response formats in a document of any vendor's shape."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic.alias_generators import to_snake

from strictcall.models.conversation import ResponseFormat, Tool
from strictcall.server.gemini.schemas import from_gemini

Fields = dict[str, Any]

ENVELOPES = ("result", "body")  # a JSON-RPC reply to MCP's tools/list, and a line of a batch
SECTIONS = ("text", "output_config", "tool_config", "generation_config", "config")  # parts of a request
REQUEST_FIELDS = {"messages", "input", "contents", "tools", "functions", "response_format", *SECTIONS}
ARGUMENT_FIELDS = ("parameters_json_schema", "input_schema", "parameters")
TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
KEYWORDS = {
    *("$schema", "$ref", "$dynamicRef", "$defs", "definitions", "allOf", "anyOf", "oneOf", "not", "if"),
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames", "required"),
    *("minProperties", "maxProperties", "dependencies", "dependentRequired", "dependentSchemas"),
    *("items", "prefixItems", "unevaluatedItems", "contains", "uniqueItems", "minItems", "maxItems"),
    *("enum", "const", "pattern", "format", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


@dataclass(frozen=True)
class Skipped:
    """A tool that has no JSON Schema: a hosted one, or one that takes free text."""

    name: str


Subject = Tool | ResponseFormat | Skipped


class UnknownShape(ValueError):
    """Nearly any object is a valid schema, so to guess would report the wrong file as enforced."""


def find_subjects(document: Any) -> list[Subject]:
    subjects = list(read_document(document))
    if all(isinstance(subject, Skipped) for subject in subjects):
        raise UnknownShape("holds no schema, function tool or response format")
    return subjects


def read_document(document: Any) -> Iterator[Subject]:
    fields = fields_of(document)
    if isinstance(document, list):
        for item in document:
            yield from read_tool(item) if is_named(item) else read_document(item)
    elif "name" in fields and fields.keys() & ARGUMENT_FIELDS:
        yield from read_tool(document)
    elif is_schema(document):
        yield ResponseFormat(from_gemini(document) if is_gemini(document) else document, "schema")
    elif formats := list(read_format(fields)):
        yield from formats
    elif fields.keys() & REQUEST_FIELDS and fields.get("type") != "namespace":
        yield from read_request(fields)
    elif envelope := next((key for key in ENVELOPES if key in fields), None):
        yield from read_document(fields[envelope])
    elif "name" in fields and "type" not in fields:
        yield Skipped(str(fields["name"]))  # outside a list of tools, a name alone proves nothing
    else:
        yield from read_tool(document)


def read_request(request: Fields) -> Iterator[Subject]:
    for key in ("tools", "functions"):
        yield from read_tools(request.get(key, []))
    for item in request["input"] if isinstance(request.get("input"), list) else ():
        if fields_of(item).get("type") == "additional_tools":
            yield from read_tools(item.get("tools"))
    for key in ("response_format", "format", "output_format"):
        yield from read_format(fields_of(request.get(key)))
    if request.get("format") and is_schema(request["format"]):  # Ollama
        yield ResponseFormat(request["format"], "response format")
    if "response_schema" in request:
        yield ResponseFormat(from_gemini(request["response_schema"]), "response format")
    if "response_json_schema" in request:
        yield ResponseFormat(request["response_json_schema"], "response format")
    for key in SECTIONS:
        if key in request:
            yield from read_request(fields_of(request[key]))


def read_format(fields: Fields) -> Iterator[Subject]:
    inner = fields_of(fields.get("json_schema")) or fields
    if "schema" in inner:
        yield ResponseFormat(inner["schema"], f"response format {inner.get('name', '')}".strip())
    elif fields.get("type") == "json_object":
        yield ResponseFormat(name="response format")
    elif fields.get("type") == "json_schema":
        raise UnknownShape("holds a response format of type 'json_schema' with no 'schema'")


def read_tools(tools: Any, gemini: bool = False) -> Iterator[Subject]:
    for tool in tools if isinstance(tools, list) else [tools]:
        yield from read_tool(tool, gemini)


def read_tool(tool: Any, gemini: bool = False) -> Iterator[Subject]:
    fields = fields_of(tool)
    kind, name = fields.get("type"), fields.get("name")
    if "function_declarations" in fields:
        yield from read_tools(fields["function_declarations"], gemini=True)
    elif kind == "namespace":
        yield from (replace(member, name=f"{name}.{member.name}") for member in read_tools(fields.get("tools", [])))
    elif "function" in fields:
        yield read_function(fields_of(fields["function"]), gemini=False)
    elif spec := fields_of(fields.get("tool_spec")):  # Bedrock
        yield read_function(spec | {"input_schema": fields_of(spec.get("input_schema")).get("json")}, gemini=False)
    elif kind == "function" or fields.keys() & ARGUMENT_FIELDS or (name and not kind):
        yield read_function(fields, gemini or (not kind and is_gemini(fields.get("parameters"))))
    elif fields:  # Gemini names a hosted tool by its only key, and Chat keeps a custom tool's name one level down
        yield Skipped(str(name or fields_of(fields.get("custom")).get("name") or kind or next(iter(fields))))
    else:
        raise UnknownShape(f"holds {tool!r:.40} where a tool or a schema should be")


def read_function(fields: Fields, gemini: bool) -> Tool:
    if not isinstance(name := fields.get("name"), str) or not name:
        raise UnknownShape("holds a tool with no name")
    tool = Tool(name, strict=fields.get("strict") is True)
    for key in ARGUMENT_FIELDS:
        if key in fields:
            return replace(tool, schema=from_gemini(fields[key]) if gemini and key == "parameters" else fields[key])
    return tool


def fields_of(node: Any) -> Fields:
    """An API's own fields in one spelling, as Gemini and MCP have two. Not for a schema: its keys are the user's."""
    return {to_snake(key): value for key, value in node.items() if value is not None} if isinstance(node, dict) else {}


def is_named(node: Any) -> bool:
    return fields_of(node).keys() & {"name", "schema"} == {"name"} and not is_schema(node)


def is_schema(node: Any) -> bool:
    if not isinstance(node, dict) or not node:
        return isinstance(node, bool | dict)
    kind = node.get("type")
    is_typed = isinstance(kind, list) or str(kind).lower() in TYPES
    return is_typed or (bool(node.keys() & KEYWORDS) and kind != "custom" and not node.keys() & REQUEST_FIELDS)


def is_gemini(schema: Any) -> bool:
    return isinstance(schema, dict) and isinstance(schema.get("type"), str) and schema["type"].isupper()
