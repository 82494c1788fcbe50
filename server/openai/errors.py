"""OpenAI's error shape."""

from typing import Any

from starlette.responses import Response

from strictcall.server.errors import ApiError
from strictcall.server.replies import json_response


def error_body(error: ApiError) -> dict[str, Any]:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


def error_response(error: ApiError) -> Response:
    return json_response(error_body(error), error.status, error.headers)
