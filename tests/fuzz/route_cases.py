"""Good requests to start from, and the judge of replies. Nothing here imports strictcall, as schemathesis runs it."""

import copy
import json
import re

import cases
import jsonschema_rs
import schema_samples
from language_samples import parts_of

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"enum": [1, 2]}}, "required": ["a"]}
_FUNCTION, _ARGUMENTS = {"name": "f", "description": "d", "parameters": SCHEMA}, '{"a": "b"}'
_TEXT, _LARK = {"type": "text", "text": "Hi"}, {"syntax": "lark", "definition": 'start: "a"+'}

_CHAT = {
    "messages": [
        {"role": "system", "content": [_TEXT]},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": _ARGUMENTS}}]},
        {"role": "tool", "tool_call_id": "c", "content": "1"},
    ],
    "tools": [
        {"type": "function", "function": _FUNCTION},
        {"type": "custom", "custom": {"name": "g", "format": {"type": "grammar", "grammar": _LARK}}},
    ],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": SCHEMA}},
    "max_tokens": 60,
    "stream": False,
    "logprobs": True,
    "top_logprobs": 2,
    "logit_bias": {"7": 1},
    "n": 2,
}
_RESPONSE = {
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}], "id": "m"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "encrypted_content": "YQ=="},
        {"type": "function_call", "call_id": "c", "name": "f", "namespace": "n", "arguments": _ARGUMENTS},
        {"type": "function_call_output", "call_id": "c", "output": "1"},
        {"type": "mcp_call", "server_label": "s", "name": "f", "arguments": _ARGUMENTS, "output": "1"},
    ],
    "tools": [
        {"type": "namespace", "name": "n", "tools": [{"type": "function", **_FUNCTION}]},
        {"type": "custom", "name": "g", "format": {"type": "grammar", "syntax": "regex", "definition": "a{1,3}"}},
    ],
    "tool_choice": "required",
    "text": {"format": {"type": "json_schema", "name": "r", "schema": SCHEMA}},
    "max_output_tokens": 60,
    "stream": False,
    "include": ["message.output_text.logprobs"],
    "metadata": {"a": "b"},
}
_MESSAGES = {
    "system": [_TEXT],
    "messages": [
        {"role": "user", "content": [{"type": "document", "source": {"type": "text", "data": "Hi"}}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "YQ=="}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {"a": "b"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [_TEXT]}]},
    ],
    "tools": [{"name": "f", "input_schema": SCHEMA, "eager_input_streaming": True}],
    "tool_choice": {"type": "any"},
    "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    "max_tokens": 60,
    "stream": False,
    "stop_sequences": ["a"],
    "thinking": {"type": "enabled", "budget_tokens": 5},
}
_GEMINI = {
    "contents": [
        {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"a": "b"}}, "thoughtSignature": "YQ=="}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"output": 1}}}, {"text": "Hi"}]},
    ],
    "tools": [{"functionDeclarations": [_FUNCTION | {"parameters": SCHEMA | {"propertyOrdering": ["b"]}}]}],
    "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}},
    "generationConfig": {
        "maxOutputTokens": 60,
        "candidateCount": 2,
        "responseLogprobs": True,
        "responseMimeType": "text/x.enum",
        "responseSchema": {"type": "STRING", "enum": ["a"], "nullable": True, "maxLength": "3"},
    },
}
_GOOD = {"/v1/chat/": _CHAT, "/v1/responses": _RESPONSE, "/v1/messages": _MESSAGES, "/v1/models/": _GEMINI}
_GOOD |= {"/v1beta/": _GEMINI, "/v1/completions": {"prompt": ["Hi", [1, 2]], "logprobs": 1, "stream": False}}


def good_request(path):
    return json.loads(json.dumps(next(body for start, body in _GOOD.items() if path.startswith(start))))


def blended(path, generated, rng):
    """A generated body nearly always breaks some rule between its fields. A few of them in a good one may not."""
    body = good_request(path)
    for part in parts_of(body):
        if isinstance(part, dict) and part.get("properties") == SCHEMA["properties"] and rng.random() < 0.3:
            part["properties"] = {"a": schema_samples.schema(rng)}
    body = {name: value for name, value in body.items() if rng.random() < 0.9} | {"stream": rng.random() < 0.4}
    for name in rng.sample(list(generated), min(len(generated), rng.randrange(3))):
        old, new = body.get(name), copy.deepcopy(generated[name])
        if isinstance(old, list) and isinstance(new, list):
            old[(at := rng.randint(0, len(old))) : at] = new[:2]
        else:
            body[name] = old | new if isinstance(old, dict) and isinstance(new, dict) and rng.random() < 0.5 else new
    for _ in range(rng.randrange(3)):
        cases.edit(body, rng)
    return body


def _having(**members):
    return {"type": "object", "properties": members, "required": list(members)}


_WORDS, _OR_NULL = {"type": "string", "minLength": 1}, {"type": ["string", "null"]}
_OPENAI = _having(error=_having(message=_WORDS, type=_WORDS, param=_OR_NULL, code=_OR_NULL))
_ANTHROPIC = _having(type={"const": "error"}, error=_having(type=_WORDS, message=_WORDS))
_GOOGLE = _having(error=_having(code={"type": "integer"}, message=_WORDS, status={"pattern": "^[A-Z_]+$"}))

DEAD_END = "the schema lets it finish in no way"
_LATE_FAILURE = re.compile(r'"(type|code|status)":"(server_error|api_error|INTERNAL)"')


def fault_in(method, path, status, text):
    """What is wrong with a reply, if anything."""
    if (status >= 500 or _LATE_FAILURE.search(text)) and DEAD_END not in text:
        return "the server failed"
    if status < 400 or method == "HEAD":
        return None
    is_googles = path.startswith("/v1beta/") or (method == "POST" and path.startswith("/v1/models/"))
    shape = _ANTHROPIC if path.startswith("/v1/messages") else _GOOGLE if is_googles else _OPENAI
    is_shaped = text.startswith("{") and jsonschema_rs.is_valid(shape, json.loads(text))
    return None if is_shaped else "the error is not in its vendor's shape"
