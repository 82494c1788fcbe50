"""Our events as Anthropic's. A stream frames them, and a whole reply folds the same ones."""

import json
from collections.abc import AsyncGenerator, Container, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from strictcall.models.events import CallArguments, CallEnd, CallStart, Content, Finish, Reasoning, Usage
from strictcall.server.anthropic.errors import error_body
from strictcall.server.jsontext import Json
from strictcall.server.mcp.events import Listing, LoopEvent, Paused, Result, Running
from strictcall.server.replies import named_frame, or_error
from strictcall.server.translation import new_id, to_signature

Events = AsyncGenerator[Json, None]
PING = named_frame({"type": "ping"})


@dataclass
class ReplyWriter:
    """A call is sent once it is whole and checked, as clients run a `tool_use` block whatever the stop reason."""

    model_name: str
    max_tokens: int
    shows_thinking: bool
    shows_listings: bool
    eager_tools: Container[str]
    """The tools whose input the client wants as it is written."""

    _index: int = -1
    _open: Json = field(default_factory=dict)
    _hidden_thinking: list[str] = field(default_factory=list)
    _mcp_call_id: str = ""

    async def write(self, events: AsyncGenerator[tuple[int, LoopEvent], None], prompt_tokens: int) -> Events:
        message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": self.model_name}
        unfinished: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
        async with aclosing(events):
            usage = write_usage(Usage(prompt_tokens, 0))
            yield {"type": "message_start", "message": message | unfinished | {"usage": usage}}
            async for _, event in events:
                for written in self._translate(event) if self.max_tokens else self._without_output(event):
                    yield written

    def _without_output(self, event: LoopEvent) -> Iterator[Json]:
        if isinstance(event, Finish):
            yield from self._translate(Finish("length", replace(event.usage, completion_tokens=0, reasoning_tokens=0)))

    def _translate(self, event: LoopEvent) -> Iterator[Json]:
        match event:
            case Content(text):
                if self._open.get("type") != "text":
                    yield from self._start(type="text", text="")
                yield self._delta(type="text_delta", text=text)
            case Reasoning(text):
                if self._open.get("type") != "thinking":
                    yield from self._start(type="thinking", thinking="", signature="")
                if self.shows_thinking:
                    yield self._delta(type="thinking_delta", thinking=text)
                else:
                    self._hidden_thinking.append(text)
            case CallStart(_, name, id):
                yield from self._start_call(name, id) if name in self.eager_tools else self._stop()
            case CallArguments(text=text) if self._open:
                yield self._delta(type="input_json_delta", partial_json=text)
            case CallEnd(_, name, arguments, id):
                if not self._open:
                    yield from self._start_call(name, id)
                    yield self._delta(type="input_json_delta", partial_json=arguments)
                yield from self._stop()
            case Listing() | Running() | Result():
                yield from self._translate_mcp(event)
                yield from self._stop()
            case Finish():
                if self._open.get("type") != "tool_use":  # a cut call is left open
                    yield from self._stop()
                delta = {"stop_reason": self._stop_reason(event), "stop_sequence": event.stop_text}
                yield {"type": "message_delta", "delta": delta, "usage": write_usage(event.usage)}
                yield {"type": "message_stop"}

    def _translate_mcp(self, event: Listing | Running | Result) -> Iterator[Json]:
        match event:
            case Listing(server, tools) if self.shows_listings:
                listed = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools]
                yield from self._start(type="mcp_tool_listing", mcp_server_name=server, tools=listed)
            case Running(call):
                self._mcp_call_id = f"mcp{call.id}"
                fields: Json = {"id": self._mcp_call_id, "name": call.name, "server_name": call.server, "input": {}}
                yield from self._start(type="mcp_tool_use", **fields)
                yield self._delta(type="input_json_delta", partial_json=call.arguments)
            case Result(text, failure):
                fields = {"tool_use_id": self._mcp_call_id, "content": [{"type": "text", "text": text}]}
                yield from self._start(type="mcp_tool_result", is_error=failure is not None, **fields)

    def _start_call(self, name: str, id: str) -> Iterator[Json]:
        return self._start(type="tool_use", id=id, name=name, input={})

    def _start(self, **block: object) -> Iterator[Json]:
        yield from self._stop()
        self._index, self._open = self._index + 1, block
        yield {"type": "content_block_start", "index": self._index, "content_block": block}

    def _delta(self, **delta: str) -> Json:
        return {"type": "content_block_delta", "index": self._index, "delta": delta}

    def _stop(self) -> Iterator[Json]:
        if self._open.get("type") == "thinking":
            yield self._delta(type="signature_delta", signature=to_signature("".join(self._hidden_thinking)))
            self._hidden_thinking.clear()
        if self._open:
            yield {"type": "content_block_stop", "index": self._index}
        self._open = {}

    def _stop_reason(self, finish: Finish) -> str:
        if isinstance(finish, Paused):
            return "pause_turn"
        if finish.reason == "length":
            is_full = finish.usage.completion_tokens < self.max_tokens
            return "model_context_window_exceeded" if is_full else "max_tokens"
        return "tool_use" if finish.reason == "tool_calls" else "stop_sequence" if finish.stop_text else "end_turn"


def write_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": usage.cached_tokens,
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }


async def frame_events(events: Events) -> AsyncGenerator[str, None]:
    async with aclosing(or_error(events, error_body)) as objects:
        async for event in objects:
            yield named_frame(event)


async def fold_events(events: Events) -> Json:
    """A block joins the message when it stops, which that of a cut call never does."""
    async for event in events:
        match event["type"]:
            case "message_start":
                message = event["message"]
            case "content_block_start":
                block, deltas = event["content_block"], []
            case "content_block_delta":
                deltas.append(event["delta"])
            case "content_block_stop":
                message["content"].append(fold_block(block, deltas))
            case "message_delta":
                message |= event["delta"] | {"usage": event["usage"]}
    return message


def fold_block(block: Json, deltas: list[Json]) -> Json:
    def joined(key: str) -> str:
        return "".join([delta.get(key, "") for delta in deltas])

    if "input" in block:
        return block | {"input": json.loads(joined("partial_json"))}
    return block | {key: joined(key) for key in ("text", "thinking", "signature") if key in block}
