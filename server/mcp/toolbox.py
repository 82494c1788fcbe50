"""The MCP tools of one request: its servers, connected and listed."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from strictcall.models.conversation import Conversation, Tool
from strictcall.models.errors import BadRequest
from strictcall.server.body import check_limit
from strictcall.server.errors import ApiError
from strictcall.server.mcp.connection import Connection, ListingFailed, check_room
from strictcall.server.mcp.events import Listing, Result
from strictcall.server.mcp.request import McpCall, McpServer, McpTool, name_for_model
from strictcall.server.mcp.targets import find_target
from strictcall.server.policy.rules import Policy
from strictcall.server.policy.ruling import check_calls
from strictcall.server.replies import cancel
from strictcall.server.settings import Settings
from strictcall.server.visit import Visit

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Offer:
    server: McpServer
    tool: McpTool


class Toolbox:
    @classmethod
    async def open(cls, servers: tuple[McpServer, ...], settings: Settings, visit: Visit) -> Self:
        """With its tools listed. It closes with the request, if not before."""
        toolbox = cls(servers, settings, visit.caller.policy)
        visit.at_end.callback(toolbox.close)
        async with visit.unless_stopped():
            await toolbox._list_tools()
        return toolbox

    def __init__(self, servers: tuple[McpServer, ...], settings: Settings, policy: Policy) -> None:
        """Connects, but only once every server is known to be allowed."""
        check_limit(len(servers), settings, "mcp_max_servers", "tools")
        for index, server in enumerate(servers):
            if not server.label or any(server.label == earlier.label for earlier in servers[:index]):
                raise ApiError("Each MCP server needs a name of its own.", server.param, code="invalid_value")
        targets = {server.label: find_target(server, settings, policy) for server in servers}
        check_room(targets.values(), settings)
        self._servers, self._settings, self._policy = servers, settings, policy
        self._connections = {label: Connection(target, settings) for label, target in targets.items()}
        self.listings: list[Listing] = []
        self.offers: dict[str, Offer] = {}
        """By their names for the model."""

    async def _list_tools(self) -> None:
        tasks = [asyncio.create_task(self._list(server)) for server in self._servers]
        try:
            self.listings = await asyncio.gather(*tasks)
        finally:
            await cancel(tasks)
        for server, listing in zip(self._servers, self.listings, strict=True):
            for tool in listing.tools:
                if (name := name_for_model(server.label, tool.name)) in self.offers:
                    raise ApiError(f"Two MCP tools would be named {name!r}.", server.param, code="invalid_value")
                self.offers[name] = Offer(server, tool)
        check_limit(len(self.offers), self._settings, "max_tools", "tools")

    async def _list(self, server: McpServer) -> Listing:
        try:
            tools = await self._connections[server.label].list_tools()
        except ListingFailed as fault:
            logger.warning("MCP server %.80r did not list its tools: %.200r", server.label, str(fault))
            message = f"The tools of MCP server {server.label!r} could not be listed: {fault}"
            raise ApiError(message, server.param, status=424, code="mcp_listing_failed") from None
        return Listing(server.label, tuple(filter(server.offers, tools)))

    def shown_listings(self) -> Iterator[Listing]:
        """Without the tools that the policy never allows. They stay among the offers, so that to force one is a 403."""
        barred = {name for name in self.offers if self._policy.rule_against(name)}
        for listing in self.listings:
            tools = (tool for tool in listing.tools if name_for_model(listing.server, tool.name) not in barred)
            yield replace(listing, tools=tuple(tools))

    def added_to(self, conversation: Conversation) -> Conversation:
        tools = (Tool(name, offer.tool.description, offer.tool.schema) for name, offer in self.offers.items())
        choice = conversation.tool_choice
        if choice.allowed is not None:
            choice = replace(choice, allowed=tuple(each for name in choice.allowed for each in self._meant_by(name)))
        return replace(conversation, tools=(*conversation.tools, *tools), tool_choice=choice)

    def _meant_by(self, name: str) -> list[str]:
        for listing in self.listings:
            if name == name_for_model(listing.server):
                return [name_for_model(listing.server, tool.name) for tool in listing.tools]
        return [name]

    @contextmanager
    def blaming_servers(self, own_tools: int) -> Iterator[None]:
        """An MCP tool has no place in the request, so a refusal of one points at its server."""
        try:
            yield
        except BadRequest as error:
            if error.part != "tools" or error.index is None or error.index < own_tools:
                raise
            offer = list(self.offers.values())[error.index - own_tools]
            message = f"MCP server {offer.server.label!r}: {error}. The request can leave out {offer.tool.name!r}."
            raise ApiError(message, offer.server.param, code="invalid_function_parameters") from None

    def check_approved(self, calls: Sequence[McpCall], conversation: Conversation) -> None:
        """They have been through the client's hands, and the tools or the policy may have changed since."""
        for call in calls:
            self._check_valid(call)
        check_calls(self._policy, conversation, [call.in_history() for call in calls], self._settings.max_compile_work)

    def _check_valid(self, call: McpCall) -> None:
        offer = self.offers.get(name_for_model(call.server, call.name))
        if offer is None or offer.server.label != call.server:
            fault = f"MCP server {call.server!r} does not offer that tool in this request"
        elif not offer.tool.accepts(call.arguments):
            fault = "its arguments do not satisfy the tool's schema"
        else:
            return
        raise ApiError(f"The approved call to {call.name!r} cannot run: {fault}.", code="invalid_value")

    async def run(self, call: McpCall) -> Result:
        return await self._connections[call.server].call(call.name, call.arguments)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
