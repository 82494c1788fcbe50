"""Anthropic's error shape."""

from strictcall.server.errors import ApiError
from strictcall.server.jsontext import Json
from strictcall.server.visit import request_id

TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
NO_THREADS = "thread_unsupported_request"  # told this, the SDK's tool runner goes on without a thread


def error_body(error: ApiError) -> Json:
    kind = TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    fields: Json = {"type": kind, "message": error.with_place()}
    if error.code == NO_THREADS:
        fields["details"] = {"error_code": NO_THREADS}
    return {"type": "error", "error": fields, "request_id": request_id.get()}
