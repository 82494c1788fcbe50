"""One turn of the model within a loop: what is passed on at once, and what is kept for afterwards."""

from collections.abc import Mapping
from dataclasses import replace

from strictcall.models.conversation import Message
from strictcall.models.events import CallArguments, CallEnd, CallStart, Content, Event, Finish, Reasoning, Usage
from strictcall.server.mcp.request import McpCall
from strictcall.server.mcp.toolbox import Offer


class Step:
    def __init__(self, offers: Mapping[str, Offer]) -> None:
        self._offers = offers
        self._reasoning: list[str] = []
        self._content: list[str] = []
        self._client_indexes: dict[int, int] = {}  # The client's calls count from 0, with no gaps for ours.
        self.calls: list[tuple[McpCall, bool]] = []
        """The calls to MCP tools, and whether each needs approval."""

        self.finish = Finish("length", Usage(0, 0))

    @property
    def calls_the_client(self) -> bool:
        return bool(self._client_indexes)

    @property
    def message(self) -> Message:
        return Message("assistant", "".join(self._content), "".join(self._reasoning))

    def read(self, event: Event) -> Event | None:
        """The event as the client gets it, if it does."""
        match event:
            case Reasoning(text):
                self._reasoning.append(text)
            case Content(text):
                self._content.append(text)
            case Finish():
                self.finish = event
                return None
            case CallEnd(name=name) if offer := self._offers.get(name):
                call = McpCall(offer.server.label, offer.tool.name, event.arguments)
                self.calls.append((call, offer.server.needs_approval(offer.tool)))
                return None
            case CallStart() | CallArguments() | CallEnd():
                if isinstance(event, CallStart) and event.name not in self._offers:
                    self._client_indexes[event.index] = len(self._client_indexes)
                index = self._client_indexes.get(event.index)
                return None if index is None else replace(event, index=index)
        return event
