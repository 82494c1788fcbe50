"""Grammar engines behind one interface, each called in the fastest way that it offers to Python."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from strictcall.grammars import Compiler, SchemaError, Vocabulary

# `fill` writes the mask into the engine's row, `advance` takes a token if it may, and the last says if that is all.
Matcher = tuple[Callable[[], object], Callable[[int], object], Callable[[], object]]


class Engine(Protocol):
    def compile(self, schema: Any) -> Any: ...

    def start(self, grammar: Any) -> Matcher: ...


class Strictcall:
    def __init__(self, tokenizer: Any, row: np.ndarray) -> None:
        self.row = row
        self.compile = Compiler(Vocabulary.from_tokenizer(tokenizer)).json_schema

    def start(self, grammar: Any) -> Matcher:
        matcher = grammar.matcher()
        return partial(matcher.fill_mask, self.row), matcher.advance, matcher.is_complete


class Llguidance:
    def __init__(self, tokenizer: Any, row: np.ndarray) -> None:
        from llguidance import LLMatcher, hf

        self.new_matcher = partial(LLMatcher, hf.from_tokenizer(tokenizer), log_level=0)
        self.place = row.ctypes.data, row.nbytes

    def compile(self, schema: Any) -> Any:
        original = self.new_matcher(json.dumps({"grammars": [{"json_schema": schema}]}))
        if original.is_error():
            raise ValueError(original.get_error())
        return original

    def start(self, grammar: Any) -> Matcher:
        matcher = grammar.deep_copy()
        return partial(matcher.unsafe_compute_mask_ptr, *self.place), matcher.consume_token, matcher.is_accepting


class Xgrammar:
    def __init__(self, tokenizer: Any, row: np.ndarray, **options: Any) -> None:
        import torch
        import xgrammar

        info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=len(tokenizer))
        self.compiler = xgrammar.GrammarCompiler(info, max_threads=1, cache_limit_bytes=1 << 30, **options)
        self.new_matcher, self.rows = xgrammar.GrammarMatcher, torch.from_numpy(row[None])

    def compile(self, schema: Any) -> Any:
        return self.compiler.compile_json_schema(json.dumps(schema), strict_mode=False)  # Strict closes every object.

    def start(self, grammar: Any) -> Matcher:
        matcher = self.new_matcher(grammar)
        return partial(matcher.fill_next_token_bitmask, self.rows), matcher.accept_token, matcher.is_completed


class Glrmask:
    def __init__(self, tokenizer: Any, row: np.ndarray, strategy: str) -> None:
        import glrmask

        self.row, self.read = row, glrmask.Grammar.from_json_schema
        self.vocabulary = glrmask.Vocab.from_id_to_bytes(spellings(tokenizer))
        self.strategy = getattr(glrmask.MaskStrategy, strategy)
        self.compile({"type": "string"})  # Its work on the vocabulary waits for the first grammar.

    def compile(self, schema: Any) -> Any:
        return self.read(json.dumps(schema)).compile(self.vocabulary, mask_strategy=self.strategy)

    def start(self, grammar: Any) -> Matcher:
        state = grammar.start()
        return partial(state.fill_mask, self.row), state.commit_token, state.is_accepting


class Outlines:
    def __init__(self, tokenizer: Any, row: np.ndarray) -> None:
        import outlines_core  # type: ignore[import-untyped]

        tokens: dict[bytes, list[int]] = {}
        for token, spelling in spellings(tokenizer).items():
            tokens.setdefault(spelling, []).append(token)
        self.core, self.vocabulary = outlines_core, outlines_core.Vocabulary(tokenizer.eos_token_id, tokens)
        self.place = row.ctypes.data, row.size, row.itemsize

    def compile(self, schema: Any) -> Any:
        return self.core.Index(self.core.json_schema.build_regex_from_schema(json.dumps(schema)), self.vocabulary)

    def start(self, grammar: Any) -> Matcher:
        guide = self.core.Guide(grammar)

        def advance(token: int) -> bool:
            try:
                return guide.advance(token, False) is None
            except ValueError:
                return False

        return partial(guide.write_mask_into, *self.place), advance, guide.is_finished


def spellings(tokenizer: Any) -> dict[int, bytes]:
    return {token: text for token, text in enumerate(Vocabulary.from_tokenizer(tokenizer).tokens) if text}


def empty_row(tokenizer: Any) -> np.ndarray:
    return np.zeros(-(-len(tokenizer) // 32), np.int32)


class Entry(NamedTuple):
    package: str
    make: Callable[[Any, np.ndarray], Any]
    refusals: tuple[type[Exception], ...] = (ValueError, RuntimeError, TypeError)  # Any other error is a crash.


ENGINES = {
    "strictcall": Entry("strictcall", Strictcall, (SchemaError,)),
    "llguidance": Entry("llguidance", Llguidance),
    "xgrammar": Entry("xgrammar", Xgrammar),
    "xgrammar-lazy": Entry("xgrammar", partial(Xgrammar, enable_dynamic_compilation=True)),
    "glrmask-lazy": Entry("glrmask", partial(Glrmask, strategy="FAST_COMPILE")),
    "glrmask-static": Entry("glrmask", partial(Glrmask, strategy="FAST_MASKS")),
    "outlines": Entry("outlines_core", Outlines),
}
