"""The web application: its routes, its middleware and its errors, in one place."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext

from anyio.to_thread import current_default_thread_limiter
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from strictcall.models.errors import BadRequest
from strictcall.models.model import Model
from strictcall.server.access.allowance import Places
from strictcall.server.access.callers import Callers
from strictcall.server.anthropic.routes import anthropic_routes
from strictcall.server.errors import ApiError
from strictcall.server.gateway import Gateway
from strictcall.server.gemini.routes import gemini_routes
from strictcall.server.listing import listing_routes
from strictcall.server.openai.responses.routes import responses_routes
from strictcall.server.openai.routes import openai_routes
from strictcall.server.reception import ID_HEADERS, Admission, Reception
from strictcall.server.records.metrics import Metrics
from strictcall.server.records.recorder import Recorder
from strictcall.server.replies import failure, internal_error, json_response
from strictcall.server.settings import Settings
from strictcall.server.store.store import Store
from strictcall.server.vendors import error_response, vendor_of
from strictcall.server.visit import visit_of

MAIN_ROUTES = {
    "openai": "Chat is at POST /v1/chat/completions, and Responses at POST /v1/responses.",
    "anthropic": "Messages is at POST /v1/messages.",
    "gemini": "Gemini is at POST /v1beta/models/MODEL:generateContent.",
}


def create_app(model: Model, settings: Settings, store: Store | None) -> Reception:
    queue = Places(settings.max_queue, "--max-queue", "server_busy")
    recorder = Recorder(settings, model.name, Metrics(model, queue))
    gateway = Gateway(model, recorder)

    async def health(_: Request) -> Response:
        if not model.is_healthy():
            raise ApiError("The engine has stopped.", status=503, code="engine_stopped")
        return json_response({"status": "ok"})

    async def metrics(request: Request) -> Response:
        text = recorder.metrics.text(with_keys=visit_of(request).caller.sees_other_keys)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        # Costly requests rest in their threads, and must not keep the others from getting one.
        current_default_thread_limiter().total_tokens += settings.max_queue
        with closing(recorder):
            async with store.running() if store else nullcontext():
                yield

    routes = [
        *openai_routes(gateway, settings),
        *anthropic_routes(gateway, settings),
        *responses_routes(gateway, settings, store),
        *gemini_routes(gateway, settings),
        *listing_routes(model.name, model.context_length),
        Route("/health", health),
        Route("/metrics", metrics),
    ]
    handlers = dict.fromkeys((ApiError, BadRequest, HTTPException, ClientDisconnect, Exception), handle_error)
    routed = Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)
    routed.router.redirect_slashes = False

    # From the inside out. A preflight carries no key, and a page must be able to read a 401.
    app: ASGIApp = Admission(routed, Callers(settings), queue)
    if settings.cors_origins:
        shown = [*ID_HEADERS, "retry-after", "x-should-retry"]
        app = CORSMiddleware(app, settings.cors_origins, ["GET", "POST", "DELETE"], ["*"], expose_headers=shown)
    return Reception(app, settings, recorder.record_request)


async def handle_error(request: Request, error: Exception) -> Response:
    match error:
        case ApiError() | BadRequest():
            # Its frames make a cycle that holds the request, and the collector may not come for a thousand more.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            return error_response(request, failure(error))
        case HTTPException():
            message = f"{error.detail}: {request.method} {request.url.path}. {MAIN_ROUTES[vendor_of(request)]}"
            return error_response(request, ApiError(message, status=error.status_code, headers=error.headers))
        case ClientDisconnect():
            return Response(status_code=499)  # no one is left to read it
        case _:
            # Starlette raises it again, and uvicorn logs it and hangs up, so the client must not reuse the connection.
            return error_response(request, internal_error(headers={"connection": "close"}))
