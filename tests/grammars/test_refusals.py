"""What cannot be enforced is refused, by keyword and pointer."""

import pickle

import pytest
from matching import accepts, small_compiler

from strictcall.grammars import Choice, Schema, SchemaError, check


def _nested(wrap, depth):
    schema = {}
    for _ in range(depth):
        schema = wrap(schema)
    return schema


def _chain(link, length, last):
    """Definitions, each of which refers to the next."""
    definitions = {str(index): link({"$ref": f"#/$defs/{index + 1}"}) for index in range(length)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(length): last}}


def _member(schema):
    return {"type": "object", "properties": {"a/b": schema}, "required": ["a/b"]}


REFUSALS = {
    "backreference": (_member({"pattern": r"(a)\1"}), "/properties/a~1b/pattern", "backreference"),
    "remote reference": ({"items": {"$ref": "https://example.org/a"}}, "/items/$ref", "never fetched"),
    "missing definition": ({"$ref": "#/$defs/a"}, "/$ref", "not in the schema"),
    "loop": ({"$ref": "#"}, "/$ref", "back to itself"),
    "unknown type": ({"type": "str"}, "/type", "'str' is not a type"),
    "wrong kind of value": ({"maxLength": "3"}, "/maxLength", "must be a number"),
    "no schema": ({"properties": {"a": "string"}}, "/properties", "must be an object"),
    "empty range": (
        _member({"type": "integer", "minimum": 1.2, "maximum": 1.8}),
        "/properties/a~1b/minimum",
        "no value",
    ),
    "pattern against length": ({"type": "string", "pattern": "^abc$", "maxLength": 2}, "/pattern", "no value"),
    "too few unique": (
        {"type": "array", "items": {"type": "boolean"}, "minItems": 3, "uniqueItems": True},
        "/minItems",
        "no value",
    ),
    "endless recursion": (_member({"$ref": "#"}), "/required", "no value"),
    "huge automaton": ({"pattern": "a[ab]{30}$"}, "/pattern", "too large"),
    "names split too finely": (
        {"patternProperties": {f"{chr(97 + n % 26)}{n}": {} for n in range(40)}},
        "/patternProperties",
        "more work",
    ),
    "huge constant": ({"const": list(range(400_000))}, "/const", "more work"),
}


@pytest.mark.parametrize(("schema", "pointer", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_refusal_names_the_place(schema, pointer, reason):
    with pytest.raises(SchemaError, match=reason) as caught:
        small_compiler().compile(Schema.of(schema, label="tool"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.keyword, error.pointer, error.label) == (pointer.rpartition("/")[2], pointer, "tool")


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (False, "no value"),
        ({"enum": {1}}, "not JSON"),
        ({"description": "a" * (5 << 20)}, "larger than 4 MiB"),
        (_nested(lambda inner: {"items": inner}, 50_000), "nested too deeply"),
        (_chain(lambda reference: reference, 5_000, {}), "nested too deeply"),
    ],
    ids=["false", "set", "long", "deep", "chain"],
)
def test_refusal_of_the_whole(schema, reason):
    with pytest.raises(SchemaError, match=reason):
        small_compiler().json_schema(schema)


def test_a_definition_reached_in_many_ways_is_judged_once():
    schema = _chain(lambda reference: {"oneOf": [reference, {"not": reference}]}, 40, {"type": "string"})
    grammar = small_compiler().json_schema(schema | {"enum": ["a", 1]})
    assert [accepts(grammar, text) for text in ('"a"', "1", "2")] == [True, True, False]


def test_a_wide_recursive_item_is_counted_once():
    """Counted along every path, this takes 300 ** 3 steps."""
    item = {
        "type": "object",
        "properties": {f"p{n}": {"$ref": "#/items"} for n in range(300)},
        "additionalProperties": False,
    }
    assert accepts(small_compiler().json_schema({"items": item, "minItems": 2, "uniqueItems": True}), '[{},{"p1":{}}]')


def test_many_ordinary_tools_are_within_the_limit():
    def tool(index):
        properties = {f"to{index}": {"format": "email"}, "n": {"minimum": index % 50}, "k": {"enum": ["a", "b"]}}
        return Schema.of({"type": "object", "properties": properties})

    assert check(Choice(tuple(map(tool, range(4096))))) == []


def test_heavy_tools_share_one_limit():
    heavy = [Schema.of({"const": [index] * 30_000}) for index in range(5)]
    assert check(heavy[0]) == []
    with pytest.raises(SchemaError, match="together"):
        check(Choice(tuple(heavy)))
