"""Gemini's generateContent."""

import json
from collections.abc import Iterator
from itertools import groupby

import httpx2
from google import genai
from google.genai import types

from strictcall.benchmarks.apis import present, with_extra
from strictcall.benchmarks.reply import Outcome, Reply
from strictcall.benchmarks.request import Json, Message, Request
from strictcall.benchmarks.targets import Target

# Any other reason is one of many filters.
FINISHES: dict[str, Outcome | None] = {
    "STOP": None,
    "MAX_TOKENS": "cut off",
    "MALFORMED_FUNCTION_CALL": "invalid",
    "UNEXPECTED_TOOL_CALL": "invalid",
    "OTHER": "error",
}
# Gemini 3 wants a signature on each call in a history, and takes this one for calls that it did not write.
NO_SIGNATURE = "skip_thought_signature_validator"


class Client:
    def __init__(self, target: Target, key: str, http: httpx2.AsyncClient) -> None:
        self.target = target
        url = target.url.rstrip("/").removesuffix("/v1")
        options = types.HttpOptions(base_url=url, httpx_async_client=http)  # It retries only when told to.
        self.sdk = genai.Client(vertexai=False, api_key=key, http_options=options)

    async def first_model(self) -> str:
        return str((await self.sdk.aio.models.list())[0].name)

    async def stream(self, request: Request, reply: Reply) -> bool:
        config = types.GenerateContentConfig.model_validate(with_extra(config_of(request), self.target))
        ended = False
        async for chunk in await self.sdk.aio.models.generate_content_stream(
            model=self.target.model, contents=contents_of(request), config=config
        ):
            for candidate in chunk.candidates or []:
                for part in (candidate.content and candidate.content.parts) or []:
                    read_part(part, reply)
                if candidate.finish_reason:
                    reply.outcome, ended = FINISHES.get(candidate.finish_reason.value, "refused"), True
                    reply.detail = candidate.finish_reason.value if reply.outcome else ""
            if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
                reply.outcome, ended = "refused", True
            if usage := chunk.usage_metadata:
                reply.input_tokens, reply.cached_tokens = usage.prompt_token_count, usage.cached_content_token_count
                reply.output_tokens = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        return ended


def read_part(part: types.Part, reply: Reply) -> None:
    if call := part.function_call:
        reply.add_to_call(len(reply.calls), call.name, json.dumps(call.args or {}))
    elif part.thought:
        reply.note_token(part.text)
    else:
        reply.add_text(part.text)


def config_of(request: Request) -> Json:
    declarations = [
        {"name": each.name, "description": each.description, "parameters_json_schema": each.parameters}
        for each in request.functions
    ]
    if request.tool_choice in (None, "auto"):
        mode = "VALIDATED" if any(each.strict for each in request.functions) else "AUTO"
    else:
        mode = "NONE" if request.tool_choice == "none" else "ANY"
    calling = present({"mode": mode, "allowed_function_names": request.named_tool and [request.named_tool]})
    return {
        "system_instruction": request.instructions or None,
        "tools": [{"function_declarations": declarations}] if declarations else None,
        "tool_config": {"function_calling_config": calling} if declarations else None,
        "automatic_function_calling": {"disable": True},
        "response_mime_type": request.format and "application/json",
        "response_json_schema": request.format and request.format.definition,
        "max_output_tokens": request.max_tokens,
        "temperature": request.temperature,
    }


def contents_of(request: Request) -> list[types.ContentUnion]:
    turns = groupby((each for each in request.messages if not each.instructs), lambda each: each.role == "assistant")
    return [
        types.Content(role="model" if is_own else "user", parts=[p for each in turn for p in parts_of(each, request)])
        for is_own, turn in turns
    ]


def parts_of(message: Message, request: Request) -> Iterator[types.Part]:
    if message.role == "tool":
        name = request.past_calls[message.tool_call_id].name
        yield types.Part.from_function_response(name=name, response={"output": message.content})
    elif message.content:
        yield types.Part(text=message.content)
    for call in message.tool_calls or []:
        fields = {"name": call.function.name, "args": call.function.values()}
        yield types.Part.model_validate({"function_call": fields, "thought_signature": NO_SIGNATURE})
