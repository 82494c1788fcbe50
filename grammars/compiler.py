"""Compiles descriptions for one vocabulary, and keeps the results within a cap on memory."""

from __future__ import annotations

import gc
from collections import OrderedDict, deque
from collections.abc import Hashable
from dataclasses import dataclass
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

from strictcall.grammars.composition import Composer
from strictcall.grammars.description import Description, Schema, SchemaOptions
from strictcall.grammars.grammar import Grammar
from strictcall.grammars.jsontext import dump_schema
from strictcall.grammars.masks.steering import contents_of
from strictcall.grammars.masks.subtrie import Shared
from strictcall.grammars.rehearsal import quieten_collector, rehearse
from strictcall.grammars.schema.budget import MAX_COMPILE_WORK
from strictcall.grammars.schema.normal import Guard
from strictcall.grammars.vocabulary import Vocabulary

_PLAIN = SchemaOptions()
_NEWCOMERS = 2
_FEWEST_COLLECTED_BYTES = 32 << 20


@dataclass(slots=True)
class _Account:
    key: Hashable = None
    compiled: int = 0
    grown: int = 0


class Compiler:
    """Thread-safe. Half of `cache_bytes` is for the grammars, least recently used out first; half for what they share.

    Most schemas never come again, and their states would only burden the garbage collector. So a grammar forgets its
    states once, when a few newer ones have been compiled. It stays compiled, and keeps those that it builds later.
    """

    def __init__(
        self, vocabulary: Vocabulary, cache_bytes: int = 512 << 20, max_compile_work: int = MAX_COMPILE_WORK
    ) -> None:
        self.vocabulary, self.cache_bytes, self._max_work = vocabulary, cache_bytes, max_compile_work
        self._shared = Shared(vocabulary.trie, vocabulary.spellings)
        self._lock = Lock()
        self._grammars: dict[Hashable, Grammar] = {}
        self._evicted: WeakValueDictionary[Hashable, Grammar] = WeakValueDictionary()  # but still in use
        self._accounts: OrderedDict[Grammar, _Account] = OrderedDict()
        self._newcomers: deque[Grammar] = deque()
        self._size = self._dropped = 0
        quieten_collector()
        rehearse(lambda schema: Grammar(Composer(schema), vocabulary, self._shared, lambda grammar, growth: None))

    @property
    def used_bytes(self) -> int:
        """An estimate, meant to err on the high side."""
        return self._size + self._shared.size

    def json_schema(self, schema: Any, options: SchemaOptions = _PLAIN) -> Grammar:
        """The grammar of one JSON value. Raises `SchemaError`."""
        text = dump_schema(schema)
        key = text if options is _PLAIN else (text, options)
        return self._cached(key) or self._compile(key, Schema(text.decode(), options))

    def compile(self, description: Description) -> Grammar:
        """Raises `SchemaError`."""
        return self._cached(description) or self._compile(description, description)

    def _cached(self, key: Hashable) -> Grammar | None:
        with self._lock:
            grammar = self._grammars.get(key)
            if grammar is None:
                return self._evicted.get(key) if self._evicted else None
            self._accounts.move_to_end(grammar)
            return grammar

    def _compile(self, key: Hashable, description: Description) -> Grammar:
        composer = Composer(description, self.vocabulary.special, self._max_work)  # outside the lock, to hold up no one
        grammar = Grammar(composer, self.vocabulary, self._shared, self._charge)
        for style in composer.steered_styles:  # now, rather than in the middle of a step
            contents_of(self._shared, style)
        size = composer.nbytes + 2000
        with self._lock:
            known = self._grammars.setdefault(key, grammar)
            if known is grammar:
                self._accounts[grammar] = _Account(key, size)
                self._size += size
                self._newcomers.append(grammar)
                if len(self._newcomers) > _NEWCOMERS:
                    self._shrink(self._newcomers.popleft())
        self._charge(known, 0)
        return known

    def _charge(self, grammar: Grammar, growth: int) -> None:
        """A grammar that is still in use after its eviction is charged anew, so that it cannot grow without end."""
        with self._lock:
            self._accounts.setdefault(grammar, _Account()).grown += growth
            self._accounts.move_to_end(grammar)
            self._size += growth
            self._keep_within_cap()
            is_due = self._dropped > max(self.cache_bytes // 2, _FEWEST_COLLECTED_BYTES)
            if is_due:
                self._dropped = 0
        if is_due:  # automata and recursive schemas are cycles of few objects, so Python would leave them for long
            gc.collect()

    def _shrink(self, grammar: Grammar) -> None:
        grammar.forget()
        if account := self._accounts.get(grammar):
            self._size -= account.grown
            account.grown = 0

    def _keep_within_cap(self) -> None:
        if self._shared.size > self.cache_bytes // 2:
            self._dropped += self._shared.size
            self._shared.clear()
            for grammar in self._accounts:  # their masks would keep the shared rows alive
                self._shrink(grammar)
        self._shared.reported = self._shared.size
        while self._size > self.cache_bytes // 2:
            grammar = next(iter(self._accounts))
            self._shrink(grammar)
            account = self._accounts.pop(grammar)
            if self._grammars.pop(account.key, None):
                self._evicted[account.key] = grammar
            self._size -= account.compiled
            self._dropped += account.compiled


def check(description: Description, max_compile_work: int = MAX_COMPILE_WORK) -> list[Guard]:
    """Compile without a vocabulary, and list the keywords that need a guard. Raises `SchemaError`."""
    return Composer(description, max_work=max_compile_work).guards()
