"""Past a limit, every route refuses by name, and has not done the work that the limit is there to prevent."""

import gc
import json
import weakref
from dataclasses import dataclass, field

import pytest
from scripted import scripted_model
from serving import closed, serving, tool, wait_until

from strictcall.grammars import composition
from strictcall.models.settings import ModelSettings
from strictcall.server.sources import read_settings

RAW = "RAW"  # Stands for JSON that Python would not write.


@dataclass
class Asking:
    texts: list = field(default_factory=lambda: ["Hello"])
    schemas: list = field(default_factory=list)
    description: str = ""
    past_value: str = ""
    raw: str = ""

    def body(self, api):
        return json.dumps(api(self)).replace(f'"{RAW}"', self.raw).encode()

    def functions(self, key="parameters"):
        return [{"name": f"t{n}", "description": self.description, key: each} for n, each in enumerate(self.schemas)]


def chat(asking):
    call = {"id": "1", "type": "function", "function": {"name": "t", "arguments": json.dumps({"a": asking.past_value})}}
    past = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    tools = [{"type": "function", "function": each} for each in asking.functions()]
    return {"messages": [*({"role": "user", "content": text} for text in asking.texts), *past], "tools": tools}


def responses(asking):
    call = {"type": "function_call", "call_id": "1", "name": "t", "arguments": json.dumps({"a": asking.past_value})}
    past = [call, {"type": "function_call_output", "call_id": "1", "output": "ok"}]
    tools = [{"type": "function"} | each for each in asking.functions()]
    return {"input": [*({"role": "user", "content": text} for text in asking.texts), *past], "tools": tools}


def anthropic(asking):
    call = {"type": "tool_use", "id": "1", "name": "t", "input": {"a": asking.past_value}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "ok"}
    past = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    messages = [*({"role": "user", "content": text} for text in asking.texts), *past]
    return {"model": "any", "max_tokens": 9, "messages": messages, "tools": asking.functions("input_schema")}


def gemini(asking):
    call = {"role": "model", "parts": [{"functionCall": {"name": "t", "args": {"a": asking.past_value}}}]}
    result = {"role": "user", "parts": [{"functionResponse": {"name": "t", "response": {"output": "ok"}}}]}
    contents = [*({"role": "user", "parts": [{"text": text}]} for text in asking.texts), call, result]
    return {"contents": contents, "tools": [{"functionDeclarations": asking.functions("parametersJsonSchema")}]}


GENERATING = {
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    "/v1/messages": anthropic,
    "/v1beta/models/any:generateContent": gemini,
}
ROUTES = GENERATING | {
    "/v1/responses/input_tokens": responses,
    "/v1/messages/count_tokens": anthropic,
    "/v1beta/models/any:countTokens": gemini,
}
WORDS = "word " * 2_000_000
TOO_LONG = "prompt is too long: "
TOO_MUCH = {
    "one message": (Asking([WORDS]), TOO_LONG),
    "one word": (Asking(["a" * len(WORDS)]), TOO_LONG),
    "many messages": (Asking(["word " * 2000] * 1000), TOO_LONG),
    "a description": (Asking(schemas=[closed()], description=WORDS), TOO_LONG),
    "a past call": (Asking(past_value=WORDS), TOO_LONG),
    "a large schema": (Asking(schemas=[{"type": "object", "title": "a" * (4 << 20)}]), "--max-schema-bytes"),
    "a deep schema": (Asking(schemas=[RAW], raw='{"items":' * 50_000 + "{}" + "}" * 50_000), "--max-nesting"),
    "a huge integer": (Asking(schemas=[{"maximum": RAW}], raw="9" * 1_000_000), "integer"),
    "many tools": (Asking(schemas=[closed()] * 4097), "--max-tools"),
}


@pytest.fixture
def work(server, monkeypatch):
    """The characters that `server` tokenises, and whether it renders or compiles."""
    done, prompter = {"tokenised": 0, "steps": []}, server.model._prompter
    encode, render, compile_ = prompter.controls.encode, prompter._render, server.model.compiler.compile

    def counting(text):
        done["tokenised"] += len(text)
        return encode(text)

    monkeypatch.setattr(prompter.controls, "encode", counting)
    monkeypatch.setattr(prompter, "_render", lambda each: done["steps"].append("render") or render(each))
    monkeypatch.setattr(
        server.model.compiler, "compile", lambda each: done["steps"].append("compile") or compile_(each)
    )
    return done


def refusal(server, path, body):
    response = server.http.post(path, content=body)
    assert response.status_code == 400, (path, response.text[:300])
    assert len(response.text) < 1000
    return response.json()["error"]["message"]


def test_a_small_request_passes_on_every_route(server, work):
    for path, api in ROUTES.items():
        assert server.http.post(path, content=Asking(schemas=[closed()]).body(api)).is_success
    assert work["tokenised"] and work["steps"].count("render") == len(ROUTES) and "compile" in work["steps"]


@pytest.mark.parametrize(("asking", "words"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused_before_any_costly_work(server, work, asking, words):
    for path, api in ROUTES.items():
        work["tokenised"] = 0
        assert words in refusal(server, path, asking.body(api))
        assert work["tokenised"] < 50_000 and not work["steps"]


def test_a_refused_request_is_freed_without_the_garbage_collector(server, conversations):
    gc.disable()
    try:
        for path, api in GENERATING.items():
            refusal(server, path, Asking(["word " * 10_000]).body(api))
            refused = weakref.ref(conversations.pop())
            wait_until(lambda refused=refused: refused() is None, 5)
    finally:
        gc.enable()


def test_a_cut_or_garbled_body_is_refused_on_every_route(server):
    for path, api in ROUTES.items():
        body = Asking().body(api)
        assert "Not valid JSON" in refusal(server, path, body[:-9])
        assert "Not valid UTF-8" in refusal(server, path, body.replace(b"Hello", b"caf\xe9"))


@pytest.mark.parametrize("text", ["word " * 1_000_000, "語" * 1_000_000, " \t\n" * 1_000_000], ids=lambda _: "")
def test_a_prompt_far_past_the_context_is_judged_by_its_beginning(server, work, text):
    for path, body in (
        ("/v1/completions", json.dumps({"prompt": text})),
        ("/v1/messages", Asking([text]).body(anthropic)),
    ):
        assert "tokens > 4095 (--context-length)" in refusal(server, path, body)
    assert work["tokenised"] < 100_000


def test_text_that_shrinks_in_the_prompt_is_not_refused_for_its_size(server):
    request = chat(Asking())
    padded = json.dumps({"a": ["語言"] * 400}, indent="\t \t" * 20)
    request["messages"][1]["tool_calls"][0]["function"]["arguments"] = padded
    assert len(padded) > 10 * 4096 and server.post(**request).is_success


def test_a_schema_that_is_only_a_reference_to_itself(server):
    for path, api in GENERATING.items():
        assert "back to itself" in refusal(server, path, Asking(schemas=[{"$ref": "#"}]).body(api))


def test_tools_that_are_each_within_the_budget_are_not_all_compiled(monkeypatch):
    begun, normal_form = [], composition.NormalForm
    with serving(scripted_model("Hi", context_length=1_000_000)) as server:
        monkeypatch.setattr(composition, "NormalForm", lambda *each: begun.append(1) or normal_form(*each))
        schemas = [{"propertyNames": {"pattern": f"^(?:[ab]*a[ab]{{14}}x{n}|[a-z]*)$"}} for n in range(4096)]
        assert "max_compile_work" in refusal(server, "/v1/chat/completions", Asking(schemas=schemas).body(chat))
    assert 2 <= len(begun) <= 20


def test_the_limits_on_size_are_settings():
    settings = ModelSettings(max_prompt_bytes=1000, max_schema_bytes=200, max_messages=3)
    with serving(scripted_model("Hi", settings=settings)) as server:
        assert server.post(messages=[{"role": "user", "content": "é" * 490}], tools=[]).is_success
        assert "bytes > 1000 (--max-prompt-bytes)" in server.refusal(**chat(Asking(["é" * 501])))["message"]
        assert "bytes > 1000" in refusal(server, "/v1/completions", json.dumps({"prompt": "é" * 501}))
        (request := chat(Asking()))["messages"][1]["tool_calls"] *= 4
        assert "4 > 3 (--max-messages)" in server.refusal(**request)["message"]
        error = server.refusal(tools=[tool("small", closed()), tool("large", closed(a={"title": "a" * 200}))])
        assert "'large'" in error["message"] and error["param"] == "tools[1].function.parameters"


def test_the_limits_reach_the_model():
    flags = ["--max-prompt-bytes", "1", "--max-schema-bytes", "2", "--max-compile-work", "3000"]
    settings = read_settings(["a-model", *flags]).for_model()
    assert (settings.max_prompt_bytes, settings.max_schema_bytes, settings.max_compile_work) == (1, 2, 3000)
