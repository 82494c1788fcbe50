"""OpenAI's error shape."""

from typing import Any

from strictcall.models.errors import BadRequest, BadSchema, PromptTooLong
from strictcall.server.errors import ApiError

TYPES = {429: "rate_limit_error"}


def error_body(error: ApiError) -> dict[str, Any]:
    kind = "server_error" if error.status >= 500 else TYPES.get(error.status, "invalid_request_error")
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


def refusal(error: BadRequest, field: str, index: int | None = None, to_schema: str = "") -> ApiError:
    """`field` and `index` are the place in the request, and `to_schema` leads from there to its schema."""
    param = field if index is None else f"{field}[{index}]"
    match error:
        case BadSchema(part="tools", index=tool):
            param += "" if tool is None else to_schema
            return ApiError(str(error), param, code="invalid_function_parameters")
        case BadSchema():
            return ApiError(str(error), param + to_schema, code="invalid_json_schema")
        case PromptTooLong():
            return ApiError(str(error), param, code="context_length_exceeded")
        case _:
            return ApiError(str(error), param, code="invalid_value")
