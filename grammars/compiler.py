"""Compiles descriptions for one vocabulary, and keeps the results within a cap on memory."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from functools import cache
from threading import Lock
from typing import Any

from strictcall.grammars.composition import Composer
from strictcall.grammars.description import Description, Schema, SchemaOptions
from strictcall.grammars.grammar import Grammar
from strictcall.grammars.jsontext import dump_schema
from strictcall.grammars.languages import patterns
from strictcall.grammars.masks.subtrie import Shared
from strictcall.grammars.schema.budget import Budget
from strictcall.grammars.schema.normal import Guard, NormalForm
from strictcall.grammars.vocabulary import Vocabulary

_PLAIN = SchemaOptions()
_BYTES_PER_WORK = 400


class Compiler:
    """Thread-safe. Half of `cache_bytes` is for the grammars, least recently used out first; half for what they share."""

    def __init__(self, vocabulary: Vocabulary, cache_bytes: int = 512 << 20) -> None:
        self.vocabulary, self.cache_bytes = vocabulary, cache_bytes
        self._shared = Shared(vocabulary.trie)
        self._lock = Lock()
        self._grammars: dict[Hashable, Grammar] = {}
        self._sizes: OrderedDict[Grammar, tuple[Hashable, int]] = OrderedDict()
        self._size = 0
        warm_up()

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
            if grammar is not None:
                self._sizes.move_to_end(grammar)
            return grammar

    def _compile(self, key: Hashable, description: Description) -> Grammar:
        composer = Composer(description)  # outside the lock, so that a slow compile holds up no one
        grammar = Grammar(composer, self.vocabulary, self._shared, self._charge)
        with self._lock:
            if key in self._grammars:
                return self._grammars[key]
            self._grammars[key] = grammar
            self._sizes[grammar] = (key, 0)
        self._charge(grammar, 4000 + 12 * composer.text_bytes + _BYTES_PER_WORK * composer.work)
        return grammar

    def _charge(self, grammar: Grammar, growth: int) -> None:
        """A grammar that is still in use after its eviction is charged anew, so that it cannot grow without end."""
        with self._lock:
            key, size = self._sizes.pop(grammar, (None, 0))
            self._sizes[grammar] = (key, size + growth)
            self._size += growth
            if self._shared.size > self.cache_bytes // 2:
                self._shared.clear()
                for each in self._sizes:  # their masks would keep the shared rows alive
                    each.forget()
            self._shared.reported = self._shared.size
            while self._size > self.cache_bytes // 2:
                oldest, (key, size) = self._sizes.popitem(last=False)
                self._grammars.pop(key, None)
                self._size -= size
                oldest.forget()


def check(schema: Schema) -> list[Guard]:
    """Compile without a vocabulary, and list the keywords that need a guard. Raises `SchemaError`."""
    return NormalForm(schema, Budget()).guards()


@cache
def warm_up() -> None:
    """Compile the kernels, or load them from Numba's cache, so that no request waits for that."""
    patterns.warm_up()
