"""The grammar of a whole turn: reasoning, then content or calls. Its captures are what the parser reads."""

from dataclasses import dataclass, replace

from strictcall.grammars import (
    Capture,
    Choice,
    Description,
    FreeText,
    Repeat,
    Schema,
    SchemaOptions,
    Sequence,
    Text,
    Token,
)
from strictcall.models.controls import Controls
from strictcall.models.conversation import Conversation, ResponseFormat, Tool
from strictcall.models.errors import BadRequest
from strictcall.models.families import Envelope, spell_name
from strictcall.models.prompt import Prompt

# The captures. That of a tool's arguments, which is also its schema's label, is TOOL followed by the tool's name.
REASONING, CONTENT, REPLY, CALL, AFTERWORD, TOOL = "reasoning", "content", "reply", "call", "afterword", "tool "

ANY_TEXT = Capture(CONTENT, FreeText())

_REPLY_OPTIONS = SchemaOptions(ordered_keys=True, plain_integers=True, plain_escapes=True)
_STRICT_OPTIONS = replace(_REPLY_OPTIONS, spacing="spaced", object_only=True, declared_keys_only=True)
_LOOSE_OPTIONS = replace(_STRICT_OPTIONS, ordered_keys=False)


def arguments_schema(tool: Tool) -> Schema:
    return Schema.of(tool.schema, _STRICT_OPTIONS if tool.strict else _LOOSE_OPTIONS, TOOL + tool.name)


def reply_schema(reply: ResponseFormat) -> Schema:
    return Schema.of(reply.schema, _REPLY_OPTIONS, REPLY)


def callable_tools(conversation: Conversation) -> list[Tool]:
    """The tools that this turn may call. Refuses a tool list and a choice that do not add up."""
    names: set[str] = set()
    for index, tool in enumerate(conversation.tools):
        if not tool.name or not tool.name.isprintable():
            raise BadRequest(f"a tool's name must be printable text, not {tool.name!r}", "tools", index)
        if tool.name in names:
            raise BadRequest(f"two tools are named {tool.name!r}", "tools", index)
        names.add(tool.name)

    choice = conversation.tool_choice
    allowed = names if choice.allowed is None else set(choice.allowed)
    if undeclared := allowed - names:
        raise BadRequest(f"the tool choice names {min(undeclared)!r}, which is not among the tools", "tool_choice")
    if choice.mode == "required" and not allowed:
        raise BadRequest("the tool choice requires a call, but there is no tool to call", "tool_choice")
    return [tool for tool in conversation.tools if choice.allows(tool)]


@dataclass(frozen=True)
class TurnGrammar:
    envelope: Envelope
    controls: Controls

    def describe(self, conversation: Conversation, tools: list[Tool], prompt: Prompt) -> Description:
        # With no tools in play, call markup is just text that a user may ask about.
        markers = self.envelope.markers if conversation.tools else ()
        if (thinking := prompt.thinking) is None:
            return self._answer(conversation, tools, markers)

        # A call inside reasoning would be lost, so the model must close its reasoning before it can write one.
        reasoning = _sequence(
            Capture(REASONING, FreeText((thinking.close, *markers))), self._literal(thinking.close + thinking.gap)
        )
        if not prompt.thinking_is_open:
            reasoning = _optional(_sequence(self._literal(thinking.open), reasoning))
        return _sequence(reasoning, self._answer(conversation, tools, (*markers, thinking.open, thinking.close)))

    def _answer(self, conversation: Conversation, tools: list[Tool], markers: tuple[str, ...]) -> Description:
        reply, choice, envelope = conversation.response_format, conversation.tool_choice, self.envelope
        content = Capture(CONTENT, FreeText(markers)) if reply is None else Capture(REPLY, reply_schema(reply))
        if not tools:
            return content

        calls = self._calls(tools, choice.parallel, markers)
        if choice.mode == "required":
            return calls
        if reply is not None:
            return Choice((content, calls))
        if envelope.may_be_empty:
            calls = Choice((calls, self._literal(envelope.open + envelope.close)))
        return _sequence(content, _optional(calls))

    def _calls(self, tools: list[Tool], parallel: bool, markers: tuple[str, ...]) -> Description:
        envelope = self.envelope
        named = Choice(tuple(self._name_and_arguments(tool) for tool in tools))
        calls: Description = Capture(CALL, _sequence(self._literal(envelope.head), named, self._literal(envelope.tail)))
        if parallel and envelope.close:
            calls = _sequence(calls, Repeat(_sequence(self._literal(envelope.separator), calls)))
        elif parallel:
            # A model that wants to talk after a call, and may only stop or call, tends to call again and again.
            # So it may begin to talk, and the parser takes that as the end of the turn.
            calls = Repeat(_sequence(calls, Capture(AFTERWORD, FreeText(markers))), at_least=1)
        return _sequence(self._literal(envelope.open), calls, self._literal(envelope.close))

    def _name_and_arguments(self, tool: Tool) -> Description:
        arguments = Capture(TOOL + tool.name, arguments_schema(tool))
        return _sequence(Text(spell_name(tool.name)), self._literal(self.envelope.middle), arguments)

    def _literal(self, text: str) -> Description:
        """A marker that has a token of its own must be that token, as it was in training."""
        return _sequence(*(Text(part) if isinstance(part, str) else Token(part) for part in self.controls.split(text)))


def _sequence(*parts: Description) -> Description:
    return Sequence(tuple(leaf for part in parts for leaf in (part.parts if isinstance(part, Sequence) else (part,))))


def _optional(part: Description) -> Description:
    return Repeat(part, at_most=1)
