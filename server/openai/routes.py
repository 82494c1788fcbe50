"""The routes of Chat Completions and of the legacy Completions."""

from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from strictcall.models.errors import BadRequest
from strictcall.models.turn import Turn
from strictcall.server.access import Caller, caller_of
from strictcall.server.body import read_body
from strictcall.server.gateway import Gateway
from strictcall.server.jsontext import Json
from strictcall.server.openai import completions
from strictcall.server.openai.chat_reply import Chunks, fold_choice, fold_chunks, frame_chunks, write_chunks
from strictcall.server.openai.chat_request import ChatRequest
from strictcall.server.openai.chat_translation import read_request, to_api_error, to_conversation, to_sampling
from strictcall.server.openai.custom_tools import unwrap_inputs
from strictcall.server.openai.errors import refusal
from strictcall.server.replies import EventStream, merge_choices, whole_reply
from strictcall.server.settings import Settings


def openai_routes(gateway: Gateway, settings: Settings) -> APIRouter:
    router = APIRouter(prefix="/v1")

    def admit(caller: Caller, body: bytes) -> tuple[ChatRequest, Turn]:
        """Everything that can refuse a request, so that it happens before a stream's 200. It blocks."""
        chat = read_request(body, settings)
        try:
            return chat, gateway.prepare(caller, to_conversation(chat), to_sampling(chat))
        except BadRequest as error:
            raise to_api_error(error, chat) from None

    def admit_text(caller: Caller, body: bytes) -> tuple[completions.CompletionRequest, list[Turn]]:
        asked = completions.read_request(body, settings)
        try:
            return asked, [gateway.prepare_text(caller, prompt, asked.to_sampling()) for prompt in asked.prompts]
        except BadRequest as error:
            raise refusal(error, "prompt" if error.part == "messages" else error.part) from None

    async def respond(request: Request, chunks: Chunks, stream: bool, fold: Callable[[list[Json]], Json]) -> Response:
        if stream:
            return EventStream(frame_chunks(chunks), settings.keep_alive_seconds)
        return await whole_reply(request, fold_chunks(chunks, fold))

    @router.post("/chat/completions")
    async def complete_chat(request: Request) -> Response:
        chat, turn = await run_in_threadpool(admit, caller_of(request), await read_body(request, settings))
        events = merge_choices([unwrap_inputs(turn.stream(choice), chat.custom_names) for choice in range(chat.n)])
        return await respond(request, write_chunks(events, chat, gateway.model_name), chat.stream, fold_choice)

    @router.post("/completions")
    async def complete_text(request: Request) -> Response:
        asked, turns = await run_in_threadpool(admit_text, caller_of(request), await read_body(request, settings))
        events = merge_choices([turn.stream(choice) for turn in turns for choice in range(asked.n)])
        chunks = completions.write_chunks(events, asked, gateway.model_name)
        return await respond(request, chunks, asked.stream, completions.fold_choice)

    return router
