"""What each keyword accepts and rejects, as text."""

import json

import pytest
from matching import STOP, accepts, after, allowed, small_compiler, spelled

from strictcall.grammars import Guard, Schema, SchemaOptions, check
from strictcall.grammars.validation import validator_for

DRAFT4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
TREE = {"type": "object", "properties": {"kids": {"items": {"$ref": "#"}}}, "additionalProperties": False}

# A schema, the texts that it accepts, and those that it rejects.
CASES = {
    "anything": (
        True,
        ['{"a": [1, {"b": null}]}', '""', "-0.5e3", " 1"],
        ["", "{,}", "[1,]", "01", "1.", "NaN", '"\n"'],
    ),
    "type list": ({"type": ["string", "null"]}, ['"a"', "null"], ["1", "nul"]),
    "nullable": ({"type": "string", "nullable": True}, ['"a"', "null"], ["1"]),
    "integer": (INTEGER, ["-7", "1.0", "9" * 40], ["1.5", "+1", "9" * 100]),
    "draft 4 integer": (DRAFT4 | INTEGER, ["1"], ["1.0"]),
    "range across zero": ({"minimum": -1, "exclusiveMaximum": 1}, ["-1", "-0.5", "0.99"], ["1", "1.0", "-1.01"]),
    "boolean bound": ({"minimum": 1, "exclusiveMinimum": True}, ["1.1"], ["1"]),
    "decimal step": ({"multipleOf": 0.01}, ["19.99", "3"], ["19.999"]),
    "enum": ({"enum": ["é", 1, 12, None, [1]]}, ['"é"', "1", "1.0", "12", "null", "[ 1 ]"], ['"e"', "2", "true"]),
    "constant object": (
        {"const": {"a": 1, "b": [True]}},
        ['{"b": [true], "a": 1}'],
        ['{"a": 1}', '{"a": true, "b": [1]}'],
    ),
    "length counts characters": (
        {"minLength": 2, "maxLength": 2},
        ['"語😀"', r'"\n\""', r'"\ud83d\ude00\u0061"'],
        ['"語"', '"abc"', r'"\ud83d\ude00"'],
    ),
    "lone surrogate": (STRING, [], [r'"\ud83d"', r'"\ude00"']),
    "unanchored pattern": ({"pattern": r"\d"}, ['"a1b"', r'"\u0031"'], ['"ab"']),
    "pattern, format and length": (
        {"pattern": "^2", "format": "ipv4", "maxLength": 8},
        ['"22.1.1.1"'],
        ['"1.1.1.1"', '"222.1.1.1"', '"2.1.1"'],
    ),
    "unknown format": ({"type": "string", "format": "colour"}, ['"x"'], []),
    "any key order, each once": (
        {"properties": {"a": INTEGER, "b": STRING}, "required": ["b"]},
        ['{"b": "", "a": 1}', '{"a": 1, "c": [], "b": ""}', '{"ab": 1, "b": ""}'],
        ['{"a": 1}', '{"b": "", "b": ""}', '{"b": "", "c": 1, "c": 1}', r'{"b": "", "\u0061": ""}'],
    ),
    "awkward names": (
        {"required": ['"', "é", ""], "maxProperties": 3},
        [r'{"": 1, "é": 1, "\"": 1}'],
        ['{"": 1, "é": 1}'],
    ),
    "pattern properties": (
        {"patternProperties": {"^a": INTEGER, "b$": {"minimum": 5}}, "additionalProperties": False},
        ['{"ab": 5, "a": 1, "b": ""}'],
        ['{"ab": 4}', '{"ab": 5.5}', '{"c": 1}'],
    ),
    "property names": ({"propertyNames": {"maxLength": 1}}, ['{"a": 1}'], ['{"ab": 1}']),
    "long property names": (
        {"propertyNames": {"format": "email"}},
        ['{"a@b.c": 1}'],
        ['{"a": 1}', '{"a@' + "b." * 130 + 'c": 1}'],
    ),
    "dependencies": (
        {"dependencies": {"a": ["b"], "c": {"maxProperties": 1}}},
        ['{"a": 1, "b": 1}', '{"c": 1}'],
        ['{"a": 1}', '{"c": 1, "d": 1}'],
    ),
    "tuple": ({"prefixItems": [INTEGER, STRING], "items": False}, ["[]", '[1, ""]'], ['[""]', '[1, "", 1]']),
    "old tuple": ({"items": [INTEGER], "additionalItems": STRING}, ['[1, ""]'], ["[1, 1]"]),
    "contains": ({"contains": STRING, "minContains": 2, "maxContains": 2}, ['["", 1, ""]'], ['[""]', '["", "", ""]']),
    "unique": (
        {"uniqueItems": True},
        ['[1, true, "1", [1], {"a": 1}]'],
        ["[1, 1.0]", "[0, -0]", r'["a", "\u0061"]', '[{"a": 1, "b": 2}, {"b": 2, "a": 1}]'],
    ),
    "keywords beside anyOf": ({"anyOf": [STRING, INTEGER], "maxLength": 1, "minimum": 3}, ['"a"', "3"], ['"ab"', "2"]),
    "overlapping oneOf": ({"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, ["2", "9"], ["6", "5", '""']),
    "not": ({"not": {"enum": ["a", 1]}}, ['"ab"', "12"], ['"a"', "1.0", r'"\u0061"']),
    "doubtful format is avoided both ways": (
        {"oneOf": [{"format": "hostname"}, {"const": "xn--4gbwdl"}], "type": "string"},
        ['"a.b"'],
        ['"xn--4gbwdl"'],
    ),
    "if": (
        {"if": {"required": ["a"]}, "then": {"required": ["b"]}, "else": {"maxProperties": 0}},
        ["{}", '{"b": 1, "a": 1}'],
        ['{"a": 1}', '{"b": 1}'],
    ),
    "unevaluated": (
        {"anyOf": [{"properties": {"a": INTEGER}}, {"properties": {"b": INTEGER}}], "unevaluatedProperties": False},
        ['{"a": 1, "b": 1}'],
        ['{"a": 1, "b": ""}', '{"c": 1}'],
    ),
    "recursion": (TREE, ['{"kids": [{"kids": [{}]}, {}]}', '{"kids": [' * 500 + "{}" + "]}" * 500], ['{"kids": [1]}']),
    "keywords beside $ref": ({"$ref": "#/$defs/s", "maxLength": 1, "$defs": {"s": STRING}}, ['"a"'], ['"ab"', "1"]),
    "draft 7 ignores them": (DRAFT7 | {"$ref": "#/$defs/s", "maxLength": 1, "$defs": {"s": STRING}}, ['"ab"'], ["1"]),
    "a resource that a pointer passes is out of the dynamic scope": (
        {
            "$id": "https://example.org/root",
            "$ref": "passed#/$defs/entered",
            "$defs": {
                "passed": {
                    "$id": "passed",
                    "$defs": {
                        "near": {"$dynamicAnchor": "it", **STRING},
                        "entered": {
                            "$id": "in",
                            "$dynamicRef": "#it",
                            "$defs": {"it": {"$dynamicAnchor": "it", **INTEGER}},
                        },
                    },
                }
            },
        },
        ["1"],
        ['""'],
    ),
    "the metaschema": ({"$ref": "https://json-schema.org/draft/2020-12/schema"}, ['{"type": "null"}'], ['{"type": 1}']),
    "draft 7 content": (
        DRAFT7 | {"contentEncoding": "base64", "contentMediaType": "application/json"},
        ['"e30="', "1"],
        ['"ew=="', '"{}"'],
    ),
    "a resource has its own draft": (
        {"items": DRAFT7 | {"$id": "urn:a", "items": {"$ref": "#/$defs/s", "maxLength": 1}, "$defs": {"s": STRING}}},
        ['[["ab"]]'],
        ["[[1]]"],
    ),
    "idle keywords may be malformed": (
        {"type": "string", "minimum": "0", "items": {"$ref": "#/none"}, "then": {"$ref": "#/none"}},
        ['"a"'],
        ["1"],
    ),
    "other encodings are annotations": (DRAFT7 | {"contentEncoding": "base64url"}, ['"aGk"'], []),
    "dependencies evaluate": (
        {"properties": {"a": {}}, "dependencies": {"a": {"properties": {"b": {}}}}, "unevaluatedProperties": False},
        ['{"a": 1, "b": 1}'],
        ['{"b": 1}'],
    ),
    "in 2019, contains evaluates nothing": (
        {"$schema": "https://json-schema.org/draft/2019-09/schema", "not": {"contains": {}, "unevaluatedItems": False}},
        ['["a"]'],
        ["1"],
    ),
    "2020 has no $recursiveRef": ({"items": {"not": {"$recursiveRef": "#"}}}, ["[]"], ["[1]"]),
    "a large constant has one spelling": ({"const": 1e23}, ["1e+23"], ["99999999999999991611392"]),
    "a guarded step needs its places": ({"multipleOf": 3.001}, ["6.002", "3001"], ["3001e19", "6"]),
    "anchors beside older keywords": (
        {
            "items": [{"$ref": "#s"}, {"$ref": "#i"}],
            "$defs": {"s": {"$anchor": "s", **STRING}, "i": {"$id": "#i", **INTEGER}},
        },
        ['["", 1]'],
        ["[1]", '["", ""]'],
    ),
    "no branches": ({"properties": {"a": {"anyOf": []}}}, ["{}"], ['{"a": 1}']),
    "later content is an annotation": ({"contentEncoding": "base64"}, ['"%"'], []),
    "whitespace is capped": ({"type": "array"}, ["[\r\n    1 ,\n\t2\n]"], ["[" + " " * 100 + "]", "[\n\n\n]", "[] "]),
}


@pytest.mark.parametrize(("schema", "valid", "invalid"), CASES.values(), ids=CASES)
def test_keyword(schema, valid, invalid):
    grammar = small_compiler().json_schema(schema)
    assert [text for text in valid + invalid if accepts(grammar, text)] == valid
    assert all(validator_for(schema).is_valid(json.loads(text)) for text in valid if len(text) < 1000)


LISTED = {"type": "object", "properties": {"a": INTEGER, "b": INTEGER}}
OPTIONS = {
    "spaced": (LISTED, {"spacing": "spaced"}, ['{"a": 1, "b": 2}'], ['{"a":1}', '{ "a": 1}', ' {"a": 1}']),
    "compact": (LISTED, {"spacing": "compact"}, ['{"a":1,"b":2}'], ['{"a": 1}']),
    "object only": ({}, {"object_only": True}, ["{}"], ["1"]),
    "closed": (LISTED, {"declared_keys_only": True}, ['{"b": 1}'], ['{"c": 1}']),
    "closed after merging": (
        {"allOf": [LISTED, {"properties": {"c": STRING}}], "required": ["d"]},
        {"declared_keys_only": True},
        ['{"a": 1, "c": "", "d": 1}'],
        ['{"d": 1, "e": 1}'],
    ),
    "open when it says so": (LISTED | {"additionalProperties": True}, {"declared_keys_only": True}, ['{"c": 1}'], []),
    "no parameters": ({"properties": {}}, {"declared_keys_only": True}, ["{}"], ['{"a": 1}']),
    "shapeless below the root": (
        {"properties": {"a": {"type": "object", "properties": {}}}},
        {"declared_keys_only": True},
        ['{"a": {"x": 1}}'],
        [],
    ),
    "a condition closes nothing": (
        {"type": "object", "if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}},
        {"declared_keys_only": True},
        ['{"a": 1, "b": 1, "c": 1}'],
        ['{"a": 1}'],
    ),
    "a refinement closes nothing": (
        {"type": "object", "if": {"required": ["a"]}, "then": {"properties": {"b": INTEGER}}},
        {"declared_keys_only": True},
        ['{"a": 1, "z": 1}'],
        ['{"a": 1, "b": ""}'],
    ),
    "names are not silent": (
        LISTED | {"propertyNames": {"maxLength": 1}},
        {"declared_keys_only": True},
        ['{"z": 1}'],
        [],
    ),
    "a branch's names keep their types": (
        {"anyOf": [{"properties": {"a": INTEGER}}, {"properties": {"b": INTEGER}}]},
        {"declared_keys_only": True},
        ['{"a": 1, "b": 1}'],
        ['{"a": 1, "b": ""}', '{"c": 1}'],
    ),
    "a tagged union keeps its order, and its branches apart": (
        {"anyOf": [{"properties": {"t": {"const": name}, name: INTEGER}, "required": ["t", name]} for name in "ab"]},
        {"declared_keys_only": True, "ordered_keys": True},
        ['{"t": "b", "b": 1}'],
        ['{"b": 1, "t": "b"}', '{"t": "a", "a": 1, "b": 1}'],
    ),
    "order is that of properties": (
        {"$ref": "#/$defs/a", "required": ["b", "a"], "$defs": {"a": LISTED}},
        {"ordered_keys": True},
        ['{"a": 1, "b": 1}'],
        ['{"b": 1, "a": 1}'],
    ),
    "a base class stays open": (LISTED | {"discriminator": {}}, {"declared_keys_only": True}, ['{"c": 1}'], []),
    "an integer constant is plain": ({"type": "integer", "enum": [1.0]}, {"plain_integers": True}, ["1"], ["1.0"]),
    "another is as written": ({"enum": [1.0, 1.5]}, {"plain_integers": True}, ["1", "1.0"], []),
    "ordered": (LISTED | {"required": ["b", "a"]}, {"ordered_keys": True}, ['{"a": 1, "b": 1}'], ['{"b": 1, "a": 1}']),
    "optional keys stay free": (LISTED, {"ordered_keys": True}, ['{"b": 1, "a": 1}'], []),
    "plain integers": ({"items": [INTEGER, {"const": 1}]}, {"plain_integers": True}, ["[1, 1]"], ["[1.0]", "[1, 1.0]"]),
    "plain escapes": (
        {"items": [{"pattern": "^[aé\n]$"}, STRING]},
        {"plain_escapes": True},
        [r'["\u00e9", "\u0061"]', r'["\u000a"]'],
        [r'["\u0061"]'],
    ),
}


@pytest.mark.parametrize(("schema", "options", "valid", "invalid"), OPTIONS.values(), ids=OPTIONS)
def test_option(schema, options, valid, invalid):
    grammar = small_compiler().json_schema(schema, SchemaOptions(**options))
    assert [text for text in valid + invalid if accepts(grammar, text)] == valid


# A schema, the text so far, and every single byte that may come next.
STEERING = {
    "used constants leave": ({"items": {"enum": ["a", "b"]}, "uniqueItems": True}, '["a","', "b"),
    "no comma when none is left": ({"items": {"type": "boolean"}, "uniqueItems": True}, "[true,false", "]"),
    "used integers leave": ({"items": INTEGER | {"minimum": 1, "maximum": 3}, "uniqueItems": True}, "[1,3,", "2"),
    "room is kept for required keys": ({"required": ["a"], "maxProperties": 1}, '{"', "a"),
    "a key without a value is not begun": (
        {
            "properties": {"a": {"type": "string", "minLength": 2, "maxLength": 1}, "b": {}},
            "additionalProperties": False,
        },
        '{"',
        "b",
    ),
    "a used name is not begun": ({"propertyNames": {"enum": ["ab", "cd"]}}, '{"ab":1,"', "c"),
    "room is kept for the pattern": ({"pattern": "^[ab]*b$", "maxLength": 2}, '"a', "\\b"),
    "room is kept for contains": ({"contains": {"const": 7}, "maxItems": 2}, "[1,", "7"),
    "endless recursion is not begun": (
        {"anyOf": [{"const": 1}, {"required": ["a"], "type": "object", "additionalProperties": {"$ref": "#/anyOf/1"}}]},
        "",
        "1",
    ),
}


@pytest.mark.parametrize(("schema", "text", "following"), STEERING.values(), ids=STEERING)
def test_no_way_leads_to_a_dead_end(schema, text, following):
    matcher = after(small_compiler().json_schema(schema, SchemaOptions("compact")), text)
    assert spelled(token for token in allowed(matcher) if token < STOP) == following.encode()


def test_guards_are_the_last_resort():
    guarded = [name for name, (schema, _, _) in CASES.items() if check(Schema.of(schema))]
    assert guarded == ["long property names", "unique", "draft 7 content", "a guarded step needs its places"]
    schema = {"properties": {"a/b": {"items": {"type": "object"}, "uniqueItems": True}, "c": {"multipleOf": 123457}}}
    assert check(Schema.of(schema)) == [
        Guard("multipleOf", "/properties/c/multipleOf"),
        Guard("uniqueItems", "/properties/a~1b/uniqueItems"),
    ]


def test_patterns_that_multiply_become_a_guard():
    letters = "abcdefghijklmnopqrstuvwxyz"
    grammar = small_compiler().json_schema({"type": "string", "allOf": [{"pattern": each} for each in letters]})
    assert accepts(grammar, f'"{letters[::-1]}"')
    assert not accepts(grammar, f'"{letters[:-1]}"')


def test_a_one_of_that_needs_a_guard_keeps_its_plain_branches():
    branches = [{"required": [f"{tag}{index}" for index in range(4)]} for tag in "abcdefgh"]
    matcher = after(small_compiler().json_schema({"type": "object", "oneOf": branches}), '{"a0": 1, "')
    ((recorder, _),) = matcher._state.positions
    assert len(recorder._inner) <= len(branches)


def test_a_closed_union_with_default_tags_needs_no_guard():
    def branch(tag):
        fields = [f"{tag}{index}" for index in range(4)]
        return {
            "type": "object",
            "properties": {"t": {"const": tag}, **dict.fromkeys(fields, INTEGER)},
            "required": fields,
        }

    schema = Schema.of({"oneOf": list(map(branch, "abcdefghij"))}, SchemaOptions(declared_keys_only=True))
    grammar = small_compiler().compile(schema)
    assert check(schema) == []
    assert accepts(grammar, '{"c0": 1, "c1": 1, "c2": 1, "c3": 1}')
    assert not accepts(grammar, '{"c0": 1, "c1": 1, "c2": 1, "c3": 1, "d0": ""}')
    assert check(Schema(schema.text)) == [Guard("oneOf", "/oneOf")]


@pytest.mark.parametrize("items", [{}, {"$ref": "#"}], ids=["one item", "guards within guards"])
def test_what_is_too_deep_to_judge_is_a_dead_end(items):
    matcher = small_compiler().json_schema({"type": "array", "items": items, "uniqueItems": True}).matcher()
    assert not all(map(matcher.advance, b"[" * 1500 + b"]" * 1500))
    assert STOP not in allowed(matcher)


def test_unique_items_that_compete_count_as_guarded():
    schema = {"prefixItems": [{"enum": ["a", "b"]}, {"const": "a"}], "minItems": 2, "uniqueItems": True}
    assert check(Schema.of(schema)) == [Guard("uniqueItems", "/uniqueItems")]


def test_alternatives_past_the_limit_become_a_guard():
    schema = {"type": "object", "dependentRequired": {f"a{index}": [f"b{index}"] for index in range(200)}}
    grammar = small_compiler().json_schema(schema)
    assert check(Schema.of(schema)) == [Guard("dependentRequired", "/dependentRequired")]
    assert accepts(grammar, '{"a199": 1, "b0": 1, "b199": 1}')
    assert not accepts(grammar, '{"a199": 1, "b0": 1}')


@pytest.mark.parametrize(
    "node",
    [
        {"anyOf": [{"properties": {"a": {"$ref": "#"}, "op": {"const": op}}, "required": ["op"]} for op in range(8)]},
        {
            "properties": {"a": {"$ref": "#"}},
            "not": {"additionalProperties": STRING, "propertyNames": {"maxLength": 1}},
        },
    ],
    ids=["alternatives", "guards"],
)
def test_nested_ambiguity_does_not_multiply(node):
    """Work that doubled with each level would never end."""
    grammar = small_compiler().json_schema({"type": "object", **node})
    assert accepts(grammar, '{"a":' * 40 + '{"op":1}' + ',"op":2}' * 40)


def test_a_long_guarded_value_is_judged_whole():
    grammar = small_compiler().json_schema({"items": {"type": "array"}, "uniqueItems": True})
    long = '["' + "a" * 2500 + '"]'
    assert accepts(grammar, f"[{long},{long.replace('a', 'b', 1)}]")
    assert not accepts(grammar, f"[{long},{long}]")
