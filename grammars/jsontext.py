"""JSON values as text."""

import json
from typing import Any

import orjson

from strictcall.grammars.errors import SchemaError


def dump_schema(schema: Any, label: str = "") -> bytes:
    """Text that keeps the order of properties and tells `1` from `true`, so it can key a cache."""
    try:
        return orjson.dumps(schema)
    except TypeError:  # orjson stops at 64-bit integers, lone surrogates and deep nesting
        try:
            return json.dumps(schema, allow_nan=False).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise SchemaError(f"the schema is not JSON, or is nested too deeply ({error})", label=label) from None
