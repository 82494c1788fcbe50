"""The independent check of finished values, by jsonschema-rs."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from threading import Lock
from typing import Any, Protocol

import jsonschema_rs
from cachetools import LRUCache, cached

from strictcall.grammars.errors import SchemaError, Unenforceable
from strictcall.grammars.jsontext import dump_schema
from strictcall.grammars.languages import lark
from strictcall.grammars.languages.patterns import (
    CompiledPattern,
    compile_pattern,
    escaped,
    pattern_strings,
    portable_pattern,
)
from strictcall.grammars.pace import give_way
from strictcall.grammars.rewriting import rewritten

CACHE_BYTES = 128 << 20

# Only `patternProperties` is left to these limits. A key on which a pattern backtracks further counts as no match.
_KEY_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=1_000_000, size_limit=1 << 28)
_PATTERNS = jsonschema_rs.FancyRegexOptions(size_limit=1 << 20)
_BYTES_PER_RANGE, _RANGES_PER_PATTERN = 150, 130
_MOST_KEY_RANGES = 30_000  # Some 7 ms to compile.


class Validator(Protocol):
    """It lists no errors: for that, jsonschema-rs takes every way to a subschema, which can double at each level."""

    def is_valid(self, instance: Any) -> bool: ...


def validator_for(schema: Any) -> Validator:
    """It fetches nothing, and asserts the specification's formats."""
    return _validator(dump_schema(schema))[0]


@cached(LRUCache(CACHE_BYTES, itemgetter(1)), lock=Lock())
def _validator(text: bytes) -> tuple[Validator, int]:
    """Also about how many bytes it takes."""
    keys: dict[str, CompiledPattern] = {}

    def noted(pattern: str) -> str:
        with suppress(Unenforceable):
            keys[pattern] = compile_pattern(pattern)
        return _portable(pattern)

    try:
        document, size = rewritten(text, noted), 4000 + 20 * len(text)
        if (ranges := sum(_RANGES_PER_PATTERN + each.ranges for each in keys.values())) <= _MOST_KEY_RANGES:
            return _compiled(document), size + _BYTES_PER_RANGE * ranges
        (validator := _WithKeysListed(text, keys)).is_valid(None)  # Whatever can be refused is refused now.
        return validator, size + sum(each.strings.language.nbytes for each in keys.values())
    except (ValueError, RecursionError, Unenforceable, jsonschema_rs.ReferencingError) as error:
        raise SchemaError(f"the schema cannot be checked: {getattr(error, 'message', error)}") from None


def _compiled(document: dict[str, Any]) -> Validator:
    return jsonschema_rs.Draft202012Validator(
        document,
        validate_formats=True,
        offline=True,
        pattern_options=_KEY_PATTERNS,
        keywords={"pattern": _Pattern, "draft7Content": _Content, lark.KEYWORD: _Lark},
    )


class _WithKeysListed:
    """jsonschema-rs compiles all of `patternProperties` in one call, during which no other thread runs. Where that
    would take long, it is given for each value only a list of the keys that our own automata match.
    """

    def __init__(self, text: bytes, patterns: dict[str, CompiledPattern]) -> None:
        self._text, self._patterns = text, patterns

    def is_valid(self, instance: Any) -> bool:
        keys = sorted(set(_keys_in(instance)))

        def listed(pattern: str) -> str:
            if pattern not in self._patterns:
                return pattern
            matching = [escaped(key) for key in keys if self._patterns[pattern].strings.matches(key)]
            return _portable(f"^(?:{'|'.join(matching)})$" if matching else "[]")

        return _compiled(rewritten(self._text, listed)).is_valid(instance)


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys_in(child)


@lru_cache(maxsize=128)  # Each can take a megabyte, so no schema's validator holds one.
def _pattern_validator(pattern: str) -> jsonschema_rs.Draft202012Validator | None:
    give_way()
    with suppress(jsonschema_rs.ValidationError):
        return jsonschema_rs.Draft202012Validator({"pattern": _portable(pattern)}, pattern_options=_PATTERNS)
    return None


class _Pattern:
    """`pattern`. Where jsonschema-rs runs out of room or of backtracking steps, our own automaton decides."""

    def __init__(self, _parent: dict[str, Any], pattern: Any, _path: list[str | int]) -> None:
        if not isinstance(pattern, str):
            raise ValueError("a pattern must be a string")
        self.pattern = pattern
        if _pattern_validator(pattern) is None:
            pattern_strings(pattern)

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._matches(instance):
            raise ValueError(f"{json.dumps(instance)} does not match {json.dumps(self.pattern)}")

    def _matches(self, text: str) -> bool:
        if (validator := _pattern_validator(self.pattern)) is not None:
            error = next(validator.iter_errors(text), None)
            if error is None or isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Pattern):
                return error is None
        return pattern_strings(self.pattern).matches(text)


class _Content:
    """`contentEncoding` and `contentMediaType`, which only draft 7 asserts."""

    def __init__(self, _parent: dict[str, Any], keywords: dict[str, str], _path: list[str | int]) -> None:
        self.validator = jsonschema_rs.Draft7Validator(keywords)

    def validate(self, instance: Any) -> None:
        if not self.validator.is_valid(instance):
            raise ValueError("the string's content does not have its encoding or media type")


class _Lark:
    def __init__(self, _parent: dict[str, Any], text: str, _path: list[str | int]) -> None:
        self.grammar = lark.lark_grammar(text)

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self.grammar.matches(instance):
            raise ValueError("the Lark grammar does not accept the string")


def _portable(pattern: Any) -> Any:
    with suppress(Unenforceable):  # jsonschema-rs may still know it, as it does a backreference.
        return portable_pattern(pattern) if isinstance(pattern, str) else pattern
    return pattern
