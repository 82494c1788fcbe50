"""An item's id holds its response's, so that `item_reference` needs no index. Stored rows depend on this form."""

import re
import secrets

PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "function_call_output": "fco",
    "custom_tool_call": "ctc",
    "custom_tool_call_output": "ctco",
    "mcp_list_tools": "mcpl",
    "mcp_call": "mcp",
    "mcp_approval_request": "mcpr",
}


def new_response_id() -> str:
    return f"resp_{secrets.token_hex(16)}"


def is_response_id(text: str) -> bool:
    return bool(re.fullmatch("resp_[0-9a-f]{32}", text))


def item_id(response_id: str, kind: str, place: str) -> str:
    return f"{PREFIXES.get(kind, 'item')}_{response_id.removeprefix('resp_')}{place}"


def response_of(item_id: str) -> str | None:
    found = re.match("[a-z]+_([0-9a-f]{32})", item_id)
    return found and f"resp_{found[1]}"
