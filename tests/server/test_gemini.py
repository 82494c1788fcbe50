"""What is particular to Gemini's API. `test_every_api.py` has what all APIs share."""

import enum
import json

import pydantic
import pytest
from google.genai import errors
from serving import LAMP, WEATHER, call, closed
from vendor_sdks import SAY_HELLO, Gemini, gemini_tools

from strictcall.models.errors import EngineFault

OSLO, ROME = (call("get_weather", {"city": city}) for city in ("Oslo", "Rome"))
THOUGHT = "<think>\nA greeting.\n</think>\nHi"
STRING = {"type": "STRING"}


@pytest.fixture
def api(server):
    return Gemini(server)


def get_weather(city: str) -> str:
    """The weather in a city now."""
    return f"Rain in {city}"


def send(chat, text, stream):
    return "".join(c.text or "" for c in chat.send_message_stream(text)) if stream else chat.send_message(text).text


@pytest.mark.parametrize("version", ["v1", "v1beta"])
@pytest.mark.parametrize("stream", [False, True])
def test_automatic_function_calling_completes_a_loop_and_the_chat_keeps_it(server, version, stream):
    server.play(f"{OSLO}\n{ROME}", "It rains in both.", "Bye")
    api = Gemini(server, api_version=version)
    chat = api.sdk.chats.create(model="some-org/some-model", config={"tools": [get_weather]})
    assert send(chat, "Hello", stream) == "It rains in both."
    assert send(chat, "Thanks", stream) == "Bye"
    prompt = server.engine.prompts[-1]
    places = [prompt.index(text) for text in (f"{OSLO}\n{ROME}", "Rain in Oslo", "Rain in Rome", "It rains in both.")]
    assert places == sorted(places)


@pytest.mark.parametrize("call_ids", [False, True])
def test_results_without_ids_are_paired_by_name_and_order(api, call_ids):
    def model(*names):
        calls = [{"name": name} | ({"id": f"id{i}"} if call_ids else {}) for i, name in enumerate(names)]
        return {"role": "model", "parts": [{"functionCall": each} for each in calls]}

    results = [{"functionResponse": {"name": name[0], "response": {"output": name}}} for name in ("b-1", "a-1", "a-2")]
    api.whole(contents=[*SAY_HELLO, model("b"), *SAY_HELLO, model("a", "b", "a"), {"parts": results}])
    prompt = api.server.engine.prompts[-1]
    assert prompt.index("\na-1\n") < prompt.index("\nb-1\n") < prompt.index("\na-2\n")


def test_both_spellings_and_protobufs_shorthands_are_one_request(api):
    api.server.play(call("f", {"user_name": "a"}))
    parameters = {"type": "OBJECT", "properties": {"user_name": STRING | {"max_length": "5"}}}
    api.whole(
        contents={"parts": {"text": "Hello"}},
        system_instruction={"parts": {"text": "Be brief."}},
        tools={"function_declarations": [{"name": "f", "parameters": parameters}]},
        tool_config={"function_calling_config": {"mode": "any"}},
        generation_config={"top_k": 40.0, "max_output_tokens": "50", "stop_sequences": "END", "seed": 1},
    )
    schema = {"type": "object", "properties": {"user_name": {"type": "string", "maxLength": 5}}}
    api.whole(
        systemInstruction={"role": "user", "parts": [{"text": "Be brief."}]},
        tools=[{"googleSearch": {}}, {"functionDeclarations": [{"name": "f", "parametersJsonSchema": schema}]}],
        toolConfig={"functionCallingConfig": {"mode": "ANY"}},
        generationConfig={"topK": 40, "maxOutputTokens": 50, "stopSequences": ["END"], "seed": 1},
    )
    short, long = api.server.engine.jobs[-2:]
    assert short == long and (long.sampling.top_k, long.sampling.max_tokens, long.sampling.stop) == (40, 50, ("END",))


@pytest.mark.parametrize(
    ("value", "is_valid"),
    [({"n": 1, "note": None, "tags": [2]}, True), ({"n": 0}, False), ({"tags": []}, False), ({"tags": [3]}, False)],
)
def test_the_openapi_dialect_is_enforced_as_the_sdk_sends_it(api, value, is_valid):
    tags = {"type": "ARRAY", "min_items": 1, "items": {"any_of": [STRING, {"type": "INTEGER", "enum": ["1", "2"]}]}}
    properties = {"n": {"type": "INTEGER", "minimum": 1}, "note": STRING | {"nullable": True}, "tags": tags}
    tool = {"function_declarations": [{"name": "f", "parameters": {"type": "OBJECT", "properties": properties}}]}
    api.server.play(call("f", value))
    if is_valid:
        reply = api.sdk.models.generate_content(model="g", contents="Hello", config={"tools": [tool]})
        assert reply.function_calls[0].args == value
    else:
        with pytest.raises(errors.ServerError, match="the grammar does not allow"):
            api.sdk.models.generate_content(model="g", contents="Hello", config={"tools": [tool]})


@pytest.mark.parametrize("schema", [STRING | {"enum": ["a"]}, {"anyOf": [STRING]}, {"ref": "#/defs/text"}])
def test_nullable_allows_null_whatever_stands_beside_it(api, schema):
    def status(nullable):
        parameters = {"type": "OBJECT", "properties": {"a": schema | {"nullable": nullable}}, "defs": {"text": STRING}}
        return api.post(tools={"functionDeclarations": {"name": "f", "parameters": parameters}}).status_code

    api.server.play(call("f", {"a": None}))
    assert (status(True), status(False)) == (200, 500)


def test_a_const_of_null_is_kept(api):
    api.server.play("null", "1")
    config = {"responseMimeType": "application/json", "responseSchema": {"const": None}}
    assert [api.post(generationConfig=config).status_code for _ in range(2)] == [200, 500]


def test_an_enum_that_is_null_is_no_text(api):
    api.server.play("null")
    schema = STRING | {"enum": ["a"], "nullable": True}
    assert api.reply(generationConfig={"responseMimeType": "text/x.enum", "responseSchema": schema}).parts[0].text == ""


def test_property_ordering_is_the_order_of_a_reply(api):
    schema = {"type": "OBJECT", "properties": {"a": STRING, "b": STRING}, "required": ["a", "b"]}
    config = {"responseMimeType": "application/json", "responseSchema": schema | {"propertyOrdering": ["b", "a"]}}
    api.server.play('{"b": "", "a": ""}', '{"a": "", "b": ""}')
    assert [api.post(generationConfig=config).status_code for _ in range(2)] == [200, 500]


def test_validated_mode_allows_text_and_only_the_allowed_functions(api):
    config = {"functionCallingConfig": {"mode": "VALIDATED", "allowedFunctionNames": ["set_lamp"]}}
    api.server.play("Hi", OSLO)
    assert api.whole(tools=gemini_tools(WEATHER, LAMP), toolConfig=config).text == "Hi"
    assert api.post(tools=gemini_tools(WEATHER, LAMP), toolConfig=config).status_code == 500


def test_replies_are_parsed_into_the_type_asked_for(api):
    class Count(pydantic.BaseModel):
        n: int

    def parsed(mime_type, **schema):
        config = {"response_mime_type": mime_type, **schema}
        return api.sdk.models.generate_content(model="g", contents="Hello", config=config).parsed

    colour = enum.Enum("Colour", {"RED": "dark red", "BLUE": "blue"})
    api.server.play('{"n": 3}', '{"n": 4}', '"dark red"')
    assert parsed("application/json", response_schema=Count) == Count(n=3)
    assert parsed("application/json", response_json_schema=Count.model_json_schema()) == {"n": 4}
    assert parsed("text/x.enum", response_schema=colour) == colour.RED


def test_json_with_no_schema_is_any_value_and_the_newer_format_is_enforced(api):
    api.server.play("[1, 2]")
    assert api.reply(generationConfig={"responseMimeType": "application/json"}).text == "[1, 2]"
    newer = {"text": {"mimeType": "APPLICATION_JSON", "schema": closed()}}
    assert api.post(generationConfig={"responseFormat": newer}).status_code == 500


@pytest.mark.parametrize("shown", [False, True])
def test_thoughts_are_returned_and_read_back(thinker, shown):
    thinker.play(THOUGHT)
    api, thinking = Gemini(thinker), {"thinkingConfig": {"includeThoughts": shown, "thinkingBudget": -1}}
    reply = api.reply(generationConfig=thinking)
    assert [(part.text, part.thought) for part in reply.parts] == [("A greeting.", True)] * shown + [("Hi", None)]
    usage = reply.usage_metadata
    assert usage.thoughts_token_count > usage.candidates_token_count > 0
    assert (
        usage.total_token_count == usage.prompt_token_count + usage.thoughts_token_count + usage.candidates_token_count
    )
    api.sdk.models.generate_content(model="g", contents=["Hello", reply.candidates[0].content, "More"], config=thinking)
    assert thinker.engine.prompts[-1].count("A greeting.") == 1


@pytest.mark.parametrize(
    ("config", "wanted"),
    [
        ({}, (False, None, None)),
        ({"includeThoughts": True}, (True, None, None)),
        ({"includeThoughts": True, "thinkingBudget": 0}, (False, None, 0)),
        ({"thinking_budget": 64}, (True, None, 64)),
        ({"thinkingLevel": "medium"}, (True, "medium", None)),
    ],
)
def test_thinking_is_asked_of_the_model(api, conversations, config, wanted):
    api.whole(generationConfig={"thinkingConfig": config})
    assert [(asked.thinking, asked.effort, asked.thinking_budget) for asked in conversations] == [wanted]


def test_candidates_and_their_logprobs(api):
    api.server.play("one two", "three")
    reply = api.whole(generationConfig={"candidateCount": 2, "responseLogprobs": True, "logprobs": 3})
    assert [(each.index, each.content.parts[0].text) for each in reply.candidates] == [(0, "one two"), (1, "three")]
    scores = reply.candidates[0].logprobs_result
    assert [token.token for token in scores.chosen_candidates] == ["one", " two"]
    assert [len(top.candidates) for top in scores.top_candidates] == [3, 3]
    assert reply.usage_metadata.candidates_token_count == 5


def test_a_stream_without_sse_is_one_array(api):
    api.server.play("one two")
    response = api.post("streamGenerateContent")
    assert response.headers["content-type"] == "application/json"
    assert [chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in response.json()] == ["one", " two", ""]


def test_tokens_are_counted_as_a_reply_counts_them(api):
    counted = api.sdk.models.count_tokens(model="g", contents="Hello").total_tokens
    assert counted == api.whole().usage_metadata.prompt_token_count
    request = {"contents": SAY_HELLO, "tools": gemini_tools(WEATHER)}
    with_tools = api.post("countTokens", contents=None, generateContentRequest=request).json()["totalTokens"]
    assert counted < with_tools == api.whole(**request).usage_metadata.prompt_token_count


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"contents": None}, "'contents'"),
        ({"contents": "Hello"}, "'contents[0]'"),
        ({"contents": [{"role": "assistant", "parts": []}]}, "'contents[0].role'"),
        ({"contents": [{"parts": [{"inlineData": {"data": ""}}]}]}, "'contents[0].parts[0].inlineData'"),
        ({"contents": [{"parts": [{"file_data": {}}]}]}, "'contents[0].parts[0].file_data'"),
        ({"contents": [{"parts": [{"functionResponse": {"name": "f", "parts": [{}]}}]}]}, "no media"),
        ({"cachedContent": "cachedContents/a"}, "'cachedContent'"),
        ({"tools": [{"functionDeclarations": {"name": "f", "parameters": {}, "parametersJsonSchema": {}}}]}, "two"),
        ({"tools": [{"functionDeclarations": {"name": "f", "parameters": {"type": "THING"}}}]}, "#/type"),
        ({"tools": {"functionDeclarations": {"name": "f", "parameters": {"minItems": "[" * 2000}}}}, "minItems"),
        ({"tools": [{"name": "f", "parameters": {}}]}, "functionDeclarations"),
        ({"tools": [WEATHER]}, "functionDeclarations"),
        ({"toolConfig": {"functionCallingConfig": {"mode": "SOME"}}}, "mode"),
        ({"generationConfig": {"responseSchema": STRING}}, "application/json"),
        ({"generationConfig": {"responseMimeType": "text/x.enum"}}, "STRING"),
        ({"generationConfig": {"responseMimeType": "application/yaml"}}, "responseMimeType"),
        ({"generationConfig": {"responseModalities": ["TEXT", "IMAGE"]}}, "responseModalities[1]"),
        ({"generationConfig": {"candidateCount": 1000}}, "--max-choices"),
        ({"generationConfig": {"stopSequences": ["x"] * 100}}, "--max-stops"),
    ],
)
def test_refusals_name_their_cause(api, fields, cause):
    error = api.refusal(**fields)
    assert error["status"] == "INVALID_ARGUMENT" and cause in error["message"]


def test_a_failure_in_a_stream_is_raised_by_the_sdk(api):
    api.server.play(["Hi", EngineFault()])
    with pytest.raises(errors.ServerError, match="the engine failed"):
        list(api.sdk.models.generate_content_stream(model="g", contents="Hello"))
    assert json.loads(api.post("streamGenerateContent").text)[-1]["error"]["status"] == "INTERNAL"


def test_models_and_unknown_methods_have_googles_shape(api):
    [model] = api.sdk.models.list()
    assert model == api.sdk.models.get(model="gemini")
    assert (model.name, model.input_token_limit) == (f"models/{api.server.model.name}", 4096)
    assert "generateContent" in api.post("embedContent").json()["error"]["message"]
