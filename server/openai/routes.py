"""The routes under /v1."""

import time

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from strictcall.models.errors import BadRequest
from strictcall.models.model import Model
from strictcall.models.turn import Turn
from strictcall.server.body import read_body
from strictcall.server.openai.chat_reply import fold_chunks, frame_chunks, write_chunks
from strictcall.server.openai.chat_request import ChatRequest
from strictcall.server.openai.chat_translation import read_request, to_api_error, to_conversation, to_sampling
from strictcall.server.replies import EventStream, json_response, merge_choices, while_connected
from strictcall.server.settings import Limits


def openai_routes(model: Model, limits: Limits) -> APIRouter:
    router = APIRouter(prefix="/v1")
    card = {
        "id": model.name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "strictcall",
        "max_model_len": model.context_length,
    }

    @router.get("/models")
    async def list_models() -> Response:
        return json_response({"object": "list", "data": [card]})

    @router.get("/models/{name:path}")
    async def get_model() -> Response:
        return json_response(card)  # any name is the one served model, so that a client's default works

    def admit(body: bytes) -> tuple[ChatRequest, Turn]:
        """Everything that can refuse a request, so that it happens before a stream's 200. It blocks."""
        chat = read_request(body, limits)
        try:
            return chat, model.prepare(to_conversation(chat), to_sampling(chat))
        except BadRequest as error:
            raise to_api_error(error) from None

    @router.post("/chat/completions")
    async def complete_chat(request: Request) -> Response:
        chat, turn = await run_in_threadpool(admit, await read_body(request, limits))
        events = merge_choices([turn.stream(choice) for choice in range(chat.n)])
        chunks = write_chunks(events, chat, model.name)
        if chat.stream:
            return EventStream(frame_chunks(chunks))
        return json_response(await while_connected(request.receive, fold_chunks(chunks)))

    return router
