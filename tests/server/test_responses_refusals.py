"""A bad Responses request gets an error that names its place, before any stream starts."""

import pytest
from responding import GET_WEATHER, NOTE, grammar_tool, refusal
from serving import HELLO, WEATHER

from strictcall.server.limits import Limits

BROKEN = GET_WEATHER | {"parameters": {"$ref": "#/$defs/Missing"}}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
MCP = {"type": "mcp", "server_label": "docs"}
ASKED = {"type": "mcp_approval_request", "id": "mcpr_1", "server_label": "docs", "name": "find", "arguments": "{}"}
APPROVED = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}


def namespace(*tools):
    return {"type": "namespace", "name": "home", "description": "", "tools": list(tools)}


def added(*tools):
    return {"type": "additional_tools", "role": "developer", "tools": list(tools)}


CASES = [
    ({"input": None}, "input", "at least one message"),
    ({"input": 5}, "input", "a string or an array"),
    ({"input": ["Hello"]}, "input[0]", "an object"),
    ({"input": [{"content": "Hello"}]}, "input[0].role", "Missing"),
    ({"input": [{"type": ["message"]}]}, "input[0]", "cannot read"),
    ({"input": [*HELLO, {"type": "compaction", "encrypted_content": "x"}]}, "input[1]", "'compaction'"),
    ({"input": [{"role": "user", "content": [IMAGE]}]}, "input[0].content[0].type", "'input_image'"),
    ({"input": [{"type": "function_call_output", "output": [IMAGE]}]}, "input[0].output[0].type", "'input_image'"),
    ({"input": [{"type": "function_call", "name": "f", "arguments": ""}]}, "input[0].call_id", "Missing"),
    ({"input": "word " * 5000}, "input", "prompt is too long"),
    ({"input": HELLO * (Limits().max_messages + 1)}, "input", "--max-messages"),
    ({"tools": [namespace(*[NOTE] * (Limits().max_tools + 1))]}, "tools", "--max-tools"),
    ({"tools": [WEATHER]}, "tools[0].name", "Missing"),
    ({"tools": ["f"]}, "tools[0]", "an object"),
    ({"tools": [GET_WEATHER | {"type": "fuction"}]}, "tools[0]", "'function'"),
    ({"tools": [GET_WEATHER, GET_WEATHER]}, "tools[1]", "two tools"),
    ({"tools": [{"type": "web_search"}, BROKEN]}, "tools[1].parameters", "$ref"),
    ({"tools": [NOTE, namespace(NOTE, BROKEN)]}, "tools[1].tools[1].parameters", "'home.get_weather'"),
    ({"tools": [namespace(NOTE) | {"name": "n" * 257}]}, "tools[0].name", "256"),
    ({"tools": [namespace(namespace())]}, "tools[0].tools[0]", "'namespace'"),
    ({"input": [*HELLO, added(NOTE, BROKEN)]}, "input[1].tools[1].parameters", "$ref"),
    ({"input": [*HELLO, added(MCP)]}, "input[1].tools[0]", "'mcp'"),
    ({"tools": [grammar_tool("ebnf", "a")]}, "tools[0].format.syntax", "'lark'"),
    ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice", "'web_search'"),
    ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice", "no tool"),
    ({"tools": [NOTE], "tool_choice": {"type": "function", "name": "f"}}, "tool_choice", "'f'"),
    ({"tools": [NOTE], "tool_choice": {"type": "custom"}}, "tool_choice", "'name'"),
    ({"tools": [NOTE], "tool_choice": {"type": "allowed_tools", "tools": []}}, "tool_choice", "'mode'"),
    ({"tool_choice": "any"}, "tool_choice", "'required'"),
    ({"text": {"format": {"type": "json_schema", "json_schema": {"schema": {}}}}}, "text.format", "'schema'"),
    ({"text": {"format": {"type": "json_schema", "schema": BROKEN["parameters"]}}}, "text.format.schema", "$ref"),
    ({"response_format": {"type": "json_object"}}, "response_format", "'text.format'"),
    ({"guided_regex": "a+"}, "guided_regex", "not supported"),
    ({"background": True}, "background", "'stream'"),
    ({"conversation": "conv_1"}, "conversation", "'previous_response_id'"),
    ({"max_output_tokens": 0}, "max_output_tokens", "greater"),
    ({"previous_response_id": "resp_\0"}, "previous_response_id", "not found"),
    ({"tools": [MCP | {"connector_id": "connector_gmail"}]}, "tools[0].connector_id", "'server_url'"),
    ({"tools": [MCP | {"require_approval": "no"}]}, "tools[0].require_approval", "'never'"),
    ({"tools": [MCP | {"require_approval": {"never": ["f"]}}]}, "tools[0].require_approval.never", "an object"),
    ({"input": [*HELLO, ASKED]}, "input", "needs an 'mcp_approval_response'"),
    ({"input": [*HELLO, APPROVED]}, "input", "No MCP approval request"),
    ({"input": [*HELLO, ASKED, APPROVED, APPROVED | {"approve": False}]}, "input", "twice"),
    ({"input": [*HELLO, ASKED, APPROVED]}, None, "cannot run"),
]


@pytest.mark.parametrize(("fields", "param", "words"), CASES, ids=[f"{param} {words}" for _, param, words in CASES])
def test_refusal(server, fields, param, words):
    jobs = len(server.engine.jobs)
    error = refusal(server, **fields)
    assert error["param"] == param and words in error["message"]
    assert len(server.engine.jobs) == jobs


def test_codex_knows_a_long_prompt_by_its_code(server):
    assert refusal(server, input="word " * 5000)["code"] == "context_length_exceeded"
