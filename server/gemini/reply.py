"""Events as Gemini's response objects. A stream frames them, and a whole reply folds the same ones."""

import json
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import groupby

from strictcall.models.events import CallEnd, Content, Event, Finish, Logprob, Logprobs, Reasoning, Usage
from strictcall.server.gemini.errors import error_body
from strictcall.server.gemini.request import GenerationConfig
from strictcall.server.jsontext import Json, dump_json
from strictcall.server.replies import ChoiceEvents, data_frame, or_error
from strictcall.server.translation import new_id, to_signature, total_usage

Chunks = AsyncGenerator[Json, None]


class CandidateWriter:
    """A call is one part, sent once it is whole and checked. So a cut call is never sent."""

    def __init__(self, index: int, config: GenerationConfig) -> None:
        self._index = index
        self._shows_thoughts = config.thinking_config.include_thoughts
        self._is_enum = config.response_mime_type == "text/x.enum"
        self._hidden_thoughts: list[str] = []
        self._enum_json: list[str] = []  # The model writes a JSON string, and the client gets its bare text.
        self._logprobs: list[Logprob] = []

    def write(self, event: Event) -> Json | None:
        match event:
            case Reasoning(text) if self._shows_thoughts:
                return self._candidate({"text": text, "thought": True})
            case Reasoning(text):
                self._hidden_thoughts.append(text)
            case Content(text) if self._is_enum:
                self._enum_json.append(text)
            case Content(text):
                return self._candidate({"text": text})
            case CallEnd(_, name, arguments, id):
                call = {"id": id, "name": name, "args": json.loads(arguments)}
                return self._candidate({"functionCall": call})
            case Logprobs(tokens):
                self._logprobs += tokens
            case Finish(reason):
                # Even an empty text is a part. For a chunk with none, the SDK's chat would forget the whole turn.
                text = json.loads("".join(self._enum_json)) if self._enum_json and reason == "stop" else ""
                ending = {"finishReason": "MAX_TOKENS" if reason == "length" else "STOP"}
                return self._candidate({"text": text or ""}) | ending | write_logprobs(self._logprobs)
        return None

    def _candidate(self, part: Json) -> Json:
        if self._hidden_thoughts:
            part["thoughtSignature"] = to_signature("".join(self._hidden_thoughts))
            self._hidden_thoughts.clear()
        return {"content": {"role": "model", "parts": [part]}, "index": self._index}


async def write_chunks(events: ChoiceEvents, config: GenerationConfig, model_name: str) -> Chunks:
    head = {"modelVersion": model_name, "responseId": new_id("")}
    writers = [CandidateWriter(index, config) for index in range(config.candidate_count)]
    usages = []
    async with aclosing(events):
        async for index, event in events:
            if isinstance(event, Finish):
                usages.append(event.usage)
            if candidate := writers[index].write(event):
                usage = {"usageMetadata": write_usage(total_usage(usages))} if len(usages) == len(writers) else {}
                yield {"candidates": [candidate]} | usage | head


def write_logprobs(tokens: list[Logprob]) -> Json:
    def entry(token: Logprob) -> Json:
        return {"token": token.text, "logProbability": token.logprob}

    if not tokens:
        return {}
    top = [{"candidates": [entry(other) for other in token.top]} for token in tokens if token.top]
    return {
        "avgLogprobs": sum(token.logprob for token in tokens) / len(tokens),
        "logprobsResult": {"chosenCandidates": [entry(token) for token in tokens], "topCandidates": top},
    }


def write_usage(usage: Usage) -> Json:
    return {
        "promptTokenCount": usage.prompt_tokens,
        "cachedContentTokenCount": usage.cached_tokens,
        "candidatesTokenCount": usage.completion_tokens - usage.reasoning_tokens,
        "thoughtsTokenCount": usage.reasoning_tokens,
        "totalTokenCount": usage.prompt_tokens + usage.completion_tokens,
    }


async def frame_chunks(chunks: Chunks, as_events: bool) -> AsyncGenerator[str, None]:
    """As server-sent events, or else as one JSON array."""
    opening = "["
    async with aclosing(or_error(chunks, error_body)) as objects:
        async for chunk in objects:
            yield data_frame(chunk) if as_events else opening + dump_json(chunk)
            opening = ",\n"
    if not as_events:
        yield "]"


async def fold_chunks(chunks: Chunks) -> Json:
    by_index = defaultdict(list)
    async for chunk in chunks:
        [piece] = chunk["candidates"]
        by_index[piece["index"]].append(piece)
    return chunk | {"candidates": [fold_candidate(by_index[index]) for index in sorted(by_index)]}


def fold_candidate(pieces: list[Json]) -> Json:
    parts = []
    sent = (part for piece in pieces for part in piece["content"]["parts"])
    for (is_text, _), group in groupby(sent, lambda part: ("text" in part, "thought" in part)):
        run = list(group)
        parts += [run[0] | {"text": "".join([part["text"] for part in run])}] if is_text else run
    if len(parts) > 1 and parts[-1] == {"text": ""}:
        parts.pop()
    return pieces[-1] | {"content": {"role": "model", "parts": parts}}
