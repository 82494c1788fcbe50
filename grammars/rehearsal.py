"""Work that no request should wait for: loading kernels, and the masks of the lexemes that most schemas use."""

import gc
import json
from collections.abc import Callable
from functools import cache

from strictcall.grammars.description import Schema
from strictcall.grammars.grammar import Grammar
from strictcall.grammars.languages import patterns

_YOUNG_OBJECTS = 100_000

_COMMON_FORMATS = {
    "date-time": "2031-10-29T13:45:00.250+02:00",
    "date": "2030-04-15",
    "time": "09:30:00Z",
    "email": "first.last@mail.example.org",
    "uri": "https://example.org/some/path?query=1#part",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
}
_SAMPLES = {
    "text": ({"type": "string"}, 'é "\n\x01語'),
    "short": ({"type": "string", "minLength": 1, "maxLength": 40}, "x" * 40),
    "pattern": ({"pattern": "^a.$", "not": {"const": "aa"}}, "ab"),
    "spaces": ({"pattern": r"^\S+$"}, "a"),
    "integers": ({"type": "array", "items": {"type": "integer"}, "uniqueItems": True}, [0, -12, 1234567]),
    "integer": ({"type": "integer"}, 12345678901),
    "numbers": ({"type": "array", "items": {"type": "number"}}, [0.5, -12.25, 1234.56789012, 123456789, 1e-07]),
    "count": ({"type": "integer", "minimum": 0}, 12345),
    "amount": ({"type": "number", "minimum": 0}, 123.45),
    "choice": ({"enum": ["a", "b"]}, "a"),
    "anything": ({}, {"a": [{"b": "c"}, [True, None], {}], "d": {"e": [1, "f"]}}),
    **{name: ({"type": "string", "format": name}, text) for name, text in _COMMON_FORMATS.items()},
}


@cache
def warm_up() -> None:
    """Compile the kernels of patterns, or load them from Numba's cache."""
    patterns.warm_up()


def quieten_collector() -> None:
    """At Python's default, the states of a few calls set off a collection, and soon one over the whole process."""
    young, *older = gc.get_threshold()
    if 0 < young < _YOUNG_OBJECTS:
        gc.set_threshold(_YOUNG_OBJECTS, *older)


def rehearse(compile_schema: Callable[[Schema], Grammar]) -> None:
    """Mask each byte of a sample value. What that builds is shared by all grammars of the vocabulary."""
    warm_up()
    grammar = compile_schema(Schema.of({"properties": {name: schema for name, (schema, _) in _SAMPLES.items()}}))
    text = json.dumps({name: value for name, (_, value) in _SAMPLES.items()}, ensure_ascii=False)
    grammar.visit(text.encode())
    grammar.forget()
