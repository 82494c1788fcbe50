"""Anthropic's and Google's SDKs on a running server. Replies are checked against their types and the stream."""

import json

import anthropic
from anthropic.types import Message, RawMessageStreamEvent
from anthropic.types.shared import ErrorResponse
from google import genai
from google.genai import types
from pydantic import TypeAdapter
from serving import HELLO

EVENT = TypeAdapter(RawMessageStreamEvent)
SAY_HELLO = [{"role": "user", "parts": [{"text": "Hello"}]}]


def anthropic_tool(chat_tool, **fields):
    function = chat_tool["function"]
    schema = function.get("parameters", {"type": "object", "properties": {}, "additionalProperties": False})
    return {key: value for key, value in function.items() if key != "parameters"} | {"input_schema": schema} | fields


def gemini_tools(*chat_tools):
    spelling = {"parameters": "parametersJsonSchema"}
    functions = [{spelling.get(key, key): value for key, value in each["function"].items()} for each in chat_tools]
    return [{"functionDeclarations": functions}] if functions else []


class Anthropic:
    def __init__(self, server, key="any"):
        self.server, transport = server, anthropic.DefaultHttpxClient(trust_env=False)
        self.sdk = anthropic.Anthropic(base_url=server.url, api_key=key, max_retries=0, http_client=transport)

    def post(self, path="/v1/messages", headers=None, **fields):
        body = {"model": "any", "max_tokens": 1000, "messages": HELLO} | fields
        return self.server.http.post(path, content=json.dumps(body), headers=headers)

    def whole(self, **fields):
        response = self.post(**fields)
        assert response.status_code == 200, response.text
        return Message.model_validate(response.json(), strict=True)

    def events(self, **fields):
        response, events = self.post(stream=True, **fields), []
        assert response.headers["content-type"].startswith("text/event-stream"), response.text
        for frame in response.text.removesuffix("\n\n").split("\n\n"):
            name, data = frame.split("\n")
            events.append(event := json.loads(data.removeprefix("data: ")))
            assert name == f"event: {event['type']}"
            if event["type"] not in ("ping", "error"):
                EVENT.validate_python(event)
        return events

    def reply(self, messages=HELLO, max_tokens=1000, **fields):
        """A whole reply, once the stream, as the SDK puts it together, has said the same."""
        whole = self.whole(messages=messages, max_tokens=max_tokens, **fields)
        with self.sdk.messages.stream(model="any", messages=messages, max_tokens=max_tokens, extra_body=fields) as s:
            assert without_ids(s.get_final_message()) == without_ids(whole)
        return whole

    def refusal(self, status=400, **fields):
        whole, streamed = self.post(**fields), self.post(**{"stream": True} | fields)
        assert (whole.status_code, streamed.status_code) == (status, status)
        assert whole.json() == streamed.json() | {"request_id": whole.headers["request-id"]}
        return ErrorResponse.model_validate(whole.json(), strict=True).error


def without_ids(message):
    unwanted = {"id": True, "content": {"__all__": {"id", "parsed_output"}}}
    return message.model_dump(exclude=unwanted, exclude_none=True, warnings=False)


class Gemini:
    def __init__(self, server, key="any", **options):
        options = types.HttpOptions(base_url=server.url, client_args={"trust_env": False}, **options)
        self.server, self.sdk = server, genai.Client(api_key=key, vertexai=False, http_options=options)

    def post(self, method="generateContent", **fields):
        return self.server.http.post(
            f"/v1beta/models/any:{method}", content=json.dumps({"contents": SAY_HELLO} | fields)
        )

    def whole(self, **fields):
        """The SDK's types refuse unknown fields."""
        response = self.post(**fields)
        assert response.status_code == 200, response.text
        return types.GenerateContentResponse.model_validate_json(response.text)

    def chunks(self, **fields):
        response = self.post("streamGenerateContent?alt=sse", **fields)
        assert response.headers["content-type"].startswith("text/event-stream"), response.text
        lines = [line for line in response.text.split("\n") if line]
        assert all(line.startswith("data: {") for line in lines)
        return [json.loads(line.removeprefix("data: ")) for line in lines]

    def reply(self, **fields):
        """A whole reply, once the stream has said the same."""
        whole = self.whole(**fields)
        chunks = [types.GenerateContentResponse.model_validate_json(json.dumps(c)) for c in self.chunks(**fields)]
        assert gist(chunks) == gist([whole])
        assert [bool(chunk.candidates[0].finish_reason) for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
        return whole

    def refusal(self, status=400, **fields):
        whole, streamed = self.post(**fields), self.post("streamGenerateContent?alt=sse", **fields)
        assert (whole.status_code, streamed.status_code, whole.text) == (status, status, streamed.text)
        error = whole.json()["error"]
        assert error.keys() == {"code", "message", "status"} and error["code"] == status
        return error


def gist(chunks):
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    texts = ["".join(part.text or "" for part in parts if bool(part.thought) == thought) for thought in (True, False)]
    calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
    signatures = [part.thought_signature for part in parts if part.thought_signature]
    return texts, calls, signatures, chunks[-1].candidates[0].finish_reason, chunks[-1].usage_metadata
