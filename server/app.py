"""The web application: its routes, its middleware and its errors, in one place."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect

from strictcall.models.model import Model
from strictcall.server.access import AccessControl
from strictcall.server.errors import ApiError
from strictcall.server.openai.errors import error_response
from strictcall.server.openai.routes import openai_routes
from strictcall.server.replies import internal_error, json_response
from strictcall.server.settings import Settings


def create_app(model: Model, settings: Settings) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)  # FastAPI's docs pages would load scripts from a CDN
    app.include_router(openai_routes(model, settings))

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        if not model.is_healthy():
            raise ApiError("The engine has stopped.", status=503, code="engine_stopped")
        return json_response({"status": "ok"})

    for kind in (ApiError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, handle_error)

    # The last one added is outermost: a preflight carries no key, and a page must be able to read a 401.
    app.add_middleware(AccessControl, settings, error_response)
    if settings.cors_origins:
        app.add_middleware(CORSMiddleware, settings.cors_origins, allow_methods=["GET", "POST"], allow_headers=["*"])
    return app


async def handle_error(request: Request, error: Exception) -> Response:
    match error:
        case ApiError():
            return error_response(error)
        case HTTPException():
            message = f"{error.detail}: {request.method} {request.url.path}. Chat is at POST /v1/chat/completions."
            return error_response(ApiError(message, status=error.status_code, headers=error.headers))
        case ClientDisconnect():
            return Response(status_code=499)  # no one is left to read it
        case _:
            # Starlette raises it again, and uvicorn logs it and hangs up, so the client must not reuse the connection.
            return error_response(internal_error(headers={"connection": "close"}))
