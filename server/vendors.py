"""Whose API a request speaks. That decides the shape of its errors, and of the model list, which all have."""

from typing import Literal

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import Scope

from strictcall.server.anthropic import errors as anthropic
from strictcall.server.errors import ApiError
from strictcall.server.gemini import errors as gemini
from strictcall.server.openai import errors as openai
from strictcall.server.replies import json_response
from strictcall.server.visit import Api, visit_of

Vendor = Literal["openai", "anthropic", "gemini"]
PATHS: dict[str, Api] = {
    "/v1/chat/": "chat",
    "/v1/completions": "completions",
    "/v1/responses": "responses",
    "/v1/messages": "anthropic",
}
ERROR_BODIES = {"openai": openai.error_body, "anthropic": anthropic.error_body, "gemini": gemini.error_body}


def api_of(scope: Scope) -> Api:
    path = scope["path"]
    if scope["method"] == "POST" and path.startswith(("/v1/models/", "/v1beta/models/")):
        return "gemini"
    return next((api for start, api in PATHS.items() if path.startswith(start)), "other")


def vendor_of(request: HTTPConnection) -> Vendor:
    api = visit_of(request).api
    if api in ("chat", "completions", "responses"):
        return "openai"
    if api == "anthropic" or "anthropic-version" in request.headers:
        return "anthropic"
    has_googles_key = "x-goog-api-key" in request.headers or "key" in request.query_params
    return "gemini" if api == "gemini" or request.scope["path"].startswith("/v1beta/") or has_googles_key else "openai"


def error_response(request: HTTPConnection, error: ApiError) -> Response:
    visit = visit_of(request)
    visit.error = error
    # Once a tool has run, an SDK that sent the request again would run it again.
    headers = {**(error.headers or {}), **({"x-should-retry": "false"} if visit.executions else {})}
    return json_response(ERROR_BODIES[vendor_of(request)](error), error.status, headers)
