"""The routes under /v1/messages."""

import re

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from strictcall.models.conversation import Conversation
from strictcall.server.anthropic.reply import PING, ReplyWriter, fold_events, frame_events
from strictcall.server.anthropic.request import MessagesRequest, Prompt
from strictcall.server.anthropic.translation import refuse_prefill, to_conversation, to_mcp_servers, to_sampling
from strictcall.server.body import check_stops, parse_body, read_body
from strictcall.server.gateway import Gateway
from strictcall.server.mcp.request import McpRequest
from strictcall.server.mcp.turns import Turns
from strictcall.server.replies import EventStream, json_response, merge_choices, whole_reply
from strictcall.server.settings import Settings
from strictcall.server.visit import visit_of

LIST_LIMITS = {"messages": "max_messages", "tools": "max_tools", "stop_sequences": "max_stops"}


def anthropic_routes(gateway: Gateway, settings: Settings) -> list[Route]:
    turns = Turns(gateway, settings)

    def read_request(body: bytes) -> tuple[MessagesRequest, Conversation, McpRequest]:
        asked = parse_body(body, MessagesRequest, settings, LIST_LIMITS)
        check_stops(asked.stop_sequences, settings, "stop_sequences")
        refuse_prefill(conversation := to_conversation(asked))
        if asked.mcp_servers:  # so that the stop reason is max_tokens
            asked = asked.model_copy(update={"max_tokens": min(asked.max_tokens, settings.mcp_max_tokens)})
        return asked, conversation, McpRequest(to_mcp_servers(asked))

    async def create_message(request: Request) -> Response:
        asked, conversation, mcp = await run_in_threadpool(read_request, await read_body(request, settings))
        turn = await turns.start(visit_of(request), conversation, to_sampling(asked), mcp)
        writer = new_writer(asked, ",".join(request.headers.getlist("anthropic-beta")), gateway.model_name)
        events = writer.write(merge_choices(visit_of(request), [turn.stream()]), turn.prompt_tokens)
        if asked.stream:
            return EventStream(frame_events(events), settings.keep_alive_seconds, lambda: PING)
        return await whole_reply(request, fold_events(events))

    def read_prompt(body: bytes) -> tuple[Conversation, McpRequest]:
        prompt = parse_body(body, Prompt, settings, LIST_LIMITS)
        return to_conversation(prompt), McpRequest(to_mcp_servers(prompt))

    async def count_tokens(request: Request) -> Response:
        conversation, mcp = await run_in_threadpool(read_prompt, await read_body(request, settings))
        return json_response({"input_tokens": await turns.count_tokens(visit_of(request), conversation, mcp)})

    return [
        Route("/v1/messages", create_message, methods=["POST"]),
        Route("/v1/messages/count_tokens", count_tokens, methods=["POST"]),
    ]


def new_writer(asked: MessagesRequest, betas: str, model_name: str) -> ReplyWriter:
    eager_flags = (True, None) if "fine-grained-tool-streaming" in betas else (True,)
    return ReplyWriter(
        model_name,
        asked.max_tokens,
        shows_thinking=asked.thinking.display != "omitted",
        shows_listings=bool(re.search("mcp-client-(?!2025)", betas)),  # older clients fail on a block they do not know
        eager_tools={tool.name for tool in asked.tools if tool.eager_input_streaming in eager_flags},
    )
