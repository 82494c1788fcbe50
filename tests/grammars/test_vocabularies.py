"""Real vocabularies, byte-level and SentencePiece: spellings, masks, forced tokens, and the cache on disk."""

import json
import random
from itertools import islice

import jsonschema_rs
import pytest
from matching import allowed, dumps, spelled, walk
from tokenizing import SMOLLM2, load_tokenizer
from transformers import LlamaTokenizer
from wheels import open_wheel

from strictcall.grammars import (
    BareLiterals,
    Compiler,
    Pairs,
    Schema,
    SchemaOptions,
    Sequence,
    Text,
    Token,
    Vocabulary,
    write_object,
)
from strictcall.grammars.twin import Twin

SCHEMA = {
    "type": "object",
    "properties": {
        "description": {"type": "string", "minLength": 2, "maxLength": 12},
        "größe": {"enum": ["klein", "sehr groß", "大きい"]},
        "slug": {"type": "string", "pattern": "^[a-z]+(-[a-z]+){1,2}$", "maxLength": 9},
        "count": {"type": "integer", "minimum": 3, "maximum": 1200},
    },
    "required": ["description", "größe", "slug", "count"],
    "additionalProperties": False,
}
VALUE = {"description": '🦩 "é"\n語', "größe": "大きい", "slug": "ab-cd", "count": 1024}


@pytest.fixture(scope="module", params=["byte-level", "sentencepiece"])
def tokenizer(request, pytestconfig, tmp_path_factory):
    if request.param == "byte-level":
        return load_tokenizer(SMOLLM2)
    folder = tmp_path_factory.mktemp("mistral")
    with open_wheel(pytestconfig, "mistral-common==1.13.1") as wheel:
        model = wheel.read("mistral_common/data/mistral_instruct_tokenizer_240323.model.v3")
    (folder / "tokenizer.model").write_bytes(model)
    return LlamaTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def compiler(tokenizer):
    return Compiler(Vocabulary.from_tokenizer(tokenizer, width=len(tokenizer) + 50))


def test_tokens_spell_their_text(tokenizer, compiler):
    text = "naïve  🦩\t語 </s> <|im_end|>\x00"
    tokens = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
    assert spelled(tokens, compiler.vocabulary).decode().lstrip() == text
    assert spelled(tokenizer.all_special_ids, compiler.vocabulary) == b""


def test_masks_along_a_value_equal_the_twins(tokenizer, compiler):
    grammar = compiler.json_schema(SCHEMA)
    matcher, twin = grammar.matcher(), Twin(grammar)
    for token in [*tokenizer.encode(dumps(VALUE), add_special_tokens=False), tokenizer.eos_token_id]:
        assert set(allowed(matcher, compiler.vocabulary)) == twin.allowed()
        assert matcher.advance(token)
        assert twin.advance(token)


@pytest.mark.parametrize("pattern", ["ab$", "^.{3,20}$", r"^[\w ]{2,6}é", "^[^a]*$", r"^\S+$", "^[A-Z][a-z]{0,4}$"])
def test_slices_judge_words_as_the_twin_does(compiler, pattern):
    grammar = compiler.json_schema({"type": "string", "pattern": pattern, "minLength": 3, "maxLength": 25})
    matcher, twin = grammar.matcher(), Twin(grammar)
    quote = compiler.vocabulary.tokens.index(b'"')
    assert matcher.advance(quote)
    assert twin.advance(quote)
    for mask, token in islice(walk(matcher, random.Random(pattern), compiler.vocabulary), 4):
        assert set(mask) == twin.allowed()
        twin.advance(token)


def test_random_walks_end_in_valid_values(compiler):
    grammar = compiler.json_schema(SCHEMA)
    for seed in range(10):
        tokens = [token for _, token in walk(grammar.matcher(), random.Random(seed), compiler.vocabulary, 1000)]
        assert jsonschema_rs.is_valid(SCHEMA, json.loads(spelled(tokens, compiler.vocabulary)))


def test_forced_tokens_are_the_tokenizers_own(tokenizer, compiler):
    lead = "Call:\n"
    arguments = Schema.of(SCHEMA, SchemaOptions("spaced", ordered_keys=True, plain_integers=True))
    tokens = tokenizer.encode(lead + dumps(VALUE), add_special_tokens=False)
    lead = spelled(tokens, compiler.vocabulary).decode().partition("{")[0]  # SentencePiece adds a space
    matcher = compiler.compile(Sequence((Text(lead), arguments))).matcher()
    covered = set()
    for at, token in enumerate(tokens):
        forced = matcher.forced_tokens()
        assert forced == tokens[at : at + len(forced)]
        covered.update(range(at, at + len(forced)))
        assert matcher.advance(token)
    assert len(covered) > len(tokens) / 3
    assert matcher.forced_tokens() == []  # stopping is left to the model


@pytest.mark.parametrize("marker", ["special", "text"])
@pytest.mark.parametrize("kind", ["pairs", "literals"])
def test_other_encodings_have_exact_masks_and_force_the_tokenizers_own_split(tokenizer, compiler, kind, marker):
    mark = min(compiler.vocabulary.special)[0] if marker == "special" else "<mark>"
    encoding = Pairs(f"<{mark}key=", ">\n", f"\n</{mark}key>\n") if kind == "pairs" else BareLiterals(mark)
    schema = SCHEMA | {"properties": dict(sorted(SCHEMA["properties"].items()))}
    arguments = Schema.of(schema, SchemaOptions("spaced", ordered_keys=True, plain_integers=True, encoding=encoding))
    text = "Call:\n" + write_object(dict(sorted(VALUE.items())), encoding)
    tokens = tokenizer.encode(text, add_special_tokens=False)
    lead = spelled(tokens, compiler.vocabulary).decode().partition("\n")[0] + "\n"
    grammar = compiler.compile(Sequence((Text(lead), arguments)))
    matcher, twin, covered = grammar.matcher(), Twin(grammar), set()
    for at, token in enumerate(tokens):
        forced = matcher.forced_tokens()
        assert forced == tokens[at : at + len(forced)]
        covered.update(range(at, at + len(forced)))
        assert at % 5 or set(allowed(matcher, compiler.vocabulary)) == twin.allowed()
        assert matcher.advance(token)
        assert twin.advance(token)
    assert matcher.is_complete()
    assert len(covered) > len(tokens) / 3


def test_forced_tokens_hold_back_what_could_merge(tokenizer, compiler):
    marker = tokenizer.unk_token_id if tokenizer.unk_token_id != tokenizer.eos_token_id else tokenizer.bos_token_id
    description = Sequence((Token(marker), Text("\nname"), Token(marker), Schema.of({"enum": [["a"], [{}]]})))
    forced = compiler.compile(description).matcher().forced_tokens()
    assert (forced[0], spelled(forced, compiler.vocabulary), forced[-1]) == (marker, b"\nname", marker)
    open_ended = compiler.json_schema({"type": "object", "minProperties": 1}, SchemaOptions("spaced"))
    assert spelled(open_ended.matcher().forced_tokens(), compiler.vocabulary) in (b"", b'{"')


def test_a_damaged_cache_file_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("STRICTCALL_CACHE_DIR", str(tmp_path))
    tokens = Vocabulary.from_tokenizer(load_tokenizer(SMOLLM2)).tokens
    (path,) = tmp_path.iterdir()
    whole, written = path.read_bytes(), path.stat().st_mtime_ns
    assert Vocabulary.from_tokenizer(load_tokenizer(SMOLLM2)).tokens == tokens
    assert path.stat().st_mtime_ns == written
    for damaged in (whole[:1000], whole[:5000] + b"x" * 100 + whole[5100:]):
        path.write_bytes(damaged)
        assert Vocabulary.from_tokenizer(load_tokenizer(SMOLLM2)).tokens == tokens
        assert path.read_bytes() != damaged


def test_other_kinds_of_tokenizer_are_refused():
    with pytest.raises(ValueError, match="neither byte-level"):
        Vocabulary.from_tokenizer(load_tokenizer("distilbert/distilbert-base-uncased"))
