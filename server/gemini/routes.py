"""The routes that call a model, under /v1 and /v1beta. Any name reaches the served model."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from strictcall.models.turn import Turn
from strictcall.server.access import Caller, caller_of
from strictcall.server.body import parse_body, read_body
from strictcall.server.gateway import Gateway
from strictcall.server.gemini.reply import Chunks, fold_chunks, frame_chunks, write_chunks
from strictcall.server.gemini.request import CountRequest, GenerateRequest, GenerationConfig
from strictcall.server.gemini.translation import to_conversation, to_sampling
from strictcall.server.replies import EventStream, json_response, merge_choices, whole_reply
from strictcall.server.settings import Settings

KEEP_ALIVE = "\n\n"  # a comment would crash the SDK


def gemini_routes(gateway: Gateway, settings: Settings) -> APIRouter:
    router = APIRouter()

    def admit(caller: Caller, body: bytes) -> tuple[GenerationConfig, Turn]:
        """Everything that can refuse a request, so that it happens before a stream's 200. It blocks."""
        asked = parse_body(body, GenerateRequest, settings, {})
        sampling = to_sampling(asked.generation_config, settings)
        return asked.generation_config, gateway.prepare(caller, to_conversation(asked, settings), sampling)

    async def start(request: Request) -> Chunks:
        config, turn = await run_in_threadpool(admit, caller_of(request), await read_body(request, settings))
        events = merge_choices([turn.stream(choice) for choice in range(config.candidate_count)])
        return write_chunks(events, config, gateway.model_name)

    @router.post("/models/{name:path}:generateContent")
    async def generate_content(request: Request) -> Response:
        return await whole_reply(request, fold_chunks(await start(request)))

    @router.post("/models/{name:path}:streamGenerateContent")
    async def stream_generate_content(request: Request) -> Response:
        as_events = request.query_params.get("alt") == "sse"
        frames = frame_chunks(await start(request), as_events)
        media_type = "text/event-stream" if as_events else "application/json"
        return EventStream(frames, settings.keep_alive_seconds, lambda: KEEP_ALIVE, media_type)

    def count(caller: Caller, body: bytes) -> int:
        asked = parse_body(body, CountRequest, settings, {})
        return gateway.count_tokens(caller, to_conversation(asked.generate_content_request or asked, settings))

    @router.post("/models/{name:path}:countTokens")
    async def count_tokens(request: Request) -> Response:
        tokens = await run_in_threadpool(count, caller_of(request), await read_body(request, settings))
        return json_response({"totalTokens": tokens})

    return router
