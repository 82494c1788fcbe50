"""Anthropic's Messages."""

from collections.abc import Iterator
from itertools import groupby

import anthropic
import httpx2

from strictcall.benchmarks.apis import present, with_extra
from strictcall.benchmarks.reply import Outcome, Reply
from strictcall.benchmarks.request import Json, Message, Request
from strictcall.benchmarks.targets import Target

STOPS: dict[str | None, Outcome] = {
    "max_tokens": "cut off",
    "model_context_window_exceeded": "cut off",
    "refusal": "refused",
    "schema_enforcement_failed": "invalid",
}


class Client:
    def __init__(self, target: Target, key: str, http: httpx2.AsyncClient) -> None:
        self.target = target
        url = target.url.rstrip("/").removesuffix("/v1")
        self.sdk = anthropic.AsyncAnthropic(base_url=url, api_key=key, http_client=http, max_retries=0, timeout=None)

    async def first_model(self) -> str:
        return (await self.sdk.models.list()).data[0].id

    async def stream(self, request: Request, reply: Reply) -> bool:
        # Anthropic's own API has no temperature. Other servers of it do.
        body = body_of(request) | {"temperature": None if self.target.vendor else request.temperature}
        ended = False
        async with await self.sdk.messages.create(
            model=self.target.model, messages=[], max_tokens=1, stream=True, extra_body=with_extra(body, self.target)
        ) as events:
            async for event in events:
                if event.type == "message_start":
                    read_usage(event.message.usage, reply)
                elif event.type == "content_block_start" and event.content_block.type == "tool_use":
                    reply.add_to_call(event.index, event.content_block.name)
                elif event.type == "content_block_delta":
                    reply.note_token(getattr(event.delta, "thinking", None))
                    reply.add_text(getattr(event.delta, "text", None))
                    reply.add_to_call(event.index, arguments=getattr(event.delta, "partial_json", None))
                elif event.type == "message_delta":
                    read_usage(event.usage, reply)
                    reply.outcome, ended = STOPS.get(event.delta.stop_reason), True
        return ended


def read_usage(usage: anthropic.types.Usage | anthropic.types.MessageDeltaUsage, reply: Reply) -> None:
    reply.output_tokens = usage.output_tokens
    if usage.input_tokens is not None:  # It leaves out what was read from the cache or written to it.
        reply.cached_tokens = usage.cache_read_input_tokens
        reply.input_tokens = usage.input_tokens + (reply.cached_tokens or 0) + (usage.cache_creation_input_tokens or 0)


def body_of(request: Request) -> Json:
    tools = [
        present(
            {"name": each.name, "description": each.description, "input_schema": each.parameters, "strict": each.strict}
        )
        for each in request.functions
    ]
    turns = groupby((each for each in request.messages if not each.instructs), lambda each: each.role == "assistant")
    return {
        "system": request.instructions or None,
        "messages": [
            {"role": "assistant" if is_own else "user", "content": [b for each in turn for b in blocks_of(each)]}
            for is_own, turn in turns
        ],
        "tools": tools or None,
        "tool_choice": choice_of(request) if tools else None,
        "output_config": request.format and {"format": {"type": "json_schema", "schema": request.format.definition}},
        "max_tokens": request.max_tokens,
    }


def choice_of(request: Request) -> Json:
    if request.tool_choice == "none":
        return {"type": "none"}
    kind = "tool" if request.named_tool else "any" if request.tool_choice == "required" else "auto"
    only_one = request.parallel_tool_calls is False
    return present({"type": kind, "name": request.named_tool, "disable_parallel_tool_use": only_one or None})


def blocks_of(message: Message) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
    elif message.content:
        yield {"type": "text", "text": message.content}
    for call in message.tool_calls or []:
        yield {"type": "tool_use", "id": call.id, "name": call.function.name, "input": call.function.values()}
