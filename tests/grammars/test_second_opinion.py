"""Outlines as a second opinion, on schemas that it supports. It fixes key order and spacing, so we do too."""

import json
import random

import pytest
import regex
from matching import STOP, accepts, small_compiler, spelled, walk
from outlines_core.json_schema import build_regex_from_schema

from strictcall.grammars import SchemaOptions


def _object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SCHEMAS = [
    _object(a={"type": "boolean"}, b={"enum": ["ab", 1, None]}, c={"const": "é"}),
    {"type": "array", "items": {"type": "integer"}, "minItems": 1, "maxItems": 3},
    {"type": "array", "prefixItems": [{"type": "null"}, {"type": "boolean"}], "items": False, "minItems": 2},
    {"anyOf": [_object(a=_object(b={"type": "integer"})), {"type": "string", "pattern": "^[ab]{2,4}c?$"}]},
    _object(id={"type": "string", "pattern": "^[0-9]+(-[a-c]+)*$"}, kind={"type": ["null", "boolean"]}),
]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_both_accept_the_same_texts(schema):
    theirs = regex.compile(build_regex_from_schema(json.dumps(schema), ""))
    options = SchemaOptions("compact", ordered_keys=True, plain_integers=True, plain_escapes=True)
    ours, rng = small_compiler().json_schema(schema, options), random.Random(0)
    verdicts = set()
    for _ in range(100):
        tokens = [token for _, token in walk(ours.matcher(), rng)]
        assert tokens[-1] == STOP
        text = spelled(tokens).decode()
        at = rng.randrange(len(text))
        for each in (text, text[:at] + rng.choice(["", '"', ",", "1", "a", "}"]) + text[at + rng.randrange(2) :]):
            if "-0" not in each:  # a plain integer is never a negative zero here
                verdicts.add(accepts(ours, each))
                assert accepts(ours, each) == bool(theirs.fullmatch(each)), each
    assert verdicts == {True, False}
