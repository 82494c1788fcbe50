"""outlines' `Generator` on our engine, on real weights."""

import json
from typing import Literal

import outlines
import pytest
from outlines.types import CFG, JsonSchema, Regex, dsl
from pydantic import BaseModel, Field
from tokenizing import SMOLLM2, load_tokenizer, load_weights

from strictcall.grammars import SchemaError
from strictcall.models.outlines_backend import OutlinesBackend


class Pet(BaseModel):
    kind: Literal["cat", "dog"]
    age: int = Field(ge=20, le=40, multiple_of=7)  # outlines' own engine ignores these three.


@pytest.fixture(scope="module")
def backend():
    tokenizer = load_tokenizer(SMOLLM2, load_tokenizer(SMOLLM2).chat_template)  # A copy, as outlines changes it.
    return OutlinesBackend(outlines.from_transformers(load_weights(SMOLLM2), tokenizer))


def test_a_generator_is_reused_alone_and_in_batches(backend):
    generator = backend.generator(Pet)
    assert isinstance(generator, outlines.generator.SteerableGenerator)
    first = generator("My cat is 3. Describe it.", max_new_tokens=60)
    batch = generator.batch(["My cat is 3. Describe it.", "A dog, please."], max_new_tokens=60)
    assert batch[0] == first
    assert {Pet.model_validate_json(text).age for text in batch} <= {21, 28, 35}


def test_a_literal_comes_bare_as_outlines_gives_it(backend):
    assert backend.generator(Literal["Rome", "Paris"])("What is the capital of France?", max_new_tokens=9) == "Paris"


CAT = json.dumps({"kind": "cat", "age": 21})
AB = dsl.String("ab")


@pytest.mark.parametrize(
    ("output_type", "good", "bad"),
    [
        (Pet, [CAT], [CAT.replace("21", "22"), '{"age": 21, "kind": "cat"}', CAT[:-1] + ', "more": 1}']),
        (list[Pet], [f"[{CAT}]", f"[{CAT}, {CAT}]"], [CAT, f"[{CAT.replace('21', '22')}]"]),
        (bool, ["True", "False"], ["true"]),
        (int | None, ["-12", "None"], ["1.5", "null"]),
        (dict[str, float], ["{}", '{"a":1.5, "b":2}'], ['{"a":"b"}']),
        (JsonSchema({"type": "array"}, whitespace_pattern=""), ["[1,2]"], ["[1, 2]"]),
        (dsl.Choice(["yes", "no"]), ["yes", "no"], ["maybe", ""]),
        (AB.one_or_more(), ["ab", "ababab"], [""]),
        (AB.exactly(2), ["abab"], ["ab", "ababab"]),
        (AB.at_least(2), ["abab", "ababab"], ["ab"]),
        (AB.at_most(1), ["", "ab"], ["abab"]),
        (AB.between(1, 2), ["ab", "abab"], ["", "ababab"]),
    ],
)
def test_each_kind_of_term_keeps_its_meaning(backend, output_type, good, bad):
    def accepts(text):
        matcher = backend.grammar(output_type).matcher()
        return all(map(matcher.advance, load_tokenizer(SMOLLM2).encode(text))) and matcher.is_complete()

    assert list(filter(accepts, good + bad)) == good


@pytest.mark.parametrize(
    ("output_type", "kind", "message"),
    [
        (Regex("a+"), TypeError, "Regex"),
        (CFG('start: "a"'), TypeError, "CFG"),
        (JsonSchema({}, whitespace_pattern=" ?"), TypeError, "whitespace_pattern"),
        (JsonSchema({"$ref": "#/$defs/absent"}), SchemaError, "ref"),
    ],
)
def test_what_is_not_enforced_is_refused_by_name(backend, output_type, kind, message):
    with pytest.raises(kind, match=message):
        backend.generator(output_type)


def test_a_model_from_elsewhere_is_refused():
    with pytest.raises(TypeError, match="from_transformers"):
        OutlinesBackend(load_weights(SMOLLM2))
