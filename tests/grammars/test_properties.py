"""Seeded schemas against three oracles: jsonschema-rs on given values, the same on random walks, and the twin."""

import json
import random
from itertools import islice

import jsonschema_rs
import pytest
import schema_samples
from matching import STOP, accepts, small_compiler, spelled, walk

from strictcall.grammars import Schema, SchemaError, SchemaOptions, check
from strictcall.grammars.twin import Twin

BATCHES = range(4)


def _samples(batch, count, narrowing=False):
    """Each with a grammar, or with None if it is refused."""
    for seed in range(batch * count, (batch + 1) * count):
        rng = random.Random(seed)
        schema = schema_samples.schema(rng)
        flags = [narrowing and rng.random() < 0.5 for _ in range(5)]
        options = SchemaOptions(rng.choice(["flexible", "spaced"]), *flags)
        try:
            grammar = small_compiler().json_schema(schema, options)
        except SchemaError as error:
            if "more work" in error.reason:
                continue
            grammar = None
        yield (
            Schema.of(schema, options),
            grammar,
            jsonschema_rs.Draft202012Validator(schema, validate_formats=True),
            rng,
        )


@pytest.mark.parametrize("batch", BATCHES)
def test_grammar_agrees_with_the_validator(batch):
    verdicts = []
    for schema, grammar, validator, rng in _samples(batch, 200):
        for value in (schema_samples.value(rng) for _ in range(15)):
            verdicts.append(grammar is not None and accepts(grammar, json.dumps(value, ensure_ascii=False)))
            assert verdicts[-1] == validator.is_valid(value), (schema, value)
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.9


@pytest.mark.parametrize("batch", BATCHES)
def test_random_walks_end_in_valid_values(batch):
    finished = 0
    for schema, grammar, validator, rng in _samples(batch, 200, narrowing=batch % 2):
        for _ in range(3 if grammar else 0):
            tokens = [token for _, token in walk(grammar.matcher(), rng, steps=100)]
            if tokens[-1] is None:
                assert check(schema), ("a dead end without a guard", schema, spelled(tokens[:-1]))
            elif tokens[-1] == STOP:
                assert validator.is_valid(json.loads(spelled(tokens))), (schema, spelled(tokens))
                finished += 1
    assert finished > 250


@pytest.mark.parametrize("batch", BATCHES)
def test_masks_equal_the_twins(batch):
    for schema, grammar, _, rng in _samples(batch, 80, narrowing=batch % 2):
        for _ in range(2 if grammar else 0):  # the second walk meets cached states
            twin = Twin(grammar)
            for mask, token in islice(walk(grammar.matcher(), rng), 20):
                assert set(mask) == twin.allowed(), schema
                assert token is None or twin.advance(token)
