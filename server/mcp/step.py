"""What the model wrote in one turn of a loop."""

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

        self.client_calls: list[Event] = []
        """The events of the other calls. They are sent last, so that their results will follow them in a history."""

        self.finish = Finish("length", Usage(0, 0))

    @property
    def message(self) -> Message:
        return Message("assistant", "".join(self._content), "".join(self._reasoning))

    def note(self, event: Event) -> None:
        match event:
            case Reasoning(text):
                self._reasoning.append(text)
            case Content(text):
                self._content.append(text)
            case Finish():
                self.finish = event
            case CallEnd(name=name) if offer := self._offers.get(name):
                call = McpCall(offer.server.label, offer.tool.name, event.arguments, id=event.id)
                self.calls.append((call, offer.server.needs_approval(offer.tool)))
            case CallStart() | CallArguments() | CallEnd():
                if isinstance(event, CallStart) and event.name not in self._offers:
                    self._client_indexes[event.index] = len(self._client_indexes)
                if event.index in self._client_indexes:
                    self.client_calls.append(replace(event, index=self._client_indexes[event.index]))
