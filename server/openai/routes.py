"""The routes of Chat Completions and of the legacy Completions."""

from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from strictcall.models.errors import BadRequest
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
from strictcall.server.visit import Visit, visit_of
from strictcall.server.watched_turn import WatchedTurn


def openai_routes(gateway: Gateway, settings: Settings) -> list[Route]:
    def admit(visit: Visit, body: bytes) -> tuple[ChatRequest, WatchedTurn]:
        """Everything that can refuse a request, so that it happens before a stream's 200. It blocks."""
        chat = read_request(body, settings)
        try:
            return chat, gateway.prepare(visit, to_conversation(chat), to_sampling(chat))
        except BadRequest as error:
            raise to_api_error(error, chat) from None

    def admit_text(visit: Visit, body: bytes) -> tuple[completions.CompletionRequest, list[WatchedTurn]]:
        asked = completions.read_request(body, settings)
        longest_first = sorted(enumerate(asked.prompts), key=lambda pair: -len(pair[1]))  # so a refusal comes soon
        try:
            turns = {at: gateway.prepare_text(visit, prompt, asked.to_sampling()) for at, prompt in longest_first}
            return asked, [turns[at] for at in sorted(turns)]
        except BadRequest as error:
            raise refusal(error, "prompt" if error.part == "messages" else error.part) from None

    async def respond(request: Request, chunks: Chunks, stream: bool, fold: Callable[[list[Json]], Json]) -> Response:
        if stream:
            return EventStream(frame_chunks(chunks), settings.keep_alive_seconds)
        return await whole_reply(request, fold_chunks(chunks, fold))

    async def complete_chat(request: Request) -> Response:
        chat, turn = await run_in_threadpool(admit, visit_of(request), await read_body(request, settings))
        choices = [unwrap_inputs(turn.stream(choice), chat.custom_names) for choice in range(chat.n)]
        events = merge_choices(visit_of(request), choices)
        return await respond(request, write_chunks(events, chat, gateway.model_name), chat.stream, fold_choice)

    async def complete_text(request: Request) -> Response:
        asked, turns = await run_in_threadpool(admit_text, visit_of(request), await read_body(request, settings))
        events = merge_choices(visit_of(request), [turn.stream(choice) for turn in turns for choice in range(asked.n)])
        chunks = completions.write_chunks(events, asked, gateway.model_name)
        return await respond(request, chunks, asked.stream, completions.fold_choice)

    return [
        Route("/v1/chat/completions", complete_chat, methods=["POST"]),
        Route("/v1/completions", complete_text, methods=["POST"]),
    ]
