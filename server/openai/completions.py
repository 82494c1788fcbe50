"""The legacy Completions API: text in and text out, with no chat template."""

import time
from collections import defaultdict
from contextlib import aclosing
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator, PositiveInt

from strictcall.models.conversation import Sampling
from strictcall.models.events import Content, Finish, Logprob, Logprobs, Usage
from strictcall.server.body import check_limit, parse_body
from strictcall.server.errors import ApiError
from strictcall.server.jsontext import Json
from strictcall.server.limits import Limits
from strictcall.server.openai.chat_reply import Chunks, write_usage
from strictcall.server.openai.fields import ChoicesRequest
from strictcall.server.replies import ChoiceEvents
from strictcall.server.translation import TopLogprobs, new_id


def as_prompts(prompt: Any) -> list[str | list[int]]:
    def is_one(value: Any) -> bool:
        return isinstance(value, str) or (isinstance(value, list) and all(type(token) is int for token in value))

    if is_one(prompt):
        return [prompt]
    if isinstance(prompt, list) and all(map(is_one, prompt)):
        return prompt
    raise ValueError("Input should be a string, an array of token ids, or an array of either")


class CompletionRequest(ChoicesRequest):
    UNSUPPORTED: ClassVar = {
        "suffix": "Write the model's own fill-in-the-middle markers in 'prompt'.",
        **dict.fromkeys(["response_format", "tools"], "Use Chat or Responses."),
    }

    prompts: Annotated[list[str | list[int]], PlainValidator(as_prompts)] = Field(alias="prompt")
    max_tokens: PositiveInt = 16
    logprobs: TopLogprobs | None = None
    echo: bool = False
    best_of: PositiveInt = 1

    def to_sampling(self) -> Sampling:
        return self.sampling(self.max_tokens, self.logprobs)


def read_request(body: bytes, limits: Limits) -> CompletionRequest:
    request = parse_body(body, CompletionRequest, limits, {})
    request.check_limits(limits)
    check_limit(request.n * len(request.prompts), limits, "max_choices", "prompt")
    if request.best_of > request.n:
        raise ApiError("'best_of' is not supported. Use 'n', and choose.", "best_of", code="unsupported_parameter")
    if request.echo and (request.logprobs is not None or not all(isinstance(text, str) for text in request.prompts)):
        raise ApiError("'echo' works only for text, and without 'logprobs'.", "echo", code="unsupported_parameter")
    return request


async def write_chunks(events: ChoiceEvents, request: CompletionRequest, model_name: str) -> Chunks:
    """The choices of the first prompt come first."""
    head: Json = {"id": new_id("cmpl-"), "object": "text_completion"}
    head |= {"created": int(time.time()), "model": model_name}
    prompts = [prompt for prompt in request.prompts for _ in range(request.n)]
    offsets = [len(prompt) if isinstance(prompt, str) else 0 for prompt in prompts]
    usages: dict[int, list[Usage]] = defaultdict(list)

    def chunk(index: int, **fields: object) -> Json:
        return head | {"choices": [{"index": index, "text": "", "logprobs": None, "finish_reason": None} | fields]}

    async with aclosing(events):
        for index, prompt in enumerate(prompts if request.echo else ()):
            yield chunk(index, text=prompt)
        async for index, event in events:
            match event:
                case Content(text):
                    yield chunk(index, text=text)
                case Logprobs(tokens):
                    for token in tokens:
                        yield chunk(index, logprobs=write_logprob(token, offsets[index]))
                        offsets[index] += sum(byte & 0xC0 != 0x80 for byte in token.utf8)  # the characters it starts
                case Finish(reason, usage):
                    usages[index // request.n].append(usage)
                    yield chunk(index, finish_reason=reason)
    if request.wants_usage:
        yield head | {"choices": [], "usage": write_usage(*usages.values())}


def write_logprob(token: Logprob, offset: int) -> Json:
    top = {each.text: each.logprob for each in (*token.top, token)}  # the chosen token is always among them
    return {"tokens": [token.text], "token_logprobs": [token.logprob], "top_logprobs": [top], "text_offset": [offset]}


def fold_choice(pieces: list[Json]) -> Json:
    scored = [piece["logprobs"] for piece in pieces if piece["logprobs"]]
    logprobs = {key: [value for part in scored for value in part[key]] for key in scored[0]} if scored else None
    return pieces[-1] | {"text": "".join(piece["text"] for piece in pieces), "logprobs": logprobs}
