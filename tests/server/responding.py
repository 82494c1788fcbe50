"""Responses through the real SDK. Each reply and event is checked against OpenAI's types and specification."""

import json

from openai.types.responses import Response, ResponseStreamEvent
from openai.types.responses.response_item_list import ResponseItemList
from pydantic import TypeAdapter
from serving import LAMP, WEATHER, conform, error_of

EVENT = TypeAdapter(ResponseStreamEvent)
GET_WEATHER, SET_LAMP = ({"type": "function", **tool["function"]} for tool in (WEATHER, LAMP))
NOTE = {"type": "custom", "name": "note", "description": "Write a note."}


def grammar_tool(syntax, definition, name="write"):
    return {"type": "custom", "name": name, "format": {"type": "grammar", "syntax": syntax, "definition": definition}}


def checked(body):
    conform(body, "Response")
    return Response.model_validate(body, strict=True)


def whole(server, input="Hello", **fields):
    return checked(
        json.loads(server.sdk.responses.with_raw_response.create(model="any", input=input, **fields).content)
    )


def post(server, input="Hello", **fields):
    return server.http.post("/v1/responses", content=json.dumps({"input": input} | fields))


def refusal(server, status=400, **fields):
    """The error, which must be the same whether or not a stream was asked for."""
    error = error_of(post(server, **fields), status)
    assert error_of(post(server, **{"stream": True} | fields), status) == error
    return error


def events(server, input="Hello", **fields):
    response = post(server, input, stream=True, **fields)
    assert (response.status_code, response.headers["content-type"]) == (200, "text/event-stream; charset=utf-8")
    found = []
    for number, frame in enumerate(response.text.removesuffix("\n\n").split("\n\n")):
        name, data = frame.split("\n")
        found.append(event := json.loads(data.removeprefix("data: ")))
        assert (name, event["sequence_number"]) == (f"event: {event['type']}", number)
        conform(event, "ResponseStreamEvent")
        EVENT.validate_python(event, strict=True)
    return found


def names(events):
    """Without repeats."""
    kinds = [event["type"].removeprefix("response.") for event in events]
    return [kind for kind, before in zip(kinds, [None, *kinds], strict=False) if kind != before]


def reply(server, input="Hello", **fields):
    """A whole reply, once the stream's last event, its finished items and its deltas have all said the same."""
    response, stream = whole(server, input, **fields), events(server, input, **fields)
    last = stream[-1]["response"]
    assert stream[-1]["type"] == f"response.{response.status}"
    assert [event["item"] for event in stream if event["type"] == "response.output_item.done"] == last["output"]
    assert list(map(gist, checked(last).output)) == list(map(gist, response.output))
    for index, item in enumerate(checked(last).output):
        deltas = [event for event in stream if "delta" in event and event["item_id"] == item.id]
        assert {event["output_index"] for event in deltas} <= {index}
        assert "".join(event["delta"] for event in deltas) == text_of(item)
    return response


def text_of(item):
    if item.type in ("message", "reasoning"):
        return "".join(part.text for part in item.content or item.summary)
    return item.input if item.type == "custom_tool_call" else item.arguments


def gist(item):
    return item.to_dict() | {"id": None, "call_id": None}


def said(response):
    return [(getattr(item, "name", item.type), text_of(item)) for item in response.output]


def result_of(call, output):
    return {"type": f"{call.type}_output", "call_id": call.call_id, "output": output}


def listed(server, response_id, **query):
    body = json.loads(server.sdk.responses.input_items.with_raw_response.list(response_id, **query).content)
    conform(body, "ResponseItemList")
    return ResponseItemList.model_validate(body, strict=True)
