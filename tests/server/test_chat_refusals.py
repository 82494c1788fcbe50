"""What a bad request gets back: OpenAI's error shape, the place at fault, and no work for the engine."""

import json

import openai
import pytest
from scripted import scripted_model
from serving import HELLO, LAMP, WEATHER, error_of, json_format, named, serving, subset, tool

from strictcall.server.limits import Limits

LIMITS = Limits()


def user(content):
    return [{"role": "user", "content": content}]


def nested(depth):
    return json.loads('{"items":' * depth + "{}" + "}" * depth)


CASES = [
    ({"messages": None}, "messages", "Missing"),
    ({"messages": []}, "messages", "message"),
    ({"messages": "Hello"}, "messages", "list"),
    ({"messages": ["Hello"]}, "messages[0]", "an object"),
    ({"messages": [{"role": "robot", "content": "Hi"}]}, "messages[0].role", "'assistant'"),
    ({"messages": [{"role": "user", "text": "Hi"}]}, "messages[0]", "needs 'content'"),
    ({"messages": user(5)}, "messages[0].content", "a string or an array"),
    ({"messages": user([{"type": "image_url", "image_url": {}}])}, "messages[0].content[0].type", "image_url"),
    ({"messages": user([{"type": "text"}])}, "messages[0].content[0].text", "Missing"),
    ({"messages": user("half \ud83d")}, "messages[0].content", "surrogate"),
    ({"messages": [*HELLO, {"role": "assistant", "function_call": {}}]}, "messages[1].function_call.name", "Missing"),
    ({"messages": [{"role": "user", "content": "", "tool_calls": [named("f")]}]}, "messages[0]", "assistant"),
    ({"metadata": {"\udc00": 1}}, "metadata", "surrogate"),
    ({"temperature": float("nan")}, "temperature", "NaN"),
    ({"temperature": 2.5}, "temperature", "less than or equal to 2"),
    ({"temperature": "0.5"}, "temperature", "number"),
    ({"temperature": 10**400}, "temperature", "number"),
    ({"top_p": -0.1}, "top_p", "greater"),
    ({"presence_penalty": 3}, "presence_penalty", "less"),
    ({"seed": 2**64}, "seed", "less"),
    ({"max_tokens": 0}, "max_tokens", "greater than 0"),
    ({"max_completion_tokens": True}, "max_completion_tokens", "integer"),
    ({"n": 0}, "n", "greater than 0"),
    ({"stream": "yes"}, "stream", "boolean"),
    ({"stop": ["a", 1]}, "stop[1]", "string"),
    ({"top_logprobs": 3}, "top_logprobs", "logprobs"),
    ({"logprobs": True, "top_logprobs": 21}, "top_logprobs", "20"),
    ({"logit_bias": {"the": 1}}, "logit_bias.the", "integer"),
    ({"logit_bias": {"5": 101}}, "logit_bias.5", "100"),
    ({"logit_bias": {"99999999": 1}}, "logit_bias", "99999999"),
    ({"modalities": ["text", "audio"]}, "modalities[1]", "'text'"),
    ({"tools": {}}, "tools", "list"),
    ({"tools": [{"type": "web_search"}]}, "tools[0].type", "'function'"),
    ({"tools": [{"type": "function", "name": "f"}]}, "tools[0]", "needs a field 'function'"),
    ({"tools": [tool("")]}, "tools[0]", "name"),
    ({"tools": [WEATHER, LAMP, WEATHER]}, "tools[2]", "get_weather"),
    ({"tools": [tool("f", "{}")]}, "tools[0].function.parameters", "dictionary"),
    ({"tools": [tool("f", {"maximum": float("inf")})]}, "tools[0].function.parameters.maximum", "infinite"),
    ({"tools": [tool("f", {"$ref": "#"})]}, "tools[0].function.parameters", "$ref"),
    ({"tools": [tool("f", {"type": "string"})]}, "tools[0].function.parameters", "'f'"),
    ({"tools": [WEATHER], "tool_choice": "any"}, "tool_choice", "'required'"),
    ({"tools": [WEATHER], "tool_choice": {"type": "function"}}, "tool_choice", "'function'"),
    ({"tools": [WEATHER], "tool_choice": named("book_ferry")}, "tool_choice", "book_ferry"),
    ({"tools": [WEATHER], "tool_choice": subset("auto", "book_ferry")}, "tool_choice", "book_ferry"),
    ({"tools": [WEATHER], "tool_choice": subset("required")}, "tool_choice", "tool"),
    ({"tool_choice": "required"}, "tool_choice", "tool"),
    ({"response_format": {"type": "xml"}}, "response_format.type", "'json_schema'"),
    ({"response_format": {"type": "json_schema"}}, "response_format", "schema"),
    ({"response_format": {"type": "json_object", "schema": {}}}, "response_format", "json_schema"),
    ({"response_format": json_format(None)}, "response_format.json_schema.schema", "Missing"),
    ({"response_format": json_format({"pattern": "[a"})}, "response_format.json_schema.schema", "pattern"),
    ({"functions": [{"name": "f"}], "tools": [WEATHER]}, "functions", "'tools'"),
    ({"functions": [{"name": "f", "parameters": {"$ref": "#"}}]}, "functions[0].parameters", "$ref"),
    ({"functions": [{"name": "f"}], "function_call": {"name": "g"}}, "function_call", "'g'"),
    ({"structured_outputs": {"regex": "a"}}, "structured_outputs", "response_format"),
    ({"guided_json": {}}, "guided_json", "response_format"),
    ({"guided_choice": ["a"]}, "guided_choice", "response_format"),
    ({"grammar": 'root ::= "a"'}, "grammar", "response_format"),
    ({"n": LIMITS.max_choices + 1}, "n", "--max-choices"),
    ({"stop": ["a"] * (LIMITS.max_stops + 1)}, "stop", "--max-stops"),
    ({"stop": "a" * (LIMITS.max_stop_length + 1)}, "stop[0]", "--max-stop-length"),
    ({"tools": [tool(f"f{i}") for i in range(LIMITS.max_tools + 1)]}, "tools", "--max-tools"),
    ({"messages": ["not even read"] * (LIMITS.max_messages + 1)}, "messages", "--max-messages"),
    ({"metadata": [0] * LIMITS.max_json_values}, None, "--max-json-values"),
    ({"tools": [tool("f", nested(LIMITS.max_nesting))]}, "tools[0].function.parameters", "--max-nesting"),
]


@pytest.mark.parametrize(("fields", "param", "words"), CASES, ids=[param for _, param, _ in CASES])
def test_a_bad_field_is_named(server, fields, param, words):
    jobs = len(server.engine.jobs)
    error = server.refusal(**fields)
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert words in error["message"]
    assert len(server.engine.jobs) == jobs


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "Not valid JSON"),
        (b'{"messages": [{"role": "us', "Not valid JSON"),
        (b'{"messages": "caf\xe9"}', "Not valid UTF-8 at byte 17"),
        (b'{"n": ' + b"9" * 5000 + b"}", "Not valid JSON"),
        (b"[" * 50_000 + b"]" * 50_000, "nested"),
        (b"[]", "an object"),
        (b"null", "an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body(server, body, words):
    assert words in error_of(server.http.post("/v1/chat/completions", content=body), 400)["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it(server, encoding):
    body = json.dumps({"messages": user("Troms\u00f8")}, ensure_ascii=False).encode(encoding)
    assert server.http.post("/v1/chat/completions", content=body).is_success
    assert "Troms\u00f8" in server.engine.prompts[-1]


def test_a_large_body_is_refused_whether_or_not_it_says_its_size():
    with serving(scripted_model("Hi"), max_body_bytes=1000) as server:
        body = json.dumps({"messages": user("a" * 1000)}).encode()
        for content in (body, iter([body[:600], body[600:]])):
            error = error_of(server.http.post("/v1/chat/completions", content=content), 413)
            assert "--max-body-bytes" in error["message"]
        assert server.post().is_success


def test_values_are_counted_before_parsing_and_punctuation_in_text_is_no_value():
    with serving(scripted_model("Hi"), max_json_values=20) as server:
        assert server.post(messages=user('"[{a,b}],\\' * 50)).is_success
        for broken in (b"[" + b"[]," * 21, b'""' * 41 + b"," * 21):
            error = error_of(server.http.post("/v1/chat/completions", content=broken), 400)
            assert "--max-json-values" in error["message"]


@pytest.mark.parametrize("words", [5000, 2_000_000])
def test_a_long_prompt_is_refused_in_the_words_that_agents_know(server, words):
    with pytest.raises(openai.BadRequestError, match="prompt is too long") as raised:
        server.whole(user("word " * words))
    assert (raised.value.code, raised.value.param) == ("context_length_exceeded", "messages")


@pytest.mark.parametrize("path", ["/", "/v1/embeddings", "/chat/completions", "/docs", "/redoc", "/openapi.json"])
def test_an_unknown_route(server, path):
    assert path in error_of(server.http.get(path), 404)["message"]


def test_a_wrong_method(server):
    response = server.http.get("/v1/chat/completions")
    assert "GET" in error_of(response, 405)["message"] and response.headers["allow"] == "POST"


def test_our_own_fault_keeps_the_shape_and_hides_the_cause(server, monkeypatch):
    monkeypatch.setattr(server.model, "prepare", lambda *_: {}["/private/path"])
    error = server.refusal(500)
    assert error["type"] == "server_error" and "private" not in error["message"]
