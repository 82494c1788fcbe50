"""Strings under a Lark grammar, in every encoding."""

import random
import re
from itertools import islice

import pytest
from encoded import ENCODINGS, call, compiler, read, value_of, with_member
from matching import STOP, accepts, after, allowed, small_compiler, walk

from strictcall.grammars import Schema, SchemaError, check, write_object
from strictcall.grammars.twin import Twin
from strictcall.grammars.validation import validator_for

NESTED = r"""
start: item ("\n" item)? "é"?
item: "[" item "]" | "\"" /[ab]{1,3}/ "'" | "\\" | "\u0001"
"""
SCHEMA = with_member({"type": "string", "x-lark": NESTED}) | {"type": "object", "additionalProperties": False}
every_encoding = pytest.mark.parametrize("encoding", [None, *ENCODINGS.values()], ids=["json", *ENCODINGS])


def is_nested(text):
    items = [re.fullmatch(r"""(\[*)("[ab]{1,3}'|\\|\x01)(\]*)""", item) for item in text.removesuffix("é").split("\n")]
    return len(items) <= 2 and all(item and len(item[1]) == len(item[3]) for item in items)


@every_encoding
@pytest.mark.parametrize("text", ["[[\"ab']]\n\\é", "\x01", "[[\\]", "", "\\\n", "a"])
def test_the_grammar_holds_for_the_string_and_not_for_its_spelling(encoding, text):
    assert read(SCHEMA, encoding, write_object({"a": text}, encoding)) == ({"a": text} if is_nested(text) else None)
    assert validator_for(SCHEMA).is_valid({"a": text}) == is_nested(text)


@every_encoding
def test_masks_steer_to_the_end(encoding):
    grammar, rng = compiler().compile(call(SCHEMA, encoding)), random.Random(0)
    for _ in range(20):
        tokens = [token for _, token in walk(grammar.matcher(), rng, compiler().vocabulary)]
        assert tokens[-1] == STOP
        assert is_nested(value_of(grammar, tokens)["a"])


@every_encoding
@pytest.mark.parametrize("lark", [NESTED, r'start: "a" /.*/ "\n" /b*/', 'start: "abc"?'])
def test_masks_equal_the_twins(encoding, lark):
    grammar, rng = compiler().compile(call(with_member({"type": "string", "x-lark": lark}), encoding)), random.Random(0)
    for _ in range(2):
        twin = Twin(grammar)
        for mask, token in islice(walk(grammar.matcher(), rng, compiler().vocabulary), 25):
            assert set(mask) == twin.allowed()
            assert twin.advance(token)


def test_rollback_returns_to_the_same_masks():
    grammar = small_compiler().json_schema({"x-lark": 'start: "ab" ("c" | "dd")'})
    matcher = after(grammar, '"abdd"')
    matcher.rollback(3)
    assert allowed(matcher) == allowed(after(grammar, '"ab'))
    assert matcher.advance(ord("c"))


def test_a_grammar_is_taken_as_editors_save_it():
    lark = '\ufeff// stop=\r\nstart: "<[" /stop=\\/?/ # max_tokens=\r\n  | "b"\r\n'
    assert accepts(small_compiler().json_schema({"x-lark": lark}), '"<[stop="')


@pytest.mark.parametrize(("name", "brackets", "count"), [("a", 0, 8000), ("A", 0, 8000), ("a", 25, 1500)])
def test_a_long_chain_of_rules_does_not_overflow_the_stack(name, brackets, count):
    rules = "".join(f"{name}{n}:{'(' * brackets}{name}{n + 1}{')' * brackets}\n" for n in range(count))
    assert accepts(small_compiler().json_schema({"x-lark": f'start: {name}0\n{rules}{name}{count}: "a"'}), '"a"')


def test_it_combines_with_other_keywords():
    digits = {"x-lark": "start: /[0-9]+/"}
    grammar = small_compiler().json_schema(digits | {"maxLength": 3, "not": {"x-lark": 'start: "1"+'}})
    assert [accepts(grammar, text) for text in ('"12"', '"11"', '"1234"', '"a"')] == [True, False, False, False]
    assert accepts(small_compiler().json_schema(digits), "null")
    assert check(Schema.of(digits)) == [("x-lark", "/x-lark")]


@pytest.mark.parametrize(
    ("lark", "reason"),
    [
        ("start: missing", "missing"),
        ("start: /(/", "regex"),
        (7, "string"),
        pytest.param("a" * 100_001, "longer", id="length"),
        pytest.param(f"start: /{'a?' * 40_000}/", "more than 5,000", id="optional"),
        ("start: start", "no text fits"),
        pytest.param('start: "\ud800"', "surrogate", id="surrogate"),
        ('start: "a" <[*]>', "tokens"),
        ("start: text\ntext[max_tokens=2]: /a*/", "max_tokens"),
        ('start: text\ntext[stop="!"]: /a*/', "stop"),
    ],
)
def test_a_bad_grammar_is_refused_by_name(lark, reason):
    with pytest.raises(SchemaError, match=reason) as refusal:
        small_compiler().json_schema(with_member({"x-lark": lark}))
    assert refusal.value.pointer == "/properties/a/x-lark"
