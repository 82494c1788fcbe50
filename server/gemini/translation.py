"""A generateContent request in the terms of `strictcall.models`."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import count
from typing import Any

from strictcall.models.conversation import Call, Conversation, Message, ResponseFormat, Sampling, Tool, ToolChoice
from strictcall.server.body import check_limit, check_stops
from strictcall.server.errors import ApiError
from strictcall.server.gemini import request as api
from strictcall.server.gemini.schemas import from_gemini
from strictcall.server.limits import Limits
from strictcall.server.translation import EFFORTS, as_text, from_signature, function_tool, join_turns

AUTOMATIC = -1  # as a thinking budget


def to_conversation(request: api.GenerateRequest, limits: Limits) -> Conversation:
    # The SDK keeps each chunk of a stream as a content of its own, so messages are counted once those are joined.
    messages = join_turns(to_pieces(request.contents), assistant_gap="")
    functions = [function for tool in request.tools for function in tool.function_declarations]
    check_limit(len(messages), limits, "max_messages", "contents")
    check_limit(len(functions), limits, "max_tools", "tools")

    system = "\n".join(part.text for part in request.system_instruction.parts)
    thinking = request.generation_config.thinking_config
    effort, budget = EFFORTS.get((thinking.thinking_level or "").lower()), thinking.thinking_budget
    return Conversation(
        messages=(Message("system", system), *messages) if system and messages else messages,
        tools=tuple(map(to_tool, functions)),
        tool_choice=to_tool_choice(request.tool_config.function_calling_config),
        response_format=to_response_format(request.generation_config),
        thinking=bool(effort or thinking.include_thoughts if budget is None else budget),
        effort=effort,
        thinking_budget=None if budget == AUTOMATIC else budget,
    )


def to_pieces(contents: list[api.Content]) -> Iterator[Message]:
    """A message for each part. A result that does not give a call's id answers the first open call of its name."""
    numbers, known_ids = count(), set()
    open_calls: defaultdict[str, deque[str]] = defaultdict(deque)
    after_model = False
    for content in contents:
        role: Any = {"model": "assistant", "system": "system"}.get(content.role, "user")
        if role == "assistant" and not after_model:
            open_calls.clear()
        after_model = role == "assistant"
        for part in content.parts:
            if reasoning := part.text if part.thought else from_signature(part.thought_signature):
                yield Message("assistant", reasoning=reasoning)
            if part.text and not part.thought:
                yield Message(role, part.text)
            if call := part.function_call:
                known_ids.add(call_id := call.id or f"call_{next(numbers)}")
                open_calls[call.name].append(call_id)
                yield Message("assistant", calls=(Call(call.name, as_text(call.args), call_id),))
            if result := part.function_response:
                waiting = open_calls[result.name]
                call_id = result.id if result.id in known_ids or not waiting else waiting.popleft()
                yield Message("tool", result_text(result.response), call_id=call_id)


def result_text(response: Any) -> str:
    """A response must be an object, so clients wrap a function's output in one."""
    if isinstance(response, dict) and response.keys() in ({"output"}, {"result"}):
        [response] = response.values()
    return response if isinstance(response, str) else as_text(response)


def to_tool(function: api.FunctionDeclaration) -> Tool:
    schema = either_schema(function.parameters, function.parameters_json_schema, f"Function {function.name!r}")
    return function_tool(function.name, function.description, schema)


def either_schema(in_dialect: Any, json_schema: Any, owner: str) -> Any:
    if in_dialect is not None and json_schema is not None:
        raise ApiError(f"{owner} has two schemas. Give only one.")
    return json_schema if in_dialect is None else from_gemini(in_dialect)


def to_tool_choice(config: api.FunctionCallingConfig) -> ToolChoice:
    allowed = tuple(config.allowed_function_names) or None
    if config.mode == "ANY":
        return ToolChoice("required", allowed, parallel=len(config.allowed_function_names) != 1)
    return ToolChoice("none" if config.mode == "NONE" else "auto", allowed)


def to_response_format(config: api.GenerationConfig) -> ResponseFormat | None:
    schema = either_schema(config.response_schema, config.response_json_schema, "'generationConfig'")
    is_json = config.response_mime_type == "application/json"
    for newer in config.response_format:
        if newer.text.json_schema is not None:
            if schema is not None:
                raise ApiError("'generationConfig' has two schemas. Give only one.")
            schema = newer.text.json_schema
        is_json |= newer.text.mime_type in ("application/json", "APPLICATION_JSON")
    if config.response_mime_type == "text/x.enum":
        if not isinstance(schema, dict) or schema.get("type") != "string":
            raise ApiError("'text/x.enum' needs a response schema of type STRING.", "generationConfig")
    elif schema is not None and not is_json:
        raise ApiError("A response schema needs the MIME type 'application/json'.", "generationConfig")
    return ResponseFormat(schema) if schema is not None else ResponseFormat({}) if is_json else None


def to_sampling(config: api.GenerationConfig, limits: Limits) -> Sampling:
    check_limit(config.candidate_count, limits, "max_choices", "generationConfig.candidateCount")
    check_stops(config.stop_sequences, limits, "generationConfig.stopSequences")
    return Sampling(
        temperature=config.temperature,
        top_p=config.top_p,
        top_k=config.top_k or None,
        seed=config.seed,
        presence_penalty=config.presence_penalty,
        frequency_penalty=config.frequency_penalty,
        top_logprobs=config.logprobs if config.response_logprobs else None,
        max_tokens=config.max_output_tokens,
        stop=tuple(config.stop_sequences),
    )
