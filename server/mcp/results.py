"""What an MCP server sends, made fit for a prompt and a reply."""

import json
import math
from collections.abc import Sequence
from typing import Any

import mcp_types


def text_of(result: mcp_types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_text_of_block, result.content))


def _text_of_block(block: mcp_types.ContentBlock) -> str:
    match block:
        case mcp_types.TextContent(text=text):
            return text
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text)):
            return text
        case mcp_types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case _:
            return f"[{block.type} left out: the model reads only text]"


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[cut: {len(text) - limit} more characters left out]"


def masked(value: Any, secrets: Sequence[str]) -> Any:
    """A JSON value without these texts, and with null for the infinities that the SDK reads and JSON lacks."""
    match value:
        case str():
            for secret in secrets:
                value = value.replace(secret, "[hidden]")
        case float() if not math.isfinite(value):
            return None
        case list():
            return [masked(item, secrets) for item in value]
        case dict():
            return {key: masked(item, secrets) for key, item in value.items()}
    return value
