"""From a request's body to a typed object, for any API."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from starlette.requests import Request

from strictcall.grammars.pace import paced
from strictcall.server.errors import ApiError, param_at
from strictcall.server.jsontext import parse_json
from strictcall.server.limits import Limits

Body = TypeVar("Body", bound=BaseModel)
Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]
"""A list whose first bad item ends the check, so that a body cannot make a million errors."""


class Fields(BaseModel):
    """An object in a request. Types are exact, unknown fields are ignored, and null means left out."""

    model_config = ConfigDict(strict=True, frozen=True)  # A default that is not frozen is copied for each request.

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


async def read_body(request: Request, limits: Limits) -> bytes:
    def check_size(size: int) -> None:
        if size > limits.max_body_bytes:
            message = f"The body is larger than {limits.max_body_bytes} bytes (--max-body-bytes)."
            raise ApiError(message, status=413, code="limit_exceeded")

    check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_size(len(body))
    return bytes(body)


@paced()
def parse_body(body: bytes, shape: type[Body], limits: Limits, list_limits: Mapping[str, str]) -> Body:
    """`list_limits` names the limit on each field's length, which is checked before its items are."""
    data = parse_json(body, limits.max_nesting, limits.max_json_values)
    for field, name in list_limits.items():
        if isinstance(data, dict) and isinstance(data.get(field), list):
            check_limit(len(data[field]), limits, name, field)
    try:
        return shape.model_validate(data)
    except ValidationError as errors:
        error = errors.errors(include_url=False, include_input=False)[0]
    param = param_at(step for step in error["loc"] if step != "[key]")
    if error["type"] == "missing":
        raise ApiError(f"Missing required parameter '{param}'.", param, code="missing_required_parameter")
    # Pydantic's own words for the first would name our classes.
    reason = "Input should be an object" if error["type"] == "model_type" else error["msg"]
    raise ApiError(f"Invalid '{param or 'body'}': {reason.removeprefix('Value error, ')}.", param, code="invalid_value")


def check_stops(stops: Sequence[str], limits: Limits, param: str) -> None:
    check_limit(len(stops), limits, "max_stops", param)
    for index, stop in enumerate(stops):
        check_limit(len(stop), limits, "max_stop_length", f"{param}[{index}]")


def check_limit(amount: int, limits: Limits, name: str, param: str) -> None:
    if amount > (limit := getattr(limits, name)):
        message = f"'{param}' is past this server's limit: {amount} > {limit} (--{name.replace('_', '-')})."
        raise ApiError(message, param, code="limit_exceeded")
