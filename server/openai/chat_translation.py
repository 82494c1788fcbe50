"""A Chat Completions request in the terms of `strictcall.models`, and that layer's refusals in the request's terms."""

from typing import Any

from strictcall.models.conversation import Call, Conversation, Message, ResponseFormat, Sampling, Tool, ToolChoice
from strictcall.models.errors import BadRequest
from strictcall.server.body import parse_body
from strictcall.server.errors import ApiError
from strictcall.server.limits import Limits
from strictcall.server.openai import chat_request as api
from strictcall.server.openai.custom_tools import custom_call, custom_tool
from strictcall.server.openai.errors import refusal
from strictcall.server.openai.fields import joined
from strictcall.server.translation import EFFORTS, function_tool


def read_request(body: bytes, limits: Limits) -> api.ChatRequest:
    list_limits = {"messages": "max_messages", "tools": "max_tools", "functions": "max_tools"}
    chat = parse_body(body, api.ChatRequest, limits, list_limits)
    chat.check_limits(limits)
    for old, new in (("functions", "tools"), ("function_call", "tool_choice")):
        if getattr(chat, old) and getattr(chat, new):
            raise ApiError(f"'{old}' is the legacy form of '{new}': send only one.", old, code="invalid_value")
    return chat


def to_conversation(chat: api.ChatRequest) -> Conversation:
    thinking = chat.chat_template_kwargs.enable_thinking
    parallel = chat.parallel_tool_calls and not chat.functions  # a legacy reply has room for one call
    return Conversation(
        messages=tuple(to_message(message) for message in chat.messages),
        tools=tuple(to_tool(tool) for tool in chat.functions or map(content_of, chat.tools)),
        tool_choice=to_tool_choice(chat.tool_choice or chat.function_call, parallel),
        response_format=to_response_format(chat.response_format),
        thinking=chat.reasoning_effort != "none" if thinking is None else thinking,
        effort=EFFORTS.get(chat.reasoning_effort),
    )


def content_of(tagged: api.Tool | api.ToolCall | api.ToolChoice) -> Any:
    return getattr(tagged, tagged.type)


def to_message(message: api.Message) -> Message:
    texts = [joined(message.content), message.refusal]
    calls = [to_call(content_of(call), call.id) for call in message.tool_calls]
    if message.function_call:
        calls.append(to_call(message.function_call, ""))
    return Message(
        role="system" if message.role == "developer" else "tool" if message.role == "function" else message.role,
        content="\n".join(filter(None, texts)),
        reasoning=message.reasoning,
        calls=tuple(calls),
        call_id=message.tool_call_id,
    )


def to_call(call: api.CalledFunction | api.CalledCustom, id: str) -> Call:
    if isinstance(call, api.CalledCustom):
        return custom_call(call.name, call.input, id)
    return Call(call.name, call.arguments, id)


def to_tool(tool: api.Function | api.Custom) -> Tool:
    if isinstance(tool, api.Custom):
        return custom_tool(tool.name, tool.description, tool.format.grammar)
    return function_tool(tool.name, tool.description, tool.parameters, tool.strict)


def to_tool_choice(choice: api.ToolChoice | None, parallel: bool) -> ToolChoice:
    if choice is None:
        return ToolChoice(parallel=parallel)
    if choice.type in ("auto", "required", "none"):
        return ToolChoice(choice.type, parallel=parallel)
    if subset := choice.allowed_tools:
        return ToolChoice(subset.mode, tuple(content_of(tool).name for tool in subset.tools), parallel)
    return ToolChoice("required", (content_of(choice).name,), parallel=False)


def to_response_format(response_format: api.ResponseFormat) -> ResponseFormat | None:
    if schema := response_format.json_schema:
        return ResponseFormat(schema.definition, schema.name, schema.description)
    return ResponseFormat() if response_format.type == "json_object" else None


def to_sampling(chat: api.ChatRequest) -> Sampling:
    if chat.top_logprobs and not chat.logprobs:
        raise ApiError("'top_logprobs' needs 'logprobs' to be true.", "top_logprobs", code="invalid_value")
    return chat.sampling(chat.max_completion_tokens or chat.max_tokens, chat.top_logprobs if chat.logprobs else None)


def to_api_error(error: BadRequest, chat: api.ChatRequest) -> ApiError:
    if error.part == "tools" and chat.functions:
        return refusal(error, "functions", error.index, ".parameters")
    if error.part == "tools":
        is_custom = error.index is not None and chat.tools[error.index].custom
        return refusal(error, "tools", error.index, ".custom.format" if is_custom else ".function.parameters")
    if error.part == "tool_choice" and chat.function_call:
        return refusal(error, "function_call")
    return refusal(error, error.part, error.index, ".json_schema.schema")
