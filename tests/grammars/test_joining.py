"""A schema with rules takes just the values that it takes alone, and that each rule validates."""

import json
import random
from dataclasses import replace

import jsonschema_rs
import pytest
import schema_samples
from matching import STOP, accepts, dumps, small_compiler, spelled, walk

from strictcall.grammars import Schema, SchemaError, SchemaOptions
from strictcall.grammars.errors import RuledOut

ARGUMENTS = SchemaOptions(object_only=True, declared_keys_only=True, ordered_keys=True)
SMALL = {"type": "integer", "maximum": 5}
A_IS_SMALL = {"properties": {"a": SMALL}}
TAKES_A = {"properties": {"a": {"type": "integer"}}}
BY_REFERENCE = {"properties": {"a": {"$ref": "#/$defs/n"}}, "$defs": {"n": SMALL}}
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
TREE = {"$dynamicAnchor": "n", "properties": {"a": {"type": "integer"}, "b": {"$dynamicRef": "#n"}}}


def compiled(schema, *rules, options=ARGUMENTS):
    return small_compiler().compile(Schema.of(schema, options, rules=rules))


@pytest.mark.parametrize(
    ("schema", "rule", "taken", "refused"),
    [
        (BY_REFERENCE | {"$defs": {"n": {"minimum": 3}}}, BY_REFERENCE, [{"a": 3}], [{"a": 2}, {"a": 6}]),
        ({"$id": "urn:a"} | TAKES_A, {"$id": "urn:a"} | BY_REFERENCE, [{"a": 5}], [{"a": 6}]),
        ({"$schema": DRAFT_4} | TAKES_A, {"properties": {"a": {"const": 1}}}, [{"a": 1}], [{"a": 2}]),
        ({"$schema": DRAFT_7, "$ref": "#/d", "d": TAKES_A}, A_IS_SMALL, [{"a": 5}], [{"a": 6}]),
        (TREE, A_IS_SMALL, [{"a": 5, "b": {"a": 6}}], [{"a": 6}, {"b": {"c": 1}}]),
        (TAKES_A, {"properties": {"a": SMALL, "b": SMALL}}, [{"a": 1}], [{"b": 1}]),
        (TAKES_A, {"additionalProperties": SMALL}, [{"a": 1}], [{"a": 6}, {"b": 1}]),
        (TAKES_A | {"unevaluatedProperties": False}, {"properties": {"b": SMALL}}, [{"a": 1}], [{"b": 1}]),
        ({"type": "object"}, A_IS_SMALL, [{"b": 9}], [{"a": 9}]),
        (
            {"properties": {"c": {"items": TAKES_A}}},
            {"properties": {"c": {"items": {"properties": {"a": SMALL, "b": SMALL}}}}},
            [{"c": [{"a": 1}]}],
            [{"c": [{"a": 9}]}, {"c": [{"b": 1}]}],
        ),
        (
            {"properties": {"b": {}, "a": {}}, "required": ["a", "b"]},
            {"properties": {"c": SMALL, "a": SMALL, "b": SMALL}},
            [{"b": 1, "a": 1}],
            [{"a": 1, "b": 1}],
        ),
    ],
)
def test_a_rule_and_a_schema_do_not_change_each_other(schema, rule, taken, refused):
    grammar = compiled(schema, rule)
    assert [value for value in taken + refused if accepts(grammar, dumps(value))] == taken


def test_a_schemas_own_fault_keeps_its_place():
    for schema in ({"properties": {"a": {"pattern": "("}}}, {"properties": {"a": {"enum": []}}, "required": ["a"]}):
        with pytest.raises(SchemaError) as alone:
            compiled(schema)
        with pytest.raises(SchemaError) as ruled:
            compiled(schema, A_IS_SMALL)
        assert (type(ruled.value), str(ruled.value)) == (SchemaError, str(alone.value))


@pytest.mark.parametrize("rule", [{"required": ["b"]}, {"properties": {"a": {"type": "string"}}, "required": ["a"]}])
def test_a_rule_that_leaves_nothing_is_told_apart(rule):
    with pytest.raises(RuledOut):
        compiled(TAKES_A, rule)


def written(grammar, rng):
    """The values that a few random walks finish. A bounded number takes no exponent, so none keeps one."""
    walks = ([token for _, token in walk(grammar.matcher(), rng, steps=60)] for _ in range(3))
    return [json.loads(spelled(tokens), parse_float=lambda _: 1.5) for tokens in walks if tokens[-1] == STOP]


def test_seeded_schemas_meet_seeded_rules():
    options, verdicts = replace(ARGUMENTS, ordered_keys=False), []
    for rng in map(random.Random, range(150)):
        schema, rule = schema_samples.schema(rng), schema_samples.schema(rng)
        satisfies_rule = jsonschema_rs.Draft202012Validator(rule, validate_formats=True).is_valid
        try:
            alone = compiled(schema, options=options)
            ruled = compiled(schema, rule, options=options)
        except RuledOut:
            ruled = None
        except SchemaError:
            continue
        values = written(alone, rng) + (written(ruled, rng) if ruled else [])
        for value in values + [each | {rng.choice(schema_samples.NAMES): 1} for each in values]:
            verdicts.append(ruled is not None and accepts(ruled, dumps(value)))
            assert verdicts[-1] == (accepts(alone, dumps(value)) and satisfies_rule(value)), (schema, rule, value)
    assert len(verdicts) > 200 and 0.1 < sum(verdicts) / len(verdicts) < 0.9
