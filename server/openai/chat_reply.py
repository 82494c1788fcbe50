"""Events as Chat Completions chunks. A stream frames the chunks, and a whole reply folds the same ones."""

import secrets
import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing

from strictcall.models.events import (
    CallArguments,
    CallStart,
    Content,
    Event,
    Finish,
    Logprob,
    Logprobs,
    Reasoning,
    Usage,
)
from strictcall.server.errors import ApiError
from strictcall.server.jsontext import Json
from strictcall.server.openai.chat_request import ChatRequest
from strictcall.server.openai.errors import error_body
from strictcall.server.replies import ChoiceEvents, data_frame

Chunks = AsyncGenerator[Json, None]


async def write_chunks(events: ChoiceEvents, chat: ChatRequest, model_name: str) -> Chunks:
    with_usage = chat.stream_options.include_usage or not chat.stream
    head = {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion.chunk",
        "created": int(time.time()),
        "model": model_name,
    } | ({"usage": None} if with_usage else {})

    def chunk(index: int, fields: Json) -> Json:
        return head | {"choices": [{"index": index, "delta": {}, "logprobs": None, "finish_reason": None} | fields]}

    usages = []
    async with aclosing(events):
        for index in range(chat.n):
            yield chunk(
                index, {"delta": {"role": "assistant"}, "logprobs": write_logprobs() if chat.logprobs else None}
            )
        async for index, event in events:
            if isinstance(event, Finish):
                usages.append(event.usage)
            if fields := write_event(event):
                yield chunk(index, fields)
    if with_usage:
        yield head | {"choices": [], "usage": write_usage(usages)}


def write_event(event: Event) -> Json | None:
    """The fields that an event sets in its chunk's choice. Clients join repeated strings, so none is sent twice."""
    match event:
        case Reasoning(text):
            return {"delta": {"reasoning_content": text}}
        case Content(text):
            return {"delta": {"content": text}}
        case CallStart(index, name):
            call = {"index": index, "id": f"call_{secrets.token_hex(12)}", "type": "function"}
            return {"delta": {"tool_calls": [call | {"function": {"name": name, "arguments": ""}}]}}
        case CallArguments(index, text):
            return {"delta": {"tool_calls": [{"index": index, "function": {"arguments": text}}]}}
        case Logprobs(tokens):
            return {"logprobs": write_logprobs(*tokens)}
        case Finish(reason):
            return {"finish_reason": reason}
    return None


def write_logprobs(*tokens: Logprob) -> Json:
    def entry(token: Logprob) -> Json:
        return {"token": token.text, "logprob": token.logprob, "bytes": list(token.utf8)}

    content = [entry(token) | {"top_logprobs": [entry(other) for other in token.top]} for token in tokens]
    return {"content": content, "refusal": None}


def write_usage(choices: list[Usage]) -> Json:
    """The choices share one prompt. What one of them computed and the others reused was not cached."""
    prompt, completion = choices[0].prompt_tokens, sum(usage.completion_tokens for usage in choices)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": min(usage.cached_tokens for usage in choices)},
        "completion_tokens_details": {"reasoning_tokens": sum(usage.reasoning_tokens for usage in choices)},
    }


async def frame_chunks(chunks: Chunks) -> AsyncGenerator[str, None]:
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield data_frame(chunk)
    except ApiError as error:  # the 200 has gone, so the error is the last event
        yield data_frame(error_body(error))
    else:
        yield "data: [DONE]\n\n"


async def fold_chunks(chunks: Chunks) -> Json:
    by_index = defaultdict(list)
    async for chunk in chunks:
        for piece in chunk["choices"]:
            by_index[piece["index"]].append(piece)
    return chunk | {"object": "chat.completion", "choices": [fold_choice(pieces) for pieces in by_index.values()]}


def fold_choice(pieces: list[Json]) -> Json:
    deltas = [piece["delta"] for piece in pieces]
    content, reasoning = ("".join(delta.get(key, "") for delta in deltas) for key in ("content", "reasoning_content"))
    calls = fold_calls([part for delta in deltas for part in delta.get("tool_calls", ())])

    # The specification requires some nulls and forbids others.
    message: Json = {"role": "assistant", "content": None if calls and not content else content, "refusal": None}
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = calls
    scored = [piece["logprobs"] for piece in pieces if piece["logprobs"]]
    logprobs = scored[0] | {"content": [token for part in scored for token in part["content"]]} if scored else None
    last = pieces[-1]
    return {"index": last["index"], "message": message, "logprobs": logprobs, "finish_reason": last["finish_reason"]}


def fold_calls(parts: list[Json]) -> list[Json]:
    arguments = defaultdict(list)
    for part in parts:
        arguments[part["index"]].append(part["function"]["arguments"])
    return [
        {
            "id": start["id"],
            "type": start["type"],
            "function": start["function"] | {"arguments": "".join(arguments[start["index"]])},
        }
        for start in parts
        if "id" in start
    ]
