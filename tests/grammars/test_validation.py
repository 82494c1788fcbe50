import json
import lzma
import random
from pathlib import Path

import pytest

from strictcall.grammars import validation
from strictcall.grammars.errors import SchemaError
from strictcall.grammars.validation import validator_for

DATA = Path(__file__).parents[3] / "shared" / "data"
D4, D6, D7 = ({"$schema": f"http://json-schema.org/draft-0{number}/schema#"} for number in (4, 6, 7))
D2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
NULL = {"type": "null"}
BESIDE_REF = {"definitions": {"a": {"type": "number"}}, "$ref": "#/definitions/a", "maximum": 1}
TREE = {"$id": "tree", "$recursiveAnchor": True, "properties": {"child": {"$recursiveRef": "#"}}}
LIST = {"$id": "list", "items": {"$dynamicRef": "#item"}, "$defs": {"any": {"$dynamicAnchor": "item"}}}
LOOKS_LIKE_A_SCHEMA = {"type": "string", "nullable": True, "pattern": r"\d", "title": 1}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        # Drafts.
        (BESIDE_REF, [1], [2]),
        (BESIDE_REF | {"$schema": "https://example.com/mine"}, [1], [2]),
        (BESIDE_REF | {"$schema": "https://json-schema.org/draft-07/schema"}, [2], ["a"]),
        (D4 | {"const": 1, "type": "integer"}, [2, 1.0], [1.5]),
        (D4 | {"properties": {"a": False}}, [{}], [{"a": 1}]),
        (D6 | {"const": None, "if": True, "then": False}, [None], [1]),
        (D2019 | {"prefixItems": [True], "items": NULL}, [[None]], [[1]]),
        (D4 | {"format": "uuid"}, ["123e4567-e89b-12d3-a456-426614174000"], ["x"]),
        (D7 | {"type": "string", "format": "mine", "contentEncoding": "base64"}, ["YQ=="], ["!", 1]),
        # The dialect.
        ({"type": "string", "nullable": True}, [None, "a"], [1]),
        ({"type": ["string", "null"], "nullable": True, "enum": ["a"]}, ["a"], [None]),
        ({"minimum": 1, "exclusiveMinimum": True, "maximum": 2, "exclusiveMaximum": False}, [2], [1]),
        (D4 | {"exclusiveMinimum": 1, "exclusiveMaximum": True}, [2], [1]),
        ({"items": [NULL], "additionalItems": False}, [[None]], [[1], [None, None]]),
        ({"items": NULL, "additionalItems": False}, [[None, None]], [[1]]),
        ({"dependencies": {"a": ["b", "b"], "c": {"required": ["a"]}}}, [{"a": 1, "b": 1}], [{"a": 1}, {"c": 1}]),
        ({"properties": {"a": {"type": "null", "required": True}}}, [{}], [{"a": 1}]),
        ({"required": ["a", "a"], "title": 1, "examples": 1, "id": 1, "$id": "a#b", "format": None}, [{"a": 1}], [{}]),
        (D4 | {"required": [], "enum": [1, 1], "description": None, "allOf": []}, [1], [2]),
        # Data and names are not schemas.
        ({"const": LOOKS_LIKE_A_SCHEMA}, [LOOKS_LIKE_A_SCHEMA], [{}]),
        ({"properties": {"title": NULL, "$ref": NULL}}, [{"title": None}], [{"title": 1}, {"$ref": 1}]),
        # Patterns.
        ({"pattern": r"^\d\-\b"}, ["1-a", 5], ["٢-a", "1-é"]),
        ({"pattern": r"^(a)\1$"}, ["aa"], ["ab"]),
        ({"pattern": "^(?:(?:(?=a)a+)+b|a+c)$"}, ["a" * 60 + "c"], ["a" * 60]),
        ({"pattern": r"^\p{L}{1,50000}$"}, ["é" * 500], ["1"]),
        ({"propertyNames": {"not": {"pattern": "a"}}}, [{"b": 1}], [{"a": 1}]),
        ({"patternProperties": {r"\d": {"minimum": 1}, "[0-9]": {"maximum": 1}}}, [{"1": 1}], [{"1": 0}, {"1": 2}]),
        (
            {"patternProperties": {r"^[\p{L}.]{1,255}$": {"$ref": "#"}, "^é": {"type": "object"}}}
            | {"additionalProperties": False},
            [{}, {"é.": {"a": 1}, "b": None}],
            [{"1": 1}, {"é": 1}, {"a.": {"a1": 1}}, {"a" * 256: 1}, {"a": 1, "a\n": 1}],
        ),
        # References.
        ({"$ref": "#/x/a~1b%20", "x": {"a/b ": {"type": "string", "nullable": True}}}, [None], [1]),
        ({"items": [NULL, {"$ref": "#/items/0"}]}, [[None, None]], [[None, 1]]),
        ({"patternProperties": {"^a": NULL}, "items": {"$ref": "#/patternProperties/^a"}}, [[None]], [[1]]),
        (D4 | {"id": "urn:a:b", "items": {"$ref": "#n"}, "definitions": {"n": {"id": "#n"} | NULL}}, [[None]], [[1]]),
        ({"$ref": "list", "$defs": {"list": LIST, "item": {"$dynamicAnchor": "item"} | NULL}}, [[None]], [[1]]),
        (
            D2019 | {"$recursiveAnchor": True, "$ref": "tree", "maxProperties": 1, "$defs": {"tree": TREE}},
            [{"child": {"a": 1}}],
            [{"child": {"a": 1, "b": 1}}],
        ),
        ({"$ref": D7["$schema"]}, [{"type": "string"}], [{"type": 1}]),
        ({"$ref": D4["$schema"]}, [{"type": "string"}], [{"type": 1}]),
        ({"type": "null", "$defs": {"unused": {"$ref": "elsewhere.json", "type": 1}}}, [None], [1]),
    ],
)
def test_verdicts(schema, valid, invalid):
    validator = validator_for(schema)
    for instance in valid:
        assert validator.is_valid(instance), instance
    for instance in invalid:
        assert not validator.is_valid(instance), instance


@pytest.mark.parametrize(
    "schema",
    [{"type": "word"}, {"$ref": "#/nowhere"}, {"pattern": "("}, {"pattern": 1}, {"minimum": "1"}, {"items": 1}, 5],
)
def test_a_broken_schema_is_refused(schema):
    with pytest.raises(SchemaError):
        validator_for(schema)


def test_a_file_is_never_read(tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with pytest.raises(SchemaError):
        validator_for({"$ref": (tmp_path / "schema.json").as_uri()})


def test_the_cache_tells_1_from_true_and_the_schema_is_left_alone():
    schema = {"const": 1, "type": "integer", "nullable": True}
    assert validator_for(schema) is validator_for(dict(schema))
    assert not validator_for(schema | {"const": True}).is_valid(1)
    assert schema["type"] == "integer"


@pytest.mark.skipif(not DATA.exists(), reason="the corpora are not beside the checkout")
@pytest.mark.parametrize("name", ["spec-suite.jsonl.xz", "field-schemas.jsonl"])
def test_agrees_with_labelled_cases(name):
    with (lzma.open if name.endswith(".xz") else open)(DATA / name, "rb") as lines:
        for case in map(json.loads, lines):
            validator = validator_for(case["schema"])
            assert all(map(validator.is_valid, case["valid"])), case["id"]
            assert not any(map(validator.is_valid, case["invalid"])), case["id"]


def test_listing_a_values_keys_gives_the_verdicts_of_the_patterns(monkeypatch):
    rng, names = random.Random(0), ["", "a", "ab", "b.", "é", "a|b", "\n", "😀"]

    def schema(depth):
        if not depth:
            return rng.choice([True, False, NULL])
        patterns = {each: schema(depth - 1) for each in rng.sample(["", "^a", "b$", r"\W", "^.$", "^$"], 2)}
        return {"patternProperties": patterns, rng.choice(["additionalProperties", "unevaluatedProperties"]): NULL}

    def value(depth):
        return {name: value(depth - 1) for name in rng.sample(names, 2)} if depth else rng.choice([None, None, 1])

    cases = [(schema(rng.randint(1, 2)), value(rng.randint(1, 2))) for _ in range(200)]
    verdicts = [validator_for(each).is_valid(instance) for each, instance in cases]
    monkeypatch.setattr(validation, "_MOST_KEY_RANGES", 0)
    assert [validator_for(each | {"title": "new"}).is_valid(instance) for each, instance in cases] == verdicts
    assert 20 < sum(verdicts) < 180
