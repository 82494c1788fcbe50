"""JSON in and out. What comes in is safe to hand on: finite numbers, real text, bounded depth and size."""

import json
import math
import re
import sys
from typing import Any

from strictcall.grammars.jsontext import is_deeper
from strictcall.server.errors import ApiError, param_at

Json = dict[str, Any]
MAX_NESTING, MAX_VALUES = 128, 500_000

# Escaping all but ASCII also covers U+2028 and its kin, at which some clients split the lines of a stream.
dump_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode

STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)  # an unclosed one matches too, so none is scanned twice
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")  # decoding refuses any other spelling
SURROGATE = re.compile("[\ud800-\udfff]")


def parse_json(data: bytes, max_nesting: int = MAX_NESTING, max_values: int = MAX_VALUES) -> Any:
    floats: list[float] = []

    def read_float(text: str) -> float:
        floats.append(float(text))
        return floats[-1]

    try:
        text = data.decode(json.detect_encoding(data))
        check_count(text, max_values)
        # Unlike the faster parsers, this one keeps integers of any size exact.
        value = json.loads(text, parse_float=read_float, parse_constant=read_float)
    except RecursionError:
        raise ApiError(too_deep(max_nesting), code="limit_exceeded") from None
    except UnicodeDecodeError as error:
        raise ApiError(f"Not valid {error.encoding.upper()} at byte {error.start}.", code="invalid_json") from None
    except json.JSONDecodeError as error:
        raise ApiError(f"Not valid JSON: {syntax_fault(error)}.", code="invalid_json") from None
    except ValueError:
        message = f"Not valid JSON: an integer has more than {sys.get_int_max_str_digits()} digits."
        raise ApiError(message, code="invalid_json") from None
    is_too_deep = text.count("[") + text.count("{") > max_nesting and is_deeper(value, max_nesting)
    if SURROGATE_ESCAPE.search(text) or not all(map(math.isfinite, floats)) or is_too_deep:
        check_values(value, [], max_nesting)  # slower, and finds the place
    return value


def syntax_fault(error: json.JSONDecodeError) -> str:
    before, found = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 20].partition("\n")[0]
    place = f"line {error.lineno}, column {error.colno}"
    if not before and not found:
        return "it is empty"
    if before.endswith(",") and found.startswith(("]", "}")):
        return f"a trailing comma before {place}"
    return f"{error.msg.removesuffix(' at')} at {place}, found {repr(found) if found else 'the end'}"


def check_count(text: str, limit: int) -> None:
    """Before parsing: to build millions of arrays takes seconds, during which no other thread runs."""

    def is_over(text: str) -> bool:
        return sum(map(text.count, ",[{")) > limit  # each value but the outermost follows one of these

    if is_over(text):
        structure, strings = STRING.subn("", text, count=2 * limit + 1)  # at most a key and a text for each value
        if strings > 2 * limit or is_over(structure):
            raise ApiError(f"The JSON holds more than {limit} values (--max-json-values).", code="limit_exceeded")


def check_values(value: Any, path: list[str | int], max_nesting: int) -> None:
    kind = type(value)
    if kind is str:
        if not value.isascii() and SURROGATE.search(value):
            raise ApiError("Text holds half of a surrogate pair.", param_at(path), code="invalid_json")
    elif kind is dict or kind is list:
        if len(path) >= max_nesting:
            raise ApiError(too_deep(max_nesting), param_at(path[:4]), code="limit_exceeded")
        if kind is dict:
            check_values("".join(value), path, max_nesting)
        for step, child in value.items() if kind is dict else enumerate(value):
            path.append(step)
            check_values(child, path, max_nesting)
            path.pop()
    elif kind is float and not math.isfinite(value):
        raise ApiError("A number is NaN, infinite or too large.", param_at(path), code="invalid_json")


def too_deep(limit: int) -> str:
    return f"The JSON is nested more than {limit} deep (--max-nesting)."
