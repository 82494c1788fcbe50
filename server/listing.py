"""The model list. Every vendor's SDK asks for it at the same path, and each expects its own shape."""

from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response

from strictcall.server.jsontext import Json
from strictcall.server.replies import json_response
from strictcall.server.vendors import Vendor, vendor_of


def listing_routes(name: str, context_length: int) -> APIRouter:
    router, started = APIRouter(), datetime.now(UTC).replace(microsecond=0)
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

    @router.get("/v1/models")
    @router.get("/v1beta/models")
    async def list_models(request: Request) -> Response:
        return json_response(lists[vendor_of(request)])

    @router.get("/v1/models/{name:path}")
    @router.get("/v1beta/models/{name:path}")
    async def get_model(request: Request) -> Response:
        return json_response(cards[vendor_of(request)])  # any name is the served model, so a client's default works

    return router
