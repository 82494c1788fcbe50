"""A Responses request in the terms of `strictcall.models`, and that layer's refusals in the request's terms."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from strictcall.models.conversation import Conversation, Message, ResponseFormat
from strictcall.models.errors import BadRequest
from strictcall.server.body import check_limit
from strictcall.server.limits import Limits
from strictcall.server.mcp.request import McpRequest
from strictcall.server.openai.errors import refusal
from strictcall.server.openai.responses.catalogue import Catalogue
from strictcall.server.openai.responses.history import approved_calls, to_messages
from strictcall.server.openai.responses.items import Item
from strictcall.server.openai.responses.request import Format, ResponsesRequest
from strictcall.server.translation import EFFORTS


class Translation:
    def __init__(
        self, request: ResponsesRequest, earlier: Sequence[Item], sent: Sequence[Item], limits: Limits
    ) -> None:
        """`earlier` led up to the previous response, and `sent` is the request's input with no references left."""
        self.request, self.earlier, self.sent = request, earlier, sent
        items = [*earlier, *sent]
        check_limit(len(items), limits, "max_messages", "input")
        self.catalogue = catalogue = Catalogue(request.tools, earlier, sent)
        check_limit(len(catalogue.entries), limits, "max_tools", "tools")

        self.mcp = McpRequest(catalogue.servers, approved_calls(items), request.max_tool_calls)
        system = [Message("system", text) for text in (request.instructions, catalogue.group_descriptions()) if text]
        self.conversation = Conversation(
            messages=(*system, *to_messages(items)),
            tools=tuple(entry.to_tool() for entry in catalogue.entries),
            tool_choice=catalogue.to_choice(request.tool_choice, request.parallel_tool_calls),
            response_format=to_response_format(request.text.format),
            thinking=request.reasoning.is_wanted,
            effort=EFFORTS.get(request.reasoning.effort),
        )
        top_logprobs = request.top_logprobs if request.wants_logprobs else None
        self.sampling = request.sampling(request.max_output_tokens, top_logprobs)

    @contextmanager
    def placing_refusals(self) -> Iterator[None]:
        try:
            yield
        except BadRequest as error:
            if error.part == "tools" and error.index is not None:
                entry = self.catalogue.entries[error.index]
                raise refusal(error, entry.place, to_schema=".format" if entry.is_custom else ".parameters") from None
            field = {"messages": "input", "response_format": "text.format"}.get(error.part, error.part)
            raise refusal(error, field, to_schema=".schema") from None


def to_response_format(reply: Format) -> ResponseFormat | None:
    if reply.type == "json_schema":
        return ResponseFormat(reply.definition, reply.name, reply.description)
    return ResponseFormat() if reply.type == "json_object" else None
