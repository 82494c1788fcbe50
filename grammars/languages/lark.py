"""A set of strings given by a Lark grammar. It need not be regular, so llguidance parses it."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from os.path import commonprefix
from threading import Lock, stack_size
from time import thread_time
from types import SimpleNamespace
from typing import TypeVar

from cachetools import LRUCache, cached
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from strictcall.grammars.errors import Unenforceable
from strictcall.grammars.pace import count_work

KEYWORD = "x-lark"
MAX_LENGTH = 100_000  # characters
MAX_OPTIONAL = 5_000  # parts; the time to compile a row of them grows with its square
END, FIRST_TOKEN = 256, 288  # in each tokenizer here, the single bytes come first, and the tokens start on a whole word

# Otherwise, where text is forced, a mask allows only the tokenizer's own split of it.
_OPTIONS = '\n%llguidance {"no_forcing": true}'
_STRINGS_AND_COMMENTS = re.compile(r'"(?:\\.|[^"\\\n])*"?|(?://|#).*|/(?:\\.|[^/\\])*/?')
_ABOUT_TOKENS = re.compile(r"<\[|\b(?:max_tokens|stop)\s*=")

# llguidance compiles by recursion, some 4 KB for each rule or bracket, and a stack that overflows ends the process.
_STACK_BYTES = 4096 * MAX_LENGTH
_STACK_SIZE_LOCK = Lock()

T = TypeVar("T")


class _Tokens(SimpleNamespace):
    def __call__(self, text: bytes) -> list[int]:
        return list(text)


def tokenizer_of(tokens: list[bytes]) -> LLTokenizer:
    singles = [bytes([byte]) for byte in range(END)] + [b"\xff<end>"] + [b""] * (FIRST_TOKEN - END - 1)
    return LLTokenizer(TokenizerWrapper(_Tokens(tokens=singles + tokens, eos_token_id=END, bos_token_id=None)))


_BYTES = tokenizer_of([])


class LarkGrammar:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise Unenforceable(f"the grammar is longer than {MAX_LENGTH:,} characters")
        if sum(map(text.count, "?*[{")) > MAX_OPTIONAL:
            raise Unenforceable(f"the grammar has more than {MAX_OPTIONAL:,} of the characters ? * [ and {{")
        if re.search("[\ud800-\udfff]", text):
            raise Unenforceable("the grammar holds a lone surrogate")
        if found := _ABOUT_TOKENS.search(_STRINGS_AND_COMMENTS.sub(" ", text)):
            raise Unenforceable(f"{found[0]!r} is about a model's tokens, but this grammar is for a string")
        self._definition = LLMatcher.grammar_from_lark(text.removeprefix("\ufeff") + _OPTIONS)
        self._starts: dict[LLTokenizer, LLMatcher] = {}
        self._lock = Lock()  # a matcher is for one thread at a time
        trial = self.matcher(_BYTES)
        trial.compute_bitmask()
        if trial.get_error().startswith("NoExtension"):
            raise Unenforceable("no text fits the grammar")
        if trial.is_error():
            raise Unenforceable(f"llguidance refuses the grammar: {trial.get_error().strip()[:500]}")

    def matcher(self, tokenizer: LLTokenizer) -> LLMatcher:
        with self._lock:
            if tokenizer not in self._starts:
                self._starts[tokenizer] = _compiled(self._definition, tokenizer)
            return self._starts[tokenizer].deep_copy()

    def matches(self, text: str) -> bool:
        return Parse(self).may_end(b"", text.encode(errors="surrogatepass"))


def _compiled(definition: str, tokenizer: LLTokenizer) -> LLMatcher:
    with ThreadPoolExecutor(1) as pool, _STACK_SIZE_LOCK:
        usual = stack_size(_STACK_BYTES)
        try:
            compiling = pool.submit(lambda: (LLMatcher(tokenizer, definition, log_level=0), thread_time()))
        finally:
            stack_size(usual)
    matcher, seconds = compiling.result()
    count_work(seconds)
    return matcher


@cached(LRUCache(64), lock=Lock())
def lark_grammar(text: str) -> LarkGrammar:
    return LarkGrammar(text)


class Parse:
    """Answers about the text so far and what may follow it. It is quick if each text is close to the one before."""

    def __init__(self, grammar: LarkGrammar) -> None:
        self._grammar = grammar
        self._matchers: dict[LLTokenizer, tuple[LLMatcher, bytes]] = {}

    def may_go_on(self, text: bytes, more: bytes) -> bool:
        return not more or self._after(text).validate_tokens(list(more)) == len(more)

    def may_end(self, text: bytes, more: bytes) -> bool:
        matcher = self._after(text)
        return matcher.validate_tokens([*more, END]) > len(more) if more else matcher.is_accepting()

    def ending(self, text: bytes, ways: list[tuple[list[int], T]]) -> list[T]:
        """The labels of the ways that end the text. Each is some bytes, then `END`."""
        matcher = self._after(text)
        validate = matcher.validate_tokens
        return [label for way, label in ways if (validate(way) == len(way) if len(way) > 1 else matcher.is_accepting())]

    def mask(self, text: bytes, tokenizer: LLTokenizer) -> bytes:
        return self._after(text, tokenizer).compute_bitmask()

    def _after(self, text: bytes, tokenizer: LLTokenizer = _BYTES) -> LLMatcher:
        matcher, taken = self._matchers.get(tokenizer) or (self._grammar.matcher(tokenizer), b"")
        if text is not taken:
            kept = len(taken if text.startswith(taken) else commonprefix([text, taken]))  # noqa: RUF071
            if kept < len(taken) and not matcher.rollback(len(taken) - kept):  # some grammars cannot
                matcher, kept = self._grammar.matcher(tokenizer), 0
            matcher.consume_tokens(list(text[kept:]))
        self._matchers[tokenizer] = matcher, text
        return matcher
