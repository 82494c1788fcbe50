"""Whose API a request speaks. That decides the shape of its errors, and of the model list, which all have."""

from typing import Literal

from starlette.requests import HTTPConnection
from starlette.responses import Response

from strictcall.server.anthropic import errors as anthropic
from strictcall.server.errors import ApiError
from strictcall.server.gemini import errors as gemini
from strictcall.server.openai import errors as openai
from strictcall.server.replies import json_response

Vendor = Literal["openai", "anthropic", "gemini"]
ERROR_BODIES = {"openai": openai.error_body, "anthropic": anthropic.error_body, "gemini": gemini.error_body}


def vendor_of(request: HTTPConnection) -> Vendor:
    path = request.scope["path"]
    if path.startswith(("/v1/chat/", "/v1/completions", "/v1/responses")):
        return "openai"
    if path.startswith("/v1/messages") or "anthropic-version" in request.headers:
        return "anthropic"
    calls_a_model = request.scope["method"] == "POST" and path.startswith("/v1/models/")
    has_googles_key = "x-goog-api-key" in request.headers or "key" in request.query_params
    return "gemini" if path.startswith("/v1beta/") or calls_a_model or has_googles_key else "openai"


def error_response(request: HTTPConnection, error: ApiError) -> Response:
    return json_response(ERROR_BODIES[vendor_of(request)](error), error.status, error.headers)
