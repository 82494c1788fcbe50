"""The routes under /v1."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from strictcall.models.errors import BadRequest
from strictcall.models.turn import Turn
from strictcall.server.access import Caller, caller_of
from strictcall.server.body import read_body
from strictcall.server.gateway import Gateway
from strictcall.server.openai.chat_reply import fold_chunks, frame_chunks, write_chunks
from strictcall.server.openai.chat_request import ChatRequest
from strictcall.server.openai.chat_translation import read_request, to_api_error, to_conversation, to_sampling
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
            raise to_api_error(error) from None

    @router.post("/chat/completions")
    async def complete_chat(request: Request) -> Response:
        chat, turn = await run_in_threadpool(admit, caller_of(request), await read_body(request, settings))
        events = merge_choices([turn.stream(choice) for choice in range(chat.n)])
        chunks = write_chunks(events, chat, gateway.model_name)
        if chat.stream:
            return EventStream(frame_chunks(chunks), settings.keep_alive_seconds)
        return await whole_reply(request, fold_chunks(chunks))

    return router
