"""OpenAI's Responses."""

from collections.abc import Iterator

from openai.types.responses import Response

from strictcall.benchmarks.apis import chat, present, with_extra
from strictcall.benchmarks.reply import Reply
from strictcall.benchmarks.request import Json, Request

FEWEST_TOKENS = 16  # OpenAI refuses a lower limit.


class Client(chat.Client):
    async def stream(self, request: Request, reply: Reply) -> bool:
        ended = False
        async with await self.sdk.responses.create(
            model=self.target.model, stream=True, extra_body=with_extra(body_of(request), self.target)
        ) as events:
            async for event in events:
                if event.type == "response.output_text.delta":
                    reply.add_text(event.delta)
                elif event.type == "response.output_item.added" and event.item.type == "function_call":
                    reply.add_to_call(reply.place(event.output_index, is_new=True), event.item.name)
                elif event.type == "response.function_call_arguments.delta":
                    reply.add_to_call(reply.place(event.output_index, is_new=False), arguments=event.delta)
                elif event.type == "response.output_item.done" and event.item.type == "function_call":
                    index = reply.place(event.output_index, is_new=False)
                    if index in reply.calls and not reply.calls[index].arguments:  # They came whole, with no deltas.
                        reply.add_to_call(index, arguments=event.item.arguments)
                elif event.type == "response.refusal.delta":
                    reply.add_text(event.delta)
                    reply.outcome = "refused"
                elif event.type.endswith(".delta"):
                    reply.note_token(getattr(event, "delta", None))
                elif event.type == "response.completed" or event.type == "response.incomplete":
                    read_end(event.response, reply)
                    ended = True
                elif event.type == "response.failed":  # The SDK raises on neither kind of failure.
                    raise RuntimeError(getattr(event.response.error, "message", "the response failed"))
                elif event.type == "error":
                    raise RuntimeError(event.message)
        return ended


def read_end(response: Response, reply: Reply) -> None:
    if response.status == "incomplete":
        filtered = getattr(response.incomplete_details, "reason", None) == "content_filter"
        reply.outcome = "refused" if filtered else "cut off"
    if usage := response.usage:
        reply.input_tokens, reply.output_tokens = usage.input_tokens, usage.output_tokens
        reply.cached_tokens = getattr(usage.input_tokens_details, "cached_tokens", None)


def body_of(request: Request) -> Json:
    # Here a tool is strict unless it says otherwise.
    tools = [{"type": "function", **each.model_dump(), "strict": bool(each.strict)} for each in request.functions]
    return {
        "input": list(items_of(request)),
        "tools": tools or None,
        "tool_choice": {"type": "function", "name": request.named_tool} if request.named_tool else request.tool_choice,
        "parallel_tool_calls": request.parallel_tool_calls,
        "text": request.format and {"format": {"type": "json_schema", **present(request.format.model_dump())}},
        "max_output_tokens": max(request.max_tokens or 0, FEWEST_TOKENS),
        "temperature": request.temperature,
        "store": False,
    }


def items_of(request: Request) -> Iterator[Json]:
    for message in request.messages:
        if message.role == "tool":
            yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": message.content}
        elif message.content or not message.tool_calls:
            yield {"role": message.role, "content": message.content}
        for call in message.tool_calls or []:
            yield {"type": "function_call", "call_id": call.id, **call.function.model_dump()}
