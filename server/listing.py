"""The model list. Every vendor's SDK asks for it at the same path, and each expects its own shape."""

from datetime import UTC, datetime

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from strictcall.server.jsontext import Json
from strictcall.server.replies import json_response
from strictcall.server.vendors import Vendor, vendor_of


def listing_routes(name: str, context_length: int) -> list[Route]:
    started = datetime.now(UTC).replace(microsecond=0)
    cards: dict[Vendor, Json] = {
        "openai": {
            "id": name,
            "object": "model",
            "created": int(started.timestamp()),
            "owned_by": "strictcall",
            "max_model_len": context_length,
        },
        "anthropic": {
            "type": "model",
            "id": name,
            "display_name": name,
            "created_at": started.isoformat(),
            "lifecycle": "active",
            "max_input_tokens": context_length,
            "max_tokens": context_length,
        },
        "gemini": {
            "name": f"models/{name}",
            "displayName": name,
            "inputTokenLimit": context_length,
            "outputTokenLimit": context_length,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        },
    }
    lists: dict[Vendor, Json] = {
        "openai": {"object": "list", "data": [cards["openai"]]},
        "anthropic": {"data": [cards["anthropic"]], "has_more": False, "first_id": name, "last_id": name},
        "gemini": {"models": [cards["gemini"]]},
    }

    async def list_models(request: Request) -> Response:
        return json_response(lists[vendor_of(request)])

    async def get_model(request: Request) -> Response:
        return json_response(cards[vendor_of(request)])  # any name is the served model, so a client's default works

    paths = {"models": list_models, "models/{name:path}": get_model}
    return [Route(f"/{version}/{path}", endpoint) for version in ("v1", "v1beta") for path, endpoint in paths.items()]
