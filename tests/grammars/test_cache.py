"""The compiler's cache: what it tells apart, its cap on memory, and its use from several threads."""

import gc
import json
import random
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import schema_samples
from matching import accepts, after, allowed, small_compiler, small_vocabulary, walk

from strictcall.grammars import Compiler, SchemaError, SchemaOptions


def _distinct(index):
    properties = {f"name{index}": {"type": "string", "pattern": f"^{index}"}, "kind": {"enum": ["a", index]}}
    return {"properties": properties}, json.dumps({f"name{index}": str(index), "kind": index, "more": [{}]})


def test_the_key_is_the_schema_as_written():
    compile_ = small_compiler().json_schema
    assert compile_({"const": 1}) is compile_({"const": 1})
    assert not accepts(compile_({"const": True}), "1")
    ordered = SchemaOptions(ordered_keys=True)
    for names in ("ab", "ba"):
        schema = {"properties": dict.fromkeys(names, True), "required": ["a", "b"]}
        assert accepts(compile_(schema, ordered), json.dumps(dict.fromkeys(names, 1)))


def test_changing_a_schema_afterwards_changes_no_grammar():
    schema = {"properties": {"a": {"enum": ["x"]}}}
    grammar = small_compiler().json_schema(schema)
    schema["properties"]["a"]["enum"].append("y")
    assert not accepts(grammar, '{"a": "y"}')
    assert accepts(small_compiler().json_schema(schema), '{"a": "y"}')


def test_memory_stays_under_the_cap():
    cap = 2 << 20
    compiler = Compiler(small_vocabulary(), cap)
    tracemalloc.start()
    try:
        for index in range(600):
            schema = {"properties": {f"name{index}": {"enum": ["a", index]}}}
            assert accepts(compiler.json_schema(schema), json.dumps({f"name{index}": index, "more": [{}]}))
            assert compiler.used_bytes <= cap
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < cap


def test_one_grammar_cannot_outgrow_the_cap():
    compiler = Compiler(small_vocabulary(), 1 << 20)
    grammar = compiler.json_schema({"type": "object"})
    for index in range(500):
        assert accepts(grammar, json.dumps({f"{index * 7919}": [index]}))
        assert compiler.used_bytes <= compiler.cache_bytes


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"items": {"type": "string"}, "uniqueItems": True}, lambda size: [f"t{n}" for n in range(size)]),
        ({"type": "object"}, lambda size: {f"k{n}": 1 for n in range(size)}),
        ({"type": "object"}, lambda size: {"k" * 10 * size: 1}),
    ],
    ids=["unique items", "keys", "one key"],
)
def test_a_long_value_takes_room_in_proportion(schema, value):
    def peak(size):
        grammar, text = Compiler(small_vocabulary()).json_schema(schema), json.dumps(value(size))
        tracemalloc.start()
        try:
            assert after(grammar, text).is_complete()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1500) < 15 * peak(150)


def test_eviction_does_not_disturb_a_live_matcher():
    compiler = Compiler(small_vocabulary(), 200_000)
    schema, text = _distinct(0)
    grammar = compiler.json_schema(schema)
    matcher = grammar.matcher()
    for at, byte in enumerate(text.encode()):
        other, other_text = _distinct(at + 1)
        assert accepts(compiler.json_schema(other), other_text)
        assert allowed(matcher) == allowed(after(small_compiler().json_schema(schema), text[:at]))
        assert matcher.advance(byte)
    assert matcher.is_complete()
    assert compiler.json_schema(schema) is grammar  # not compiled again while it is in use
    evicted = weakref.ref(grammar)
    for index in range(100, 200):
        compiler.json_schema(_distinct(index)[0])
    del grammar, matcher
    gc.collect()
    assert evicted() is None


def test_threads_get_the_masks_that_one_thread_gets():
    def masks(compiler, seed):
        try:
            grammar = compiler.json_schema(schema_samples.schema(random.Random(seed // 4)))
        except SchemaError:
            return None
        return list(walk(grammar.matcher(), random.Random(seed), steps=30))

    alone = [masks(small_compiler(), seed) for seed in range(400)]
    shared, interval = Compiler(small_vocabulary(), 1 << 20), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(masks, [shared] * 400, range(400))) == alone
    finally:
        sys.setswitchinterval(interval)
