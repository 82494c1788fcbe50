"""Writes a given object in an encoding, as a model would have: for the calls in a history."""

import json
from typing import Any

from strictcall.grammars.description import BareLiterals, Encoding, Pairs, PythonLiterals


def write_object(members: dict[str, Any], encoding: Encoding | None) -> str:
    match encoding:
        case Pairs():
            return "".join(_pair(key, value, encoding) for key, value in members.items())
        case PythonLiterals():
            return "(" + ", ".join(f"{key}={value!r}" for key, value in members.items()) + ")"
        case BareLiterals(quote):
            return _bare(members, quote)
    return json.dumps(members, ensure_ascii=False)


def _pair(key: str, value: Any, pairs: Pairs) -> str:
    if isinstance(value, str):
        return pairs.before_key + key + pairs.before_value + value + pairs.after_value
    is_word = pairs.python_words and (value is None or isinstance(value, bool))
    text = repr(value) if is_word else json.dumps(value, ensure_ascii=False)
    return pairs.before_key + key + (pairs.before_json or pairs.before_value) + text + pairs.after_value


def _bare(value: Any, quote: str) -> str:
    if isinstance(value, dict):  # in the order of Jinja's `dictsort`
        return "{" + ",".join(f"{key}:{_bare(value[key], quote)}" for key in sorted(value, key=str.lower)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_bare(item, quote) for item in value) + "]"
    return quote + value + quote if isinstance(value, str) else json.dumps(value)
