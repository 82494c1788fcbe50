"""The matcher's interface, and descriptions other than one schema."""

import pickle
import random

import numpy as np
import pytest
from matching import MARKER, STOP, accepts, after, allowed, small_compiler, small_vocabulary, spelled, walk

from strictcall.grammars import (
    Capture,
    Choice,
    Closed,
    FreeText,
    Opened,
    Repeat,
    Schema,
    Sequence,
    Text,
    Token,
    Written,
)
from strictcall.grammars.twin import Twin

CALL = Capture("call", Sequence((Choice((Text("<x>"), Token(MARKER))), Schema.of({"type": ["object", "number"]}))))
TURN = Sequence((Capture("text", FreeText(("<x>",))), Repeat(Sequence((CALL, Text("!"))), at_most=2)))


def test_a_refused_token_changes_nothing():
    matcher = after(small_compiler().json_schema({"type": "array"}), "[1")
    before = allowed(matcher)
    assert not any(map(matcher.advance, [ord("}"), STOP, MARKER, -1, 10**6, np.int64(ord("x"))]))
    assert allowed(matcher) == before


def test_the_stop_token_is_allowed_exactly_when_complete():
    matcher = small_compiler().json_schema({"type": "number"}).matcher()
    for byte, is_whole in zip(b"-1.5", [False, True, False, True], strict=True):
        assert matcher.advance(byte)
        assert matcher.is_complete() == (STOP in allowed(matcher)) == is_whole
    assert matcher.advance(STOP)
    assert matcher.is_complete()
    assert allowed(matcher) == [STOP]


def test_rollback_restores_each_mask():
    grammar = small_compiler().json_schema({"type": "array", "uniqueItems": True, "minItems": 5})
    matcher = grammar.matcher()
    masks = [mask for mask, _ in walk(matcher, random.Random(1), steps=30)]
    with pytest.raises(ValueError, match="cannot roll back"):
        matcher.rollback(len(masks) + 1)
    matcher.rollback(0)
    for mask in reversed(masks):
        matcher.rollback(1)
        assert allowed(matcher) == mask


def test_rollback_reaches_far_into_a_long_value():
    grammar, text = small_compiler().json_schema({"maxLength": 1000}), '"' + "a" * 1000
    matcher = after(grammar, text)
    for count, length in ((1, 1000), (100, 900), (600, 300)):
        matcher.rollback(count)
        assert all(map(matcher.advance, text[length:].encode()))
        assert not matcher.advance(ord("a"))
        matcher.rollback(len(text) - length)


def test_digits_may_follow_a_number():
    grammar = small_compiler().compile(Sequence((Schema.of({"type": "integer"}), Text("0!"))))
    assert accepts(grammar, "00!")
    assert set(allowed(grammar.matcher())) == Twin(grammar).allowed()


def test_a_row_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="int32 words"):
        small_compiler().json_schema({}).matcher().fill_mask(np.zeros(3, np.int32))


def test_free_text_cannot_hold_its_marker():
    grammar = small_compiler().compile(TURN)
    assert accepts(grammar, "a <x é<x>{}!<x>1!")
    assert not any(accepts(grammar, text) for text in ("a<x>b", "<x>1!a", "<x>1!<x>1!<x>1!"))


def test_a_description_is_plain_data():
    assert small_compiler().compile(pickle.loads(pickle.dumps(TURN))) is small_compiler().compile(TURN)


@pytest.mark.parametrize(
    "description", [Choice(()), Repeat(FreeText()), Repeat(Text("a"), 2, 1), FreeText(("",)), Token(10**6)], ids=repr
)
def test_a_senseless_description_is_refused(description):
    with pytest.raises(ValueError, match=r"must|needs"):
        small_compiler().compile(description)


def test_free_text_can_be_kept_from_beginning_like_a_call():
    grammar = small_compiler().compile(FreeText(("<x>",), forbidden=r"^\s*\[\w+\("))
    assert all(accepts(grammar, text) for text in ("", "[1] (", "so [f(", "[f"))
    assert not any(accepts(grammar, text) for text in ("[f(", " [f(a)]", "<x>"))


def _read(grammar, tokens):
    """The pieces, with neighbouring texts joined."""
    reader, pieces = grammar.reader(), []
    for piece in (piece for token in tokens for piece in reader.feed(token)):
        if isinstance(piece, Written) and pieces and isinstance(pieces[-1], Written):
            piece = Written(pieces.pop().text + piece.text)
        pieces.append(piece)
    return pieces


def test_captures_come_from_the_structure():
    pieces = _read(small_compiler().compile(TURN), [*'é<<x>{"<x>": "!"}!'.encode(), STOP])
    text, call = (
        [Opened("text"), Written("é<"), Closed("text")],
        [Opened("call"), Written('<x>{"<x>": "!"}'), Closed("call")],
    )
    assert pieces == [*text, *call, Written("!")]


def test_turns_match_the_twin_and_read_alike_however_split():
    grammar, calls = small_compiler().compile(TURN), 0
    for seed in range(60):
        rng, tokens = random.Random(seed), [*b"a<x>"] * (seed % 2)
        twin = Twin(grammar)
        assert all(map(twin.advance, tokens))
        for mask, token in walk(after(grammar, bytes(tokens).decode()), rng, steps=60):
            assert set(mask) == twin.allowed()
            tokens.append(token)
            twin.advance(token)
        if tokens[-1] == STOP:
            singly = [each for token in tokens for each in spelled([token]) or [token]]
            assert _read(grammar, tokens) == _read(grammar, singly)
            calls += Closed("call") in _read(grammar, tokens)
    assert calls > 5


def test_a_reader_refuses_what_the_grammar_does():
    with pytest.raises(ValueError, match="does not allow"):
        small_compiler().json_schema({"type": "null"}).reader().feed(small_vocabulary().tokens.index(b"true"))
