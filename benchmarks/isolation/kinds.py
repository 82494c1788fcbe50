"""The costliest requests that we know of. Each kind grows with `size`, and is sent as large as the server admits."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from string import ascii_lowercase

from strictcall.benchmarks.schemas import TEXT, WHOLE, Schema, closed, list_of, one_of

NEWS = "NEWS"  # Replaced in each request, so that no cache knows it.


@dataclass(frozen=True)
class Kind:
    tools: Callable[[int], list[Schema]]
    largest: int
    is_admitted: bool = True


def words(count: int) -> list[str]:
    rng = random.Random(count)
    return list({"".join(rng.choices(ascii_lowercase, k=5)): None for _ in range(count)})


def members(schemas: Iterable[Schema]) -> list[Schema]:
    return [closed(**{f"k{index}": schema for index, schema in enumerate(schemas)})]


def any_of(schemas: Iterable[Schema]) -> list[Schema]:
    return members([{"anyOf": list(schemas)}])


def text(pattern: str) -> Schema:
    return TEXT | {"pattern": pattern}


def lark(rules: str) -> Schema:
    return TEXT | {"x-lark": f"start: {rules}"}


def patterns(size: int) -> list[Schema]:
    """Small automata that take long to find."""
    return members(text(f"^(?:[ab]*a[ab]{{14}}{NEWS}{word}|[a-z]*)$") for word in words(size))


def key_pattern(size: int) -> list[Schema]:
    """jsonschema-rs would compile it in one call."""
    return [{"type": "object", "patternProperties": {rf"^{NEWS}\p{{L}}{{{size}}}$": WHOLE}}]


def numbers(size: int) -> list[Schema]:
    return members({"type": "number", "multipleOf": 3001 + 2 * index, "title": NEWS} for index in range(size))


def products(size: int) -> list[Schema]:
    choices = [{"oneOf": [{"required": [f"{word}{index}"]} for index in range(4)]} for word in words(size)]
    return [{"type": "object", "title": NEWS, "allOf": choices}]


def references(size: int) -> list[Schema]:
    """Each definition names the next one twice."""
    links = {str(index): {"allOf": [{"$ref": f"#/$defs/{index + 1}"}] * 2} for index in range(size)}
    return [closed(k={"$ref": "#/$defs/0"}) | {"$defs": links | {str(size): one_of(NEWS)}}]


def enum(size: int) -> list[Schema]:
    return members([list_of(one_of(NEWS, *words(size))) | {"uniqueItems": True, "minItems": min(size, 20)}])


def tools(size: int) -> list[Schema]:
    return [closed(**{NEWS + word: WHOLE}) for word in words(size)]


def larks(size: int) -> list[Schema]:
    return members([lark(f'"{NEWS}"? ' + '"a"? "b"? ' * size)])


def alternatives(size: int) -> list[Schema]:
    """Quick to compile. At each step, every pattern is tried on the vocabulary."""
    return any_of(text(NEWS + word) for word in words(size))


def guards(size: int) -> list[Schema]:
    """Quick to compile. At each step, every token that would end the string is put to every Lark grammar."""
    return members([TEXT | {"allOf": [{"not": lark(f'"{NEWS}{word}"')} for word in words(size)]}])


def lengths(size: int) -> list[Schema]:
    """The same in each request, so that all the time goes to its steps, which no cache keeps."""
    return any_of({"minLength": 200 + index, "maxLength": 210 + index} | TEXT for index in range(size))


def described(size: int) -> list[Schema]:
    return [closed(k=WHOLE) | {"description": f"{NEWS} " + "word " * size}]


KINDS = {
    "patterns": Kind(patterns, 20),
    "key-pattern": Kind(key_pattern, 1000),
    "numbers": Kind(numbers, 50),
    "products": Kind(products, 200),
    "references": Kind(references, 100),
    "enum": Kind(enum, 50_000),
    "tools": Kind(tools, 4096),
    "lark": Kind(larks, 2499),
    "alternatives": Kind(alternatives, 3000),
    "guards": Kind(guards, 100),
    "lengths": Kind(lengths, 5000),
    "too-much-work": Kind(patterns, 100, is_admitted=False),
    "too-long": Kind(described, 800_000, is_admitted=False),
}
