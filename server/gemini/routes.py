"""The routes that call a model, under /v1 and /v1beta. Any name reaches the served model."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from strictcall.server.body import parse_body, read_body
from strictcall.server.gateway import Gateway
from strictcall.server.gemini.reply import Chunks, fold_chunks, frame_chunks, write_chunks
from strictcall.server.gemini.request import CountRequest, GenerateRequest, GenerationConfig
from strictcall.server.gemini.translation import to_conversation, to_sampling
from strictcall.server.replies import EventStream, json_response, merge_choices, whole_reply
from strictcall.server.settings import Settings
from strictcall.server.visit import Visit, visit_of
from strictcall.server.watched_turn import WatchedTurn

KEEP_ALIVE = "\n\n"  # a comment would crash the SDK


def gemini_routes(gateway: Gateway, settings: Settings) -> list[Route]:
    def admit(visit: Visit, body: bytes) -> tuple[GenerationConfig, WatchedTurn]:
        """Everything that can refuse a request, so that it happens before a stream's 200. It blocks."""
        asked = parse_body(body, GenerateRequest, settings, {})
        sampling = to_sampling(asked.generation_config, settings)
        return asked.generation_config, gateway.prepare(visit, to_conversation(asked, settings), sampling)

    async def start(request: Request) -> Chunks:
        config, turn = await run_in_threadpool(admit, visit_of(request), await read_body(request, settings))
        events = merge_choices(visit_of(request), [turn.stream(choice) for choice in range(config.candidate_count)])
        return write_chunks(events, config, gateway.model_name)

    async def generate_content(request: Request) -> Response:
        return await whole_reply(request, fold_chunks(await start(request)))

    async def stream_generate_content(request: Request) -> Response:
        as_events = request.query_params.get("alt") == "sse"
        frames = frame_chunks(await start(request), as_events)
        media_type = "text/event-stream" if as_events else "application/json"
        return EventStream(frames, settings.keep_alive_seconds, lambda: KEEP_ALIVE, media_type)

    def count(visit: Visit, body: bytes) -> int:
        asked = parse_body(body, CountRequest, settings, {})
        return gateway.count_tokens(visit, to_conversation(asked.generate_content_request or asked, settings))

    async def count_tokens(request: Request) -> Response:
        tokens = await run_in_threadpool(count, visit_of(request), await read_body(request, settings))
        return json_response({"totalTokens": tokens})

    actions = {
        "generateContent": generate_content,
        "streamGenerateContent": stream_generate_content,
        "countTokens": count_tokens,
    }
    return [
        Route(f"/{version}/models/{{name:path}}:{action}", endpoint, methods=["POST"])
        for version in ("v1", "v1beta")
        for action, endpoint in actions.items()
    ]
