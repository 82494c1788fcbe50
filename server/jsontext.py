"""JSON in and out. What comes in is safe to hand on: finite numbers, real text, bounded depth and size."""

import json
import math
from typing import Any

from strictcall.server.errors import ApiError, param_at
from strictcall.server.settings import Limits

# Escaping all but ASCII also covers U+2028 and its kin, at which some clients split the lines of a stream.
dump_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def parse_json(data: bytes, limits: Limits) -> Any:
    try:
        value = json.loads(data)  # unlike the faster parsers, it keeps integers of any size exact
    except RecursionError:
        raise ApiError(too_deep(limits), code="limit_exceeded") from None
    except UnicodeDecodeError as error:
        raise ApiError(f"Not valid {error.encoding.upper()} at byte {error.start}.", code="invalid_json") from None
    except ValueError as error:
        raise ApiError(f"Not valid JSON: {error}.", code="invalid_json") from None
    check_values(value, limits)
    return value


def check_values(root: Any, limits: Limits) -> None:
    path: list[str | int] = []
    count = 0

    def visit(value: Any) -> None:
        nonlocal count
        if isinstance(value, str):
            if not value.isascii() and not is_unicode(value):
                raise ApiError("Text holds half of a surrogate pair.", param_at(path), code="invalid_json")
        elif isinstance(value, dict | list):
            count += len(value)
            if len(path) >= limits.max_nesting:
                raise ApiError(too_deep(limits), param_at(path[:4]), code="limit_exceeded")
            if count > limits.max_json_values:
                message = f"The JSON holds more than {limits.max_json_values} values (--max-json-values)."
                raise ApiError(message, param_at(path[:1]), code="limit_exceeded")
            if isinstance(value, dict):
                visit("".join(value))
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                path.append(step)
                visit(child)
                path.pop()
        elif isinstance(value, float) and not math.isfinite(value):
            raise ApiError("A number is NaN, infinite or too large.", param_at(path), code="invalid_json")

    visit(root)


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def too_deep(limits: Limits) -> str:
    return f"The JSON is nested more than {limits.max_nesting} deep (--max-nesting)."
