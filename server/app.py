"""The web application: its routes, its middleware and its errors, in one place."""

from contextlib import nullcontext

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect

from strictcall.models.errors import BadRequest
from strictcall.models.model import Model
from strictcall.server.access import AccessControl
from strictcall.server.anthropic.routes import anthropic_routes
from strictcall.server.errors import ApiError
from strictcall.server.gateway import Gateway
from strictcall.server.gemini.routes import gemini_routes
from strictcall.server.listing import listing_routes
from strictcall.server.openai.responses.routes import responses_routes
from strictcall.server.openai.routes import openai_routes
from strictcall.server.replies import failure, internal_error, json_response
from strictcall.server.settings import Settings
from strictcall.server.store.store import Store
from strictcall.server.vendors import error_response, vendor_of

MAIN_ROUTES = {
    "openai": "Chat is at POST /v1/chat/completions, and Responses at POST /v1/responses.",
    "anthropic": "Messages is at POST /v1/messages.",
    "gemini": "Gemini is at POST /v1beta/models/MODEL:generateContent.",
}


def create_app(model: Model, settings: Settings, store: Store | None) -> FastAPI:
    gateway = Gateway(model)
    # FastAPI's docs pages would load scripts from a CDN.
    app = FastAPI(
        openapi_url=None, redirect_slashes=False, lifespan=lambda _: store.running() if store else nullcontext()
    )
    app.include_router(openai_routes(gateway, settings))
    app.include_router(anthropic_routes(gateway, settings))
    for version in ("/v1", "/v1beta"):
        app.include_router(gemini_routes(gateway, settings), prefix=version)
    app.include_router(responses_routes(gateway, settings, store))
    app.include_router(listing_routes(model.name, model.context_length))

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        if not model.is_healthy():
            raise ApiError("The engine has stopped.", status=503, code="engine_stopped")
        return json_response({"status": "ok"})

    for kind in (ApiError, BadRequest, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, handle_error)

    # The last one added is outermost: a preflight carries no key, and a page must be able to read a 401.
    app.add_middleware(AccessControl, settings)
    if settings.cors_origins:
        methods = ["GET", "POST", "DELETE"]
        app.add_middleware(CORSMiddleware, settings.cors_origins, allow_methods=methods, allow_headers=["*"])
    return app


async def handle_error(request: Request, error: Exception) -> Response:
    match error:
        case ApiError() | BadRequest():
            return error_response(request, failure(error))
        case HTTPException():
            message = f"{error.detail}: {request.method} {request.url.path}. {MAIN_ROUTES[vendor_of(request)]}"
            return error_response(request, ApiError(message, status=error.status_code, headers=error.headers))
        case ClientDisconnect():
            return Response(status_code=499)  # no one is left to read it
        case _:
            # Starlette raises it again, and uvicorn logs it and hangs up, so the client must not reuse the connection.
            return error_response(request, internal_error(headers={"connection": "close"}))
