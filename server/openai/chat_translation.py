"""A Chat Completions request in the terms of `strictcall.models`, and that layer's refusals in the request's terms."""

from dataclasses import replace

from strictcall.models.conversation import Call, Conversation, Message, ResponseFormat, Sampling, Tool, ToolChoice
from strictcall.models.errors import BadRequest, BadSchema, PromptTooLong
from strictcall.server.body import check_limit, parse_body
from strictcall.server.errors import ApiError
from strictcall.server.openai import chat_request as api
from strictcall.server.settings import Limits


def read_request(body: bytes, limits: Limits) -> api.ChatRequest:
    list_limits = {"messages": "max_messages", "tools": "max_tools", "stop": "max_stops"}
    chat = parse_body(body, api.ChatRequest, limits, list_limits)
    check_limit(chat.n, limits, "max_choices", "n")
    for index, stop in enumerate(chat.stop):
        check_limit(len(stop), limits, "max_stop_length", f"stop[{index}]")
    return chat


def to_conversation(chat: api.ChatRequest) -> Conversation:
    thinking = chat.chat_template_kwargs.enable_thinking
    return Conversation(
        messages=tuple(to_message(message) for message in chat.messages),
        tools=tuple(to_tool(tool.function) for tool in chat.tools),
        tool_choice=to_tool_choice(chat.tool_choice, chat.parallel_tool_calls),
        response_format=to_response_format(chat.response_format),
        thinking=chat.reasoning_effort != "none" if thinking is None else thinking,
    )


def to_message(message: api.Message) -> Message:
    texts = [*(part.text for part in message.content), message.refusal]
    return Message(
        role="system" if message.role == "developer" else message.role,
        content="\n".join(filter(None, texts)),
        reasoning=message.reasoning,
        calls=tuple(Call(call.function.name, call.function.arguments, call.id) for call in message.tool_calls),
        call_id=message.tool_call_id,
    )


def to_tool(function: api.Function) -> Tool:
    tool = Tool(function.name, function.description, strict=function.strict)
    return tool if function.parameters is None else replace(tool, schema=function.parameters)


def to_tool_choice(choice: api.ToolChoice, parallel: bool) -> ToolChoice:
    if choice.type in ("auto", "required", "none"):
        return ToolChoice(choice.type, parallel=parallel)
    if subset := choice.allowed_tools:
        return ToolChoice(subset.mode, tuple(tool.function.name for tool in subset.tools), parallel)
    assert choice.function
    return ToolChoice("required", (choice.function.name,), parallel=False)


def to_response_format(response_format: api.ResponseFormat) -> ResponseFormat | None:
    if schema := response_format.json_schema:
        return ResponseFormat(schema.definition, schema.name, schema.description)
    return ResponseFormat() if response_format.type == "json_object" else None


def to_sampling(chat: api.ChatRequest) -> Sampling:
    if chat.top_logprobs and not chat.logprobs:
        raise ApiError("'top_logprobs' needs 'logprobs' to be true.", "top_logprobs", code="invalid_value")
    return Sampling(
        temperature=chat.temperature,
        top_p=chat.top_p,
        seed=chat.seed,
        presence_penalty=chat.presence_penalty,
        frequency_penalty=chat.frequency_penalty,
        logit_bias=chat.logit_bias,
        top_logprobs=chat.top_logprobs if chat.logprobs else None,
        max_tokens=chat.max_completion_tokens or chat.max_tokens,
        stop=tuple(chat.stop),
        ignore_eos=chat.ignore_eos,
    )


def to_api_error(error: BadRequest) -> ApiError:
    param = error.part if error.index is None else f"{error.part}[{error.index}]"
    match error:
        case BadSchema(part="tools"):
            return ApiError(str(error), f"{param}.function.parameters", code="invalid_function_parameters")
        case BadSchema():
            return ApiError(str(error), f"{param}.json_schema.schema", code="invalid_json_schema")
        case PromptTooLong():
            return ApiError(str(error), param, code="context_length_exceeded")
        case _:
            return ApiError(str(error), param, code="invalid_value")
