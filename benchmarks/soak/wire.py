"""Each API's request and reply, whole or streamed, as plain JSON. The vendors' SDKs would cost too much CPU time."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from strictcall.benchmarks.apis import anthropic, gemini, present, responses
from strictcall.benchmarks.request import Call, Json, Request

GEMINI_TOP_LEVEL = ("system_instruction", "tools", "tool_config")


@dataclass
class Answer:
    status: int
    request_id: str = ""
    retry_after: str = ""
    error: str = ""
    end: Literal["finished", "cut off"] | None = None
    text: str = ""
    calls: dict[str, Call] = field(default_factory=dict)
    """Those that the API's own rules let a client run, by id."""


def write(api: str, request: Request, is_streamed: bool) -> tuple[str, Json]:
    """The path and the body."""
    common = {"model": "any", "stream": is_streamed, "temperature": request.temperature}
    match api:
        case "completions":
            return "/v1/completions", common | {"prompt": request.messages[0].content, "max_tokens": request.max_tokens}
        case "chat":
            choice = request.named_tool and {"type": "function", "function": {"name": request.named_tool}}
            body = request.model_dump(exclude_none=True) | present({"tool_choice": choice})
            return "/v1/chat/completions", common | body
        case "responses":
            return "/v1/responses", common | present(responses.body_of(request)) | {"store": True}
        case "anthropic":
            return "/v1/messages", common | present(anthropic.body_of(request))
    config = present(gemini.config_of(request) | {"automatic_function_calling": None})
    contents: list[Any] = gemini.contents_of(request)
    body = {name: config.pop(name) for name in GEMINI_TOP_LEVEL if name in config} | {"generation_config": config}
    body["contents"] = [content.model_dump(mode="json", exclude_none=True) for content in contents]
    return f"/v1beta/models/any:{'streamGenerateContent?alt=sse' if is_streamed else 'generateContent'}", body


def read(api: str, content: bytes, is_stream: bool, answer: Answer) -> None:
    data = [line[6:] for line in content.split(b"\n") if line.startswith(b"data: ")] if is_stream else [content]
    objects = [json.loads(each) for each in data if each != b"[DONE]"]
    if error := objects[-1].get("response", objects[-1]).get("error"):
        answer.error = error["message"]
    if answer.status == 200:
        READERS[api](objects, answer)


def read_chat(chunks: list[Json], answer: Answer) -> None:
    calls = {}
    for choice in (choice for chunk in chunks for choice in chunk.get("choices", ())):
        part = choice.get("delta") or choice.get("message") or {}
        answer.text += part.get("content") or choice.get("text") or ""
        for piece in part.get("tool_calls", ()):
            if "id" in piece:
                call = calls[piece["id"]] = Call(name=piece["function"]["name"], arguments="")
            call.arguments += piece["function"]["arguments"]
        if reason := choice["finish_reason"]:
            answer.end = "cut off" if reason == "length" else "finished"
            answer.calls = calls if reason == "tool_calls" else {}


def read_responses(events: list[Json], answer: Answer) -> None:
    response = events[-1].get("response", events[-1])
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    for item in (*response["output"], *done):
        if item["type"] == "function_call":
            answer.calls[item["call_id"]] = Call(name=item["name"], arguments=item["arguments"])
    answer.text = "".join(part["text"] for item in response["output"] for part in item.get("content", ()))
    if response["status"] in ("completed", "incomplete"):
        answer.end = "finished" if response["status"] == "completed" else "cut off"


def read_anthropic(events: list[Json], answer: Answer) -> None:
    blocks = events[0].get("content", [])
    for event in events:
        delta = event.get("delta", event)
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            blocks[-1]["text"] = blocks[-1].get("text", "") + (delta.get("text") or delta.get("partial_json", ""))
        elif reason := delta.get("stop_reason"):
            answer.end = "finished" if reason in ("end_turn", "tool_use") else "cut off"
    for block in blocks:
        if block["type"] == "tool_use":
            arguments = block.get("text") or json.dumps(block["input"])
            answer.calls[block["id"]] = Call(name=block["name"], arguments=arguments)
        else:
            answer.text += block["text"]


def read_gemini(chunks: list[Json], answer: Answer) -> None:
    for candidate in (candidate for chunk in chunks for candidate in chunk.get("candidates", ())):
        for part in candidate["content"]["parts"]:
            answer.text += part.get("text", "")
            if call := part.get("functionCall"):
                answer.calls[call["id"]] = Call(name=call["name"], arguments=json.dumps(call["args"]))
        if reason := candidate.get("finishReason"):
            answer.end = "finished" if reason == "STOP" else "cut off"


READERS: dict[str, Callable[[list[Json], Answer], None]] = {
    "completions": read_chat,
    "chat": read_chat,
    "responses": read_responses,
    "anthropic": read_anthropic,
    "gemini": read_gemini,
}
