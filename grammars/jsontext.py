"""JSON values as text."""

import json
from itertools import chain
from json.encoder import encode_basestring
from typing import Any

import orjson

from strictcall.grammars.errors import SchemaError

MAX_VALUE_NESTING = 250  # What walks a value by recursion takes a few frames of the stack for each level.

_CONTAINERS = {dict, list}


def dump_schema(schema: Any, label: str = "") -> bytes:
    """Text that keeps the order of properties and tells `1` from `true`, so it can key a cache."""
    try:
        return orjson.dumps(schema)
    except TypeError:  # orjson stops at 64-bit integers, lone surrogates and deep nesting
        try:
            return json.dumps(schema, allow_nan=False).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise SchemaError(f"the schema is not JSON, or is nested too deeply ({error})", label=label) from None


def spell(value: Any) -> bytes:
    """A string, number, boolean or null, with no needless escape."""
    text = encode_basestring(value) if type(value) is str else json.dumps(value)
    return text.encode("utf-8", "backslashreplace")


def canonical(value: Any) -> bytes:
    """The same text for all values that JSON Schema takes for equal, and only for those."""
    if type(value) is dict:
        return b"{%b}" % b",".join(sorted(spell(name) + b":" + canonical(member) for name, member in value.items()))
    if type(value) is list:
        return b"[%b]" % b",".join(map(canonical, value))
    return spell(int(value) if type(value) is float and value.is_integer() else value)


def is_deeper(value: Any, limit: int) -> bool:
    """Whether objects and arrays are nested more than `limit` deep. It does not recurse."""
    level: list[Any] = [[value]]
    for _ in range(limit + 1):
        children = chain.from_iterable([each.values() if type(each) is dict else each for each in level])
        if not (level := [child for child in children if type(child) in _CONTAINERS]):
            return False
    return True


def pointers_in(root: Any) -> dict[int, str]:
    """The JSON pointer to each object and array within `root`, by its id."""
    pending = [(root, "")]
    for value, pointer in pending:
        for key, child in value.items() if type(value) is dict else enumerate(value if type(value) is list else ()):
            if type(child) in (dict, list):
                pending.append((child, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"))
    return {id(value): pointer for value, pointer in pending}
