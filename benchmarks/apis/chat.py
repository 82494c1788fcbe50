"""OpenAI's Chat Completions."""

import httpx2
import openai
from openai.types.chat.chat_completion_chunk import Choice, ChoiceDelta

from strictcall.benchmarks.apis import with_extra
from strictcall.benchmarks.reply import Reply
from strictcall.benchmarks.request import Request
from strictcall.benchmarks.targets import Target


class Client:
    def __init__(self, target: Target, key: str, http: httpx2.AsyncClient) -> None:
        self.target = target
        url = target.url.rstrip("/") + ("/v1" if target.address.path == "/" else "")
        self.sdk = openai.AsyncOpenAI(base_url=url, api_key=key, http_client=http, max_retries=0, timeout=None)

    async def first_model(self) -> str:
        return (await self.sdk.models.list()).data[0].id

    async def stream(self, request: Request, reply: Reply) -> bool:
        body = request.model_dump(exclude_none=True) | {"stream_options": {"include_usage": True}}
        if self.target.vendor:  # OpenAI's newer models refuse the old name, and other servers may not know the new.
            body["max_completion_tokens"] = body.pop("max_tokens")
        if request.named_tool:
            body["tool_choice"] = {"type": "function", "function": {"name": request.named_tool}}
        ended = False
        # As `extra_body`, the request is spared the SDK's walk over its types, which would be timed.
        async with await self.sdk.chat.completions.create(
            model=self.target.model, messages=[], stream=True, extra_body=with_extra(body, self.target)
        ) as chunks:
            async for chunk in chunks:
                for choice in chunk.choices or []:
                    self.read(choice, reply)
                    ended |= bool(choice.finish_reason)
                if usage := chunk.usage:
                    reply.input_tokens, reply.output_tokens = usage.prompt_tokens, usage.completion_tokens
                    reply.cached_tokens = getattr(usage.prompt_tokens_details, "cached_tokens", None)
        return ended

    def read(self, choice: Choice, reply: Reply) -> None:
        delta = choice.delta or ChoiceDelta()
        reply.note_token(getattr(delta, "reasoning_content", None) or getattr(delta, "reasoning", None))
        reply.add_text(delta.content or delta.refusal)
        for call in delta.tool_calls or []:
            if call.function:
                index = reply.place(call.index, is_new=bool(call.function.name))
                reply.add_to_call(index, call.function.name, call.function.arguments)
        if delta.refusal or choice.finish_reason == "content_filter":
            reply.outcome = "refused"
        elif choice.finish_reason == "length":
            reply.outcome = "cut off"
