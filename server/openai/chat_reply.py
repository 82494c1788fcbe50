"""Events as Chat Completions chunks. A stream frames the chunks, and a whole reply folds the same ones."""

import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from itertools import groupby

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
from strictcall.server.jsontext import Json
from strictcall.server.openai.chat_request import ChatRequest
from strictcall.server.openai.errors import error_body
from strictcall.server.replies import ChoiceEvents, data_frame, or_error
from strictcall.server.translation import new_id, total_usage

Chunks = AsyncGenerator[Json, None]
PAYLOADS = {"function": "arguments", "custom": "input"}


async def write_chunks(events: ChoiceEvents, chat: ChatRequest, model_name: str) -> Chunks:
    with_usage = chat.wants_usage
    head = {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion.chunk",
        "created": int(time.time()),
        "model": model_name,
    } | ({"usage": None} if with_usage else {})

    def chunk(index: int, fields: Json) -> Json:
        return head | {"choices": [{"index": index, "delta": {}, "logprobs": None, "finish_reason": None} | fields]}

    usages, calls = [], [CallWriter(chat) for _ in range(chat.n)]
    async with aclosing(events):
        for index in range(chat.n):
            yield chunk(
                index, {"delta": {"role": "assistant"}, "logprobs": write_logprobs() if chat.logprobs else None}
            )
        async for index, event in events:
            if isinstance(event, Finish):
                usages.append(event.usage)
            if fields := write_event(event, calls[index]):
                yield chunk(index, fields)
    if with_usage:
        yield head | {"choices": [], "usage": write_usage(usages)}


class CallWriter:
    """The calls of one choice, as function calls, custom calls or the legacy `function_call`."""

    def __init__(self, chat: ChatRequest) -> None:
        self._is_legacy, self._custom_names, self._kind = bool(chat.functions), chat.custom_names, "function"
        self.finish_reason = "function_call" if self._is_legacy else "tool_calls"

    def start(self, index: int, name: str, id: str) -> Json:
        self._kind = "custom" if name in self._custom_names else "function"
        head = {"index": index, "id": id, "type": self._kind}
        return self._delta(head, {"name": name, PAYLOADS[self._kind]: ""})

    def add(self, index: int, text: str) -> Json:
        return self._delta({"index": index}, {PAYLOADS[self._kind]: text})

    def _delta(self, head: Json, call: Json) -> Json:
        return {"function_call": call} if self._is_legacy else {"tool_calls": [head | {self._kind: call}]}


def write_event(event: Event, calls: CallWriter) -> Json | None:
    """The fields that an event sets in its chunk's choice. Clients join repeated strings, so none is sent twice."""
    match event:
        case Reasoning(text):
            return {"delta": {"reasoning_content": text}}
        case Content(text):
            return {"delta": {"content": text}}
        case CallStart(index, name, id):
            return {"delta": calls.start(index, name, id)}
        case CallArguments(index, text):
            return {"delta": calls.add(index, text)}
        case Logprobs(tokens):
            return {"logprobs": write_logprobs(*tokens)}
        case Finish(reason):
            return {"finish_reason": calls.finish_reason if reason == "tool_calls" else reason}
    return None


def write_logprobs(*tokens: Logprob) -> Json:
    def entry(token: Logprob) -> Json:
        return {"token": token.text, "logprob": token.logprob, "bytes": list(token.utf8)}

    content = [entry(token) | {"top_logprobs": [entry(other) for other in token.top]} for token in tokens]
    return {"content": content, "refusal": None}


def write_usage(*prompts: list[Usage]) -> Json:
    """Each list has the choices of one prompt."""
    totals = [total_usage(choices) for choices in prompts]
    prompt, completion = sum(each.prompt_tokens for each in totals), sum(each.completion_tokens for each in totals)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": sum(each.cached_tokens for each in totals)},
        "completion_tokens_details": {"reasoning_tokens": sum(each.reasoning_tokens for each in totals)},
    }


async def frame_chunks(chunks: Chunks) -> AsyncGenerator[str, None]:
    async with aclosing(or_error(chunks, error_body)) as objects:
        async for chunk in objects:
            yield data_frame(chunk)
    if "error" not in chunk:
        yield "data: [DONE]\n\n"


async def fold_chunks(chunks: Chunks, fold: Callable[[list[Json]], Json]) -> Json:
    by_index = defaultdict(list)
    async for chunk in chunks:
        for piece in chunk["choices"]:
            by_index[piece["index"]].append(piece)
    choices = [fold(by_index[index]) for index in sorted(by_index)]
    return chunk | {"object": chunk["object"].removesuffix(".chunk"), "choices": choices}


def fold_choice(pieces: list[Json]) -> Json:
    deltas = [piece["delta"] for piece in pieces]
    content, reasoning = ("".join(delta.get(key, "") for delta in deltas) for key in ("content", "reasoning_content"))
    calls = fold_calls([part for delta in deltas for part in delta.get("tool_calls", ())])
    legacy = [delta["function_call"] for delta in deltas if "function_call" in delta]

    # The specification requires some nulls and forbids others.
    message: Json = {"role": "assistant", "content": content or (None if calls or legacy else ""), "refusal": None}
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = calls
    if legacy:
        message["function_call"] = fold_call(legacy, "function")
    scored = [piece["logprobs"] for piece in pieces if piece["logprobs"]]
    logprobs = scored[0] | {"content": [token for part in scored for token in part["content"]]} if scored else None
    last = pieces[-1]
    return {"index": last["index"], "message": message, "logprobs": logprobs, "finish_reason": last["finish_reason"]}


def fold_calls(parts: list[Json]) -> list[Json]:
    calls = []
    for _, same_call in groupby(parts, lambda part: part["index"]):
        start, *rest = same_call
        kind = start["type"]
        calls.append({"id": start["id"], "type": kind, kind: fold_call([part[kind] for part in (start, *rest)], kind)})
    return calls


def fold_call(parts: list[Json], kind: str) -> Json:
    return parts[0] | {PAYLOADS[kind]: "".join(part[PAYLOADS[kind]] for part in parts)}
