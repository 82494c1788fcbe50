"""A turn's events as output items, and as the stream events that build them.

A call that was cut short gets no `done` event and is left out of the output. Codex runs a call on `output_item.done`
alone, and half of a custom tool's input looks no different from all of it.
"""

from collections.abc import Iterator

from strictcall.models.events import CallArguments, CallEnd, CallStart, Content, Finish, Logprobs, Reasoning
from strictcall.server.jsontext import Json
from strictcall.server.mcp.events import ApprovalNeeded, Listing, LoopEvent, Result, Running
from strictcall.server.mcp.request import McpCall
from strictcall.server.openai.chat_reply import write_logprobs
from strictcall.server.openai.responses.catalogue import Catalogue
from strictcall.server.openai.responses.ids import item_id
from strictcall.server.openai.responses.items import output_text
from strictcall.server.openai.responses.request import ResponsesRequest
from strictcall.server.translation import to_signature

Events = Iterator[Json]

# By a part's type: its item, the item's list of parts, and the names of the events for the part and for its text.
PARTS = {
    "output_text": ("message", "content", "content_part", "output_text"),
    "reasoning_text": ("reasoning", "content", "content_part", "reasoning_text"),
    "summary_text": ("reasoning", "summary", "reasoning_summary_part", "reasoning_summary_text"),
}
PAYLOADS = {"function_call": "arguments", "custom_tool_call": "input"}


class Output:
    def __init__(self, response_id: str, catalogue: Catalogue, request: ResponsesRequest) -> None:
        self._response_id, self._catalogue = response_id, catalogue
        self._reasoning_part = "summary_text" if request.reasoning.summary else "reasoning_text"
        # With nothing stored, the AI SDK sends back only the reasoning that has this field.
        self._signs_reasoning = "reasoning.encrypted_content" in request.include
        self.items: list[Json] = []
        """Those that are done."""

        self._item: Json = {}
        self._is_open = False
        self._part: Json | None = None  # of the item, while its text is being written
        self._texts: list[str] = []
        self._logprobs: list[Json] = []

    def read(self, event: LoopEvent) -> Events:
        match event:
            case Content(text):
                yield from self._write("output_text", text)
            case Reasoning(text):
                yield from self._write(self._reasoning_part, text)
            case Logprobs(tokens) if self._part and self._part["type"] == "output_text":
                self._logprobs += (logprobs := write_logprobs(*tokens)["content"])
                yield self._event("output_text.delta", content_index=0, delta="", logprobs=logprobs)
            case CallStart(_, name, id):
                yield from self._start_call(name, id)
            case CallArguments(text=text):
                self._texts.append(text)
                yield self._event(f"{self._item['type']}_{PAYLOADS[self._item['type']]}.delta", delta=text)
            case CallEnd(arguments=text):
                payload = {(field := PAYLOADS[self._item["type"]]): text}
                yield self._event(f"{self._item['type']}_{field}.done", name=self._item["name"], **payload)
                yield self._done(**payload, status="completed")
            case Listing() | Running() | Result() | ApprovalNeeded():
                yield from self._read_mcp(event)
            case Finish(reason):
                if reason == "stop" and self._item.get("type") != "message":
                    yield from self._write("output_text", "")  # agents take a reply with no message as unfinished
                yield from self._end_text("incomplete" if reason == "length" else "completed")

    def so_far(self) -> list[Json]:
        """What the events up to now have built, with the item that is still being written."""
        if not self._is_open:
            return self.items
        written: Json = {}
        if self._part:
            written[PARTS[self._part["type"]][1]] = [self._written_part(self._part)]
        elif field := PAYLOADS.get(self._item["type"]):
            written[field] = "".join(self._texts)
        return [*self.items, self._item | written]

    def _written_part(self, part: Json) -> Json:
        return part | {"text": "".join(self._texts)} | ({"logprobs": self._logprobs} if "logprobs" in part else {})

    def _end_text(self, status: str = "completed") -> Events:
        if self._part is None:
            return
        _, field, part_event, text_event = PARTS[self._part["type"]]
        place, logprobs = {f"{field}_index": 0}, {"logprobs": self._logprobs} if "logprobs" in self._part else {}
        part, self._part = self._written_part(self._part), None
        yield self._event(f"{text_event}.done", **place, text=part["text"], **logprobs)
        yield self._event(f"{part_event}.done", **place, part=part)
        if self._signs_reasoning and self._item["type"] == "reasoning":
            self._item = self._item | {"encrypted_content": to_signature(part["text"])}
        yield self._done(**{field: [part]}, status=status)

    def _write(self, kind: str, text: str) -> Events:
        item, field, part_event, text_event = PARTS[kind]
        place, is_message = {f"{field}_index": 0}, item == "message"
        if self._part is None or self._part["type"] != kind:
            fields: Json = {"role": "assistant"} if is_message else {"summary": []}
            yield from self._add(item, status="in_progress", content=[], **fields)
            self._part = output_text("") if is_message else {"type": kind, "text": ""}
            yield self._event(f"{part_event}.added", **place, part=self._part)
        self._texts.append(text)
        yield self._event(f"{text_event}.delta", **place, delta=text, **{"logprobs": []} if is_message else {})

    def _start_call(self, name: str, id: str) -> Events:
        entry = self._catalogue.by_name[name]
        kind = "custom_tool_call" if entry.is_custom else "function_call"
        fields = {"call_id": id, "name": entry.declared.name, PAYLOADS[kind]: ""}
        namespace = {"namespace": entry.namespace.name} if entry.namespace else {}
        return self._add(kind, status="in_progress", **fields, **namespace)

    def _read_mcp(self, event: Listing | Running | Result | ApprovalNeeded) -> Events:
        match event:
            case Listing(server, tools):
                yield from self._add("mcp_list_tools", server_label=server, tools=[])
                yield self._event("mcp_list_tools.in_progress")
                yield self._event("mcp_list_tools.completed")
                listed = [
                    {"name": t.name, "description": t.description, "input_schema": t.schema}
                    | {"annotations": dict(t.annotations)}
                    for t in tools
                ]
                yield self._done(tools=listed)
            case Running(call):
                fields = mcp_fields(call) | {"arguments": "", "approval_request_id": call.approval_id}
                yield from self._add("mcp_call", status="in_progress", output=None, error=None, **fields)
                self._item = self._item | {"arguments": call.arguments}
                yield self._event("mcp_call.in_progress")
                yield self._event("mcp_call_arguments.delta", delta=call.arguments)
                yield self._event("mcp_call_arguments.done", arguments=call.arguments)
            case Result(text, None):
                yield self._event("mcp_call.completed")
                yield self._done(output=text, status="completed")
            case Result():
                yield self._event("mcp_call.failed")
                yield self._done(error=mcp_error(event), status="failed")
            case ApprovalNeeded(call):
                yield from self._add("mcp_approval_request", **mcp_fields(call))
                yield self._done()

    def _add(self, kind: str, **fields: object) -> Events:
        yield from self._end_text()
        self._is_open, self._texts, self._logprobs = True, [], []
        self._item = {"id": item_id(self._response_id, kind, f"o{len(self.items)}"), "type": kind, **fields}
        yield {"type": "response.output_item.added", "output_index": len(self.items), "item": self._item}

    def _done(self, **fields: object) -> Json:
        self._is_open = False
        self.items.append(item := self._item | fields)
        return {"type": "response.output_item.done", "output_index": len(self.items) - 1, "item": item}

    def _event(self, name: str, /, **fields: object) -> Json:
        return {"type": f"response.{name}", "item_id": self._item["id"], "output_index": len(self.items), **fields}


def mcp_fields(call: McpCall) -> Json:
    return {"server_label": call.server, "name": call.name, "arguments": call.arguments}


def mcp_error(result: Result) -> Json:
    if result.failure == "tool":
        return {"type": "mcp_tool_execution_error", "content": result.text}
    kind = "http_error" if result.failure == "http" else "mcp_protocol_error"
    return {"type": kind, "code": result.code, "message": result.text}
