"""Tagged pairs and literals: the same schemas as JSON, read back as JSON."""

import json
import random
from itertools import islice

import jsonschema_rs
import pytest
import schema_samples
from encoded import (
    ENCODINGS,
    MARKED,
    PYTHON,
    SPECIAL,
    TAGS,
    TYPED,
    call,
    compiler,
    pieces_of,
    read,
    tokens_of,
    value_of,
    with_member,
)
from matching import STOP, walk

from strictcall.grammars import (
    BareLiterals,
    SchemaError,
    Written,
    check,
    write_object,
)
from strictcall.grammars.masks.readings import Readings
from strictcall.grammars.twin import Twin

every_encoding = pytest.mark.parametrize("encoding", ENCODINGS.values(), ids=ENCODINGS)


def same(first, second):
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


@every_encoding
def test_a_written_object_is_read_back(encoding):
    types = {"text": "string", "digits": "string", "none": "null", "flag": "boolean", "x-depth": "number"}
    schema = {"properties": {name: {"type": kind} for name, kind in types.items()}}
    value = {
        "text": "\n é \"a\" 'b' \\ <\x01\x7f\xa0😀\n",
        "digits": "42",
        "none": None,
        "flag": False,
        "x-depth": -1.25,
    }
    value |= {"boat": {"crew": [3, True, None, "", "it's", {}, []], "first name": "Måke"}}
    for members in (value, {}, {"text": ""}):
        assert same(read(schema, encoding, write_object(members, encoding)), members)


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "42", "42"),
        ({"type": "integer"}, "42", 42),
        ({"type": ["string", "integer"]}, "42", 42),
        ({"type": ["string", "integer"]}, "42 m", "42 m"),
        ({"type": ["string", "integer"], "maximum": 9}, "42", "42"),
        ({"type": ["string", "number"], "multipleOf": 0.0000001234567}, "42", "42"),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "null", None),
        ({"enum": ["true", True]}, "true", True),
        ({"anyOf": [{"enum": ["None", "Low"]}, {"type": "null"}]}, "None", "None"),
        ({"anyOf": [{"enum": ["None", "Low"]}, {"type": "null"}]}, "null", None),
        ({"enum": ["1.0", 1]}, "1.0", "1.0"),
        ({"type": "string"}, "<p>a</p>\n  </p>", "<p>a</p>\n  </p>"),
        ({"anyOf": [{"type": "integer"}, {"const": "7"}]}, "7", "7"),
        ({}, '{"b": [1]}', {"b": [1]}),
        ({}, '{"b": [1]', '{"b": [1]'),
    ],
)
def test_the_schema_types_a_pair(schema, text, value):
    assert same(read(with_member(schema), TAGS, f"<p=a>\n{text}\n</p>\n"), {"a": value})


def test_a_later_member_can_decide_a_type():
    branches = [{"properties": {"a": {"type": kind}, "b": {"const": kind}}} for kind in ("integer", "string")]
    for kind, value in (("integer", 1), ("string", "1")):
        assert same(read({"anyOf": branches}, TAGS, f"<p=a>\n1\n</p>\n<p=b>\n{kind}\n</p>\n"), {"a": value, "b": kind})


def test_a_marker_can_tell_the_type():
    assert same(read({}, TYPED, '<§p="a" s>1</§p>\n<§p="b" j>1</§p>\n'), {"a": "1", "b": 1})


@pytest.mark.parametrize(("encoding", "closer"), [(TAGS, "\n</p>\n"), (MARKED, "<q>")])
def test_only_a_constant_holds_the_closing_marker(encoding, closer):
    value = {"a": f"x{closer}y"}
    text = write_object(value, encoding)
    assert read(with_member({"enum": ["x", value["a"]]}), encoding, text) == value
    assert read(with_member({"type": "string"}), encoding, text) is None


def test_text_is_not_taken_for_a_special_token():
    assert read({}, SPECIAL, "{a:§x¶y§}") == {"a": "x§y"}
    assert read({}, SPECIAL, "{a:¶x¶}") is None
    assert read({}, SPECIAL, "{a:§x§y§}") is None


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"""(a="it's", b={"c": '\'"'})""", {"a": "it's", "b": {"c": "'\""}}),
        (r"(a='\x00\xe9\u8a9e\U0001F600\U0010ffff\a\t\\')", {"a": "\x00é語😀\U0010ffff\a\t\\"}),
        *((text, None) for text in (r"(a='\/')", r"(a='\ud83d')", r"(a='\U00110000')", "(a=true)", "(a=f(b=1))")),
        *((text, None) for text in ("(a=1, a=2)", "(a={'b': 1, \"b\": 2})", "(1)", "(a='\n')")),
    ],
)
def test_python_literals(text, value):
    assert same(read({}, PYTHON, text), value)


@pytest.mark.parametrize("items", [{"type": "string"}, {"enum": ["x", "y"]}, {"pattern": "^[xy]$"}])
def test_items_differ_whatever_their_quotes(items):
    schema = with_member({"items": items, "uniqueItems": True})
    assert (
        read(schema, PYTHON, """(a=['x', "y"])""") == read(schema, MARKED, "{a:[<q>x<q>,<q>y<q>]}") == {"a": ["x", "y"]}
    )
    assert read(schema, PYTHON, """(a=['x', "x"])""") is read(schema, MARKED, "{a:[<q>x<q>,<q>x<q>]}") is None


@pytest.mark.parametrize(
    ("encoding", "schema", "keyword", "pointer"),
    [
        (TAGS, with_member({"pattern": "\n</p>"}), "pattern", "/properties/a/pattern"),
        (TAGS, with_member({"pattern": "^(x|\n</p>)$"}), "pattern", "/properties/a/pattern"),
        (TAGS, with_member({"const": "\ud800"}), "const", "/properties/a/const"),
        (TAGS, {"properties": {"a>\nb": {}}}, "properties", "/properties"),
        (PYTHON, {"properties": {"a=1, b": {}}}, "properties", "/properties"),
        (PYTHON, {"type": "object", "propertyNames": {"pattern": "="}}, "propertyNames", "/propertyNames"),
        (MARKED, with_member({"properties": {"": {}}}), "properties", "/properties/a/properties"),
        (
            MARKED,
            {"patternProperties": {":": {}}, "additionalProperties": False},
            "patternProperties",
            "/patternProperties",
        ),
    ],
)
def test_what_cannot_be_spelled_is_refused_by_name(encoding, schema, keyword, pointer):
    with pytest.raises(SchemaError, match="cannot spell") as refusal:
        check(call(schema, encoding))
    assert (refusal.value.keyword, refusal.value.pointer) == (keyword, pointer)


@every_encoding
@pytest.mark.parametrize("pattern", ["^(.*)$", r"^\S+$", '^[^:>"]+$'])
@pytest.mark.parametrize("values", [{"type": "integer"}, {}])
def test_names_that_a_pattern_leaves_over_need_no_spelling(encoding, pattern, values):
    assert read({"patternProperties": {pattern: values}}, encoding, write_object({"a": 1}, encoding)) == {"a": 1}


@pytest.mark.parametrize("ending", ["", " and more"])
def test_a_long_text_is_read_in_two_ways_until_it_ends(ending):
    items = [f"é{number}" for number in range(200)]
    text = json.dumps(items, ensure_ascii=False) + ending
    assert read({}, TAGS, f"<p=a>\n{text}\n</p>\n<p=b>\n1\n</p>\n") == {"a": text if ending else items, "b": 1}


@every_encoding
def test_a_guard_reads_a_long_value_about_once(encoding, monkeypatch):
    sizes, feed = [], Readings.feed
    monkeypatch.setattr(Readings, "feed", lambda self, data, *rest: sizes.append(len(data)) or feed(self, data, *rest))
    schema = {"not": {"additionalProperties": {"type": "string"}}}
    for value in ({"b": 1, "c": "é<" * 200}, {"b": 2, "c": "é<" * 200}, {"b": "x", "c": "é<" * 200}):
        sizes.clear()
        assert read(schema, encoding, write_object(value, encoding)) == (None if value["b"] == "x" else value)
        assert sum(sizes) < 60 * 600


@every_encoding
def test_a_string_is_reported_as_it_is_written(encoding):
    text = write_object({"a": "first second"}, encoding)
    grammar = compiler().compile(call(with_member({"type": ["string", "null"]}), encoding))
    pieces = pieces_of(grammar, tokens_of(text.partition("second")[0]))
    assert "".join(piece.text for piece in pieces if isinstance(piece, Written)) == '{"a": "first '


def _samples(encoding, count):
    for seed in range(count):
        rng = random.Random(f"{encoding}{seed}")
        schema = schema_samples.schema(rng)
        if seed % 2 and isinstance(schema, dict):
            schema = with_member(schema) | {"$defs": schema["$defs"]}
        flags = {name: rng.random() < 0.5 for name in ("declared_keys_only", "plain_integers", "plain_escapes")}
        description = call(schema, encoding, **flags)
        try:
            yield (
                description,
                compiler().compile(description),
                jsonschema_rs.Draft202012Validator(schema, validate_formats=True),
                rng,
            )
        except SchemaError:
            continue


@every_encoding
def test_random_walks_are_read_as_valid_objects(encoding):
    finished = 0
    for description, grammar, validator, rng in _samples(encoding, 250):
        for _ in range(3):
            tokens = [token for _, token in walk(grammar.matcher(), rng, compiler().vocabulary, steps=150)]
            if tokens[-1] is None:
                assert check(description), ("a dead end without a guard", description, tokens)
            elif tokens[-1] == STOP:
                assert validator.is_valid(value_of(grammar, tokens)), (description, tokens)
                finished += 1
    assert finished > 100


@pytest.mark.parametrize("encoding", [TYPED, PYTHON, MARKED, SPECIAL])
def test_valid_objects_are_read_back_and_others_refused(encoding):
    verdicts = []
    for seed in range(250):
        rng = random.Random(seed)
        inner = schema_samples.schema(rng)
        schema = with_member(inner) | {"$defs": inner["$defs"]} if isinstance(inner, dict) else inner
        validator = jsonschema_rs.Draft202012Validator(schema, validate_formats=True)
        for value in ({"a": schema_samples.value(rng)} for _ in range(10)):
            if isinstance(encoding, BareLiterals) and '"":' in json.dumps(value):
                continue
            try:
                found = read(schema, encoding, write_object(value, encoding))
            except SchemaError:
                break
            verdicts.append(validator.is_valid(value))
            assert found == (value if verdicts[-1] else None), (schema, value)
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.9


@every_encoding
def test_masks_equal_the_twins(encoding):
    for description, grammar, _, rng in _samples(encoding, 50):
        twin = Twin(grammar)
        for mask, token in islice(walk(grammar.matcher(), rng, compiler().vocabulary), 30):
            assert set(mask) == twin.allowed(), description
            assert token is None or twin.advance(token)


@pytest.mark.parametrize("encoding", [None, *ENCODINGS.values()])
def test_what_readers_share_changes_no_reading(encoding, monkeypatch):
    properties = {"a": {"enum": ["a", "ab", 1, None]}, "ab": {"type": ["string", "integer"]}, "c": {"$ref": "#"}}
    grammar, rng = compiler().compile(call({"properties": properties}, encoding)), random.Random(0)
    walks = [[token for _, token in walk(grammar.matcher(), rng, grammar.vocabulary, 40)] for _ in range(30)]

    def readings():
        grammar.forget()
        return [list(map(grammar.reader().feed, tokens)) for tokens in walks * 2]

    shared = readings()
    monkeypatch.setattr("strictcall.grammars.reader._MOST_KNOWN", 0)
    assert readings() == shared
