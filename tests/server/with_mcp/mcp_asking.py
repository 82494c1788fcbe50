"""One way to ask for MCP tools through either API, with its real SDK, and one form for what comes back."""

import json
from dataclasses import dataclass, field

import anthropic
import openai
import pytest
from anthropic.types.beta import BetaMessage
from responding import whole
from serving import call
from vendor_sdks import Anthropic

QUESTION = {"role": "user", "content": "What is the price of tea?"}
REFUSALS = (openai.APIStatusError, anthropic.APIStatusError)


def mcp_tool(url, **fields):
    return {"type": "mcp", "server_label": "shop", "server_url": url, "require_approval": "never"} | fields


@dataclass
class Reply:
    raw: object
    end: str
    history: list
    """What to send back, to go on from here."""

    listed: dict = field(default_factory=dict)
    steps: list = field(default_factory=list)
    """Each is a text, a client's call (name, arguments), or an MCP call (name, arguments, result, failed)."""


@dataclass
class Responses:
    server: object
    streamed: bool = False
    cut, paused, done, calls_client = "incomplete", "incomplete", "completed", "completed"

    def __post_init__(self):
        self.sdk = self.server.sdk

    def ask(self, url, token=None, only=None, history=(), tools=(), force=False, max_tokens=500):
        own = [{"type": "function", **tool["function"]} for tool in tools]
        return self.send(
            input=[QUESTION, *history],
            tools=[*own, mcp_tool(url, authorization=token, allowed_tools=only)],
            tool_choice="required" if force else "auto",
            max_output_tokens=max_tokens,
        )

    def send(self, **fields):
        if self.streamed:
            with self.sdk.responses.stream(model="any", temperature=0, **fields) as stream:
                self.events = list(stream)
            response = self.events[-1].response
        else:
            response = whole(self.server, temperature=0, **fields)
        reply = Reply(response, response.status, [item.to_dict(exclude_none=True) for item in response.output])
        for item in response.output:
            match item.type:
                case "mcp_list_tools":
                    reply.listed[item.server_label] = [tool.name for tool in item.tools]
                case "message":
                    reply.steps.append(item.content[0].text)
                case "function_call" | "mcp_approval_request":
                    reply.steps.append((item.name, json.loads(item.arguments)))
                case "mcp_call":
                    assert item.status == ("failed" if item.error else "completed")
                    text = (getattr(item.error, "message", None) or item.error.content) if item.error else item.output
                    reply.steps.append((item.name, json.loads(item.arguments), text, bool(item.error)))
        return reply

    def result_for(self, reply, text):
        [call] = [item for item in reply.raw.output if item.type == "function_call"]
        return {"type": "function_call_output", "call_id": call.call_id, "output": text}


@dataclass
class Messages:
    server: object
    streamed: bool = False
    cut, paused, done, calls_client = "max_tokens", "pause_turn", "end_turn", "tool_use"

    def __post_init__(self):
        self.sdk = Anthropic(self.server).sdk

    def ask(self, url, token=None, only=None, history=(), tools=(), force=False, max_tokens=500):
        toolset = {"type": "mcp_toolset", "mcp_server_name": "shop"}
        if only is not None:
            toolset |= {"default_config": {"enabled": False}, "configs": {name: {"enabled": True} for name in only}}
        own = [{"name": tool["function"]["name"], "input_schema": tool["function"]["parameters"]} for tool in tools]
        return self.send(
            messages=[QUESTION, *history],
            mcp_servers=[{"type": "url", "name": "shop", "url": url, "authorization_token": token}],
            tools=[*own, toolset],
            tool_choice={"type": "any" if force else "auto"},
            max_tokens=max_tokens,
        )

    def send(self, **fields):
        fields |= {"model": "any", "betas": ["mcp-client-2026-11-21"], "extra_body": {"temperature": 0}}
        if self.streamed:
            with self.sdk.beta.messages.stream(**fields) as stream:
                message = stream.get_final_message()
        else:
            message = self.sdk.beta.messages.create(**fields)
        message = BetaMessage.model_validate(message.to_dict(mode="json", warnings=False))
        blocks = [block.to_dict() for block in message.content]
        reply = Reply(message, message.stop_reason, [{"role": "assistant", "content": blocks}])
        results = {block.tool_use_id: block for block in message.content if block.type == "mcp_tool_result"}
        for block in message.content:
            match block.type:
                case "mcp_tool_listing":
                    reply.listed[block.mcp_server_name] = [tool.name for tool in block.tools]
                case "text":
                    reply.steps.append(block.text)
                case "tool_use":
                    reply.steps.append((block.name, block.input))
                case "mcp_tool_use":
                    content = results[block.id].content
                    text = content if isinstance(content, str) else "".join(part.text for part in content)
                    reply.steps.append((block.name, block.input, text, results[block.id].is_error))
        return reply

    def result_for(self, reply, text):
        [call] = [block for block in reply.raw.content if block.type == "tool_use"]
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": text}]}


TEA, JAM = {"item": "tea"}, {"item": "jam"}
PRICE, ORDER = call("shop__get_price", TEA), call("shop__order", JAM)
PRICED, ORDERED = ("get_price", TEA, "tea costs 47 euros", False), ("order", JAM, "jam is on its way", False)
both_apis = pytest.mark.parametrize("api", [Responses, Messages])
every_way = pytest.mark.parametrize(("api", "streamed"), [(a, s) for a in (Responses, Messages) for s in (False, True)])


def act(**arguments):
    return call("shop__act", arguments)


def refusal(status, ask, *arguments, **fields):
    with pytest.raises(REFUSALS) as error:
        ask(*arguments, **fields)
    assert error.value.status_code == status
    return error.value.response
