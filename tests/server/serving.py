"""A real server on loopback, driven by the real SDK. Replies are checked against OpenAI's types and specification."""

import functools
import json
import lzma
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import jsonschema_rs
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from strictcall.server.connections import listen
from strictcall.server.serve import create_server
from strictcall.server.settings import Settings
from strictcall.server.store.store import Store

SHARED = Path(__file__).parents[3] / "shared"
SPECIFICATION = SHARED / "data" / "openai-openapi.json.xz"
COMMAND = [sys.executable, "-c", "import sys; from strictcall.server.cli import main; sys.exit(main())"]
HELLO = [{"role": "user", "content": "Hello"}]


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def tool(name, parameters=None, **fields):
    function = {"name": name, **fields} | ({} if parameters is None else {"parameters": parameters})
    return {"type": "function", "function": function}


def named(name):
    return {"type": "function", "function": {"name": name}}


def subset(mode, *names):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [named(name) for name in names]}}


def json_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def call(name, arguments):
    """A call as Granite writes it. `arguments` is a value, or its exact text."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return f'<tool_call>\n{{"name": "{name}", "arguments": {text}}}\n</tool_call>'


def calls_of(choice):
    return [(each.function.name, json.loads(each.function.arguments)) for each in choice.message.tool_calls or []]


WEATHER = tool("get_weather", closed(city={"type": "string"}), description="The weather in a city now.")
LAMP = tool("set_lamp", closed(room={"enum": ["hall", "study"]}, on={"type": "boolean"}), description="Switch a lamp.")


class Running:
    def __init__(self, model, port):
        self.model, self.engine, self.port = model, model.engine, port
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        transport = openai.DefaultHttpxClient(trust_env=False)
        self.sdk = openai.OpenAI(base_url=f"{self.url}/v1", api_key="any", max_retries=0, http_client=transport)

    def play(self, *scripts):
        """What the scripted engine writes next."""
        self.engine.scripts = list(scripts)

    def whole(self, messages=HELLO, **fields):
        raw = self.sdk.chat.completions.with_raw_response.create(model="any", messages=messages, **fields)
        body = json.loads(raw.content)
        conform(body, "CreateChatCompletionResponse")
        return ChatCompletion.model_validate(body, strict=True)

    def events(self, messages=HELLO, **fields):
        """The data of each server-sent event."""
        response = self.post(messages=messages, stream=True, **fields)
        assert (response.status_code, response.headers["content-type"]) == (200, "text/event-stream; charset=utf-8")
        *frames, rest = response.text.split("\n\n")
        assert rest == "" and all(frame.startswith("data: ") and "\n" not in frame for frame in frames)
        return [frame.removeprefix("data: ") for frame in frames]

    def chunks(self, messages=HELLO, **fields):
        *events, last = self.events(messages, **fields)
        assert last == "[DONE]"
        chunks = [json.loads(event) for event in events]
        for chunk in chunks:
            conform(chunk, "CreateChatCompletionStreamResponse")
        assert len({(chunk["id"], chunk["created"], chunk["model"]) for chunk in chunks}) == 1
        return chunks

    def reply(self, messages=HELLO, extra_body=None, **fields):
        """The first choice of a whole reply, once the stream, as the SDK puts it together, has said the same."""
        whole, state = self.whole(messages, extra_body=extra_body, **fields), ChatCompletionStreamState()
        for chunk in self.chunks(messages, **fields, **extra_body or {}):
            state.handle_chunk(ChatCompletionChunk.model_validate(chunk, strict=True))
        assert list(map(gist, state.current_completion_snapshot.choices)) == list(map(gist, whole.choices))
        return whole.choices[0]

    def post(self, **fields):
        return self.http.post("/v1/chat/completions", content=json.dumps({"messages": HELLO} | fields))

    def refusal(self, status=400, **fields):
        """The error, which must be the same whether or not a stream was asked for."""
        error = error_of(self.post(**fields), status)
        assert error_of(self.post(**{"stream": True} | fields), status) == error
        return error


@contextmanager
def serving(model, **options):
    settings = Settings(model=model.name, port=0, **options)
    with listen(settings.host, settings.port) as listener:
        server = create_server(model, settings, Store.open(settings))
        running = Running(model, listener.getsockname()[1])
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with running.http, running.sdk:
                wait_until(lambda: server.started)
                yield running
        finally:
            server.should_exit = True
            thread.join(30)
    assert not thread.is_alive()


def open_request(server, path="/v1/chat/completions", **fields):
    """A socket on which a request has been sent. To close it is to leave."""
    body = json.dumps({"messages": HELLO} | fields)
    client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    client.sendall((head + body).encode())
    return client


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def gist(choice):
    message = choice.message
    calls = [(each.function.name, each.function.arguments) for each in message.tool_calls or []]
    tokens = choice.logprobs and [entry.token for entry in choice.logprobs.content]
    return message.content or "", getattr(message, "reasoning_content", None), calls, choice.finish_reason, tokens


def error_of(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/json"), response.text
    body = response.json()
    conform(body, "ErrorResponse")
    assert body["error"].keys() == {"message", "type", "param", "code"}
    return body["error"]


def conform(body, name):
    """Checks nothing where the specification is absent, which one skipped test makes known."""
    if SPECIFICATION.exists():
        validator(name).validate(body)


@functools.cache
def validator(name):
    return jsonschema_rs.Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components()})


@functools.cache
def components():
    def spell_out_nullable(node):  # the file claims OpenAPI 3.1, which has no such keyword
        return {"anyOf": [node, {"type": "null"}]} if node.get("nullable") is True else node

    with lzma.open(SPECIFICATION) as file:
        return json.load(file, object_hook=spell_out_nullable)["components"]
