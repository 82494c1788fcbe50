"""A Messages request in the terms of `strictcall.models`, and of the MCP loop."""

import re

from strictcall.models.conversation import Conversation, Message, ResponseFormat, Sampling, Tool, ToolChoice
from strictcall.server.anthropic import request as api
from strictcall.server.anthropic.blocks import text_of, to_pieces
from strictcall.server.errors import ApiError
from strictcall.server.mcp.request import McpServer, McpTool
from strictcall.server.translation import EFFORTS, join_turns

# Claude Code opens its system prompt with this line. It differs between conversations, so no prefix could be reused.
BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n?")


def to_conversation(prompt: api.Prompt) -> Conversation:
    system = BILLING_LINE.sub("", text_of(prompt.system))
    messages = join_turns(to_pieces(prompt.messages), assistant_gap="\n")
    output_format = prompt.output_config.format or prompt.output_format
    return Conversation(
        messages=(Message("system", system), *messages) if system and messages else messages,
        tools=tuple(
            Tool(tool.name, tool.description, tool.input_schema, tool.strict)
            for tool in prompt.tools
            if tool.type == "custom"
        ),
        tool_choice=to_tool_choice(prompt.tool_choice),
        response_format=ResponseFormat(output_format.definition) if output_format else None,
        thinking=prompt.thinking.type in ("enabled", "adaptive"),
        effort=EFFORTS.get(prompt.output_config.effort),
        thinking_budget=0 if prompt.thinking.type in ("disabled", "between_tools") else prompt.thinking.budget_tokens,
    )


def refuse_prefill(conversation: Conversation) -> None:
    """The client would join our reply to its own last words, and we would have begun a new turn."""
    if conversation.messages and conversation.messages[-1].role == "assistant":
        message = "This server does not support assistant message prefill: end with a user's message."
        raise ApiError(f"{message} To shape the reply, use 'output_config.format'.", "messages")


def to_tool_choice(choice: api.ToolChoice) -> ToolChoice:
    if choice.type == "tool":
        return ToolChoice("required", (choice.name,), parallel=choice.disable_parallel_tool_use is False)
    return ToolChoice("required" if choice.type == "any" else choice.type, None, not choice.disable_parallel_tool_use)


def to_sampling(request: api.MessagesRequest) -> Sampling:
    return Sampling(
        temperature=request.temperature,
        top_p=request.top_p,
        top_k=request.top_k or None,
        max_tokens=request.max_tokens or 1,  # 0 asks only that the prompt be cached, which takes one step
        stop=tuple(request.stop_sequences),
    )


def to_mcp_servers(prompt: api.Prompt) -> tuple[McpServer, ...]:
    toolsets, declared = {}, {server.name for server in prompt.mcp_servers}
    for index, tool in enumerate(prompt.tools):
        if tool.type == "mcp_toolset":
            if (name := tool.mcp_server_name) not in declared or name in toolsets:
                message = f"{name!r} must be the name of one of 'mcp_servers', and have only one toolset."
                raise ApiError(message, f"tools[{index}].mcp_server_name")
            toolsets[name] = tool
    return tuple(
        to_mcp_server(server, toolsets.get(server.name, api.Tool(type="mcp_toolset")), f"mcp_servers[{index}]")
        for index, server in enumerate(prompt.mcp_servers)
    )


def to_mcp_server(server: api.McpServer, toolset: api.Tool, param: str) -> McpServer:
    pinned = None if toolset.tools is None else [tool.name for tool in toolset.tools]
    name_lists = [set(names) for names in (pinned, server.tool_configuration.allowed_tools) if names is not None]

    def offers(tool: McpTool) -> bool:
        configs = (toolset.configs.get(tool.name), toolset.default_config, server.tool_configuration)
        enabled = next((config.enabled for config in configs if config and config.enabled is not None), True)
        return enabled and all(tool.name in names for names in name_lists)

    headers = {"Authorization": f"Bearer {server.authorization_token}"} if server.authorization_token else {}
    return McpServer(server.name, server.url, headers, offers, param=param)
