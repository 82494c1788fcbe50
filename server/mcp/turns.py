"""The way to the model for an API whose requests may name MCP servers. With none, it is the gateway's."""

from starlette.concurrency import run_in_threadpool

from strictcall.models.conversation import Conversation, Sampling
from strictcall.server.gateway import Gateway
from strictcall.server.mcp.loop import Loop
from strictcall.server.mcp.request import McpRequest
from strictcall.server.mcp.toolbox import Toolbox
from strictcall.server.settings import Settings
from strictcall.server.visit import Visit
from strictcall.server.watched_turn import WatchedTurn


class Turns:
    """Its methods raise every refusal, so that it comes before a stream's 200."""

    def __init__(self, gateway: Gateway, settings: Settings) -> None:
        self._gateway, self._settings = gateway, settings

    async def start(
        self, visit: Visit, conversation: Conversation, sampling: Sampling, mcp: McpRequest
    ) -> WatchedTurn | Loop:
        if mcp.servers or mcp.approved:
            return await Loop.start(self._gateway, self._settings, visit, conversation, sampling, mcp)
        return await run_in_threadpool(self._gateway.prepare, visit, conversation, sampling)

    async def count_tokens(self, visit: Visit, conversation: Conversation, mcp: McpRequest) -> int:
        toolbox = await Toolbox.open(mcp.servers, self._settings, visit)
        with toolbox.blaming_servers(len(conversation.tools)):
            return await run_in_threadpool(self._gateway.count_tokens, visit, toolbox.added_to(conversation))
