"""The grammar of a whole turn: reasoning, then content or calls. Its captures are what the parser reads."""

from dataclasses import dataclass, replace
from typing import Self

from strictcall.grammars import Capture, Choice, Description, FreeText, Repeat, Schema, Text
from strictcall.models.call_grammar import PLAIN, CallGrammar, arguments_schema, optional, sequence
from strictcall.models.conversation import Conversation, ResponseFormat, Tool
from strictcall.models.errors import BadRequest
from strictcall.models.families import Thinking
from strictcall.models.prompt import Prompt

REASONING, CONTENT, REPLY = "reasoning", "content", "reply"  # Captures. The last is also its schema's label.

ANY_TEXT = Capture(CONTENT, FreeText())
_BLANKS = Repeat(Choice((Text(" "), Text("\n"))), at_most=3)


def reply_schema(reply: ResponseFormat) -> Schema:
    return Schema.of(reply.schema, replace(PLAIN, ordered_keys=True), REPLY)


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
    """All that a turn's grammar depends on. It is much quicker to hash than the description that it gives."""

    parts: CallGrammar
    company: tuple[Schema, ...]
    alone: tuple[Schema, ...]
    """The arguments of the tools that may be called: along with others, or as the turn's only call."""

    has_tools: bool
    is_required: bool
    reply: Schema | None
    longest_thought: int | None
    thinking: Thinking | None
    thinking_is_open: bool
    thinking_is_over: bool = False

    @classmethod
    def of(cls, parts: CallGrammar, conversation: Conversation, tools: list[Tool], prompt: Prompt) -> Self:
        choice, reply = conversation.tool_choice, conversation.response_format
        encoding = parts.family.encoding
        return cls(
            parts,
            company=tuple(arguments_schema(tool, encoding) for tool in tools if choice.parallel and not tool.alone),
            alone=tuple(arguments_schema(tool, encoding) for tool in tools if tool.alone or not choice.parallel),
            has_tools=bool(conversation.tools),
            is_required=choice.mode == "required",
            reply=reply_schema(reply) if reply else None,
            longest_thought=conversation.thinking_budget if conversation.thinking and parts.family.has_thought else 0,
            thinking=prompt.thinking,
            thinking_is_open=prompt.thinking_is_open,
        )

    def describe(self) -> Description:
        # With no tools in play, call markup is just text that a user may ask about.
        markers = self.parts.family.markers if self.has_tools else ()
        if (thinking := self.thinking) is None:
            return self._answer(markers)

        answer = self._answer((*markers, thinking.open.strip(), thinking.close))
        if self.thinking_is_over:
            return answer

        # A call inside reasoning would be lost, so the model must close its reasoning before it can write one.
        text = Capture(REASONING, FreeText((thinking.close, *markers)))
        reasoning = sequence(text, self.parts.literal(thinking.close + thinking.gap))
        if not self.thinking_is_open:
            reasoning = optional(sequence(self.parts.literal(thinking.open), reasoning))
        return sequence(reasoning, answer)

    def _answer(self, markers: tuple[str, ...]) -> Description:
        parts, family, literal = self.parts, self.parts.family, self.parts.literal
        like_a_call = rf"^\s*(?:{family.start})" if family.start and self.has_tools else ""
        content = Capture(REPLY, self.reply) if self.reply else Capture(CONTENT, FreeText(markers, like_a_call))
        answer = sequence(literal(family.before_answer), content)
        if not (self.company or self.alone):
            return answer

        calls = parts.calls(self.company, self.alone, markers)
        if self.is_required or self.reply:
            calls = sequence(parts.opener(self.longest_thought), calls, parts.closer())
            return calls if self.is_required else Choice((calls, answer))

        calls = sequence(optional(calls) if family.may_be_empty else calls, parts.closer())
        if family.start:
            return Choice((sequence(_BLANKS, parts.opener(), calls), answer))
        if family.before_preamble == family.before_answer and not family.after_preamble.strip():
            return sequence(answer, optional(sequence(parts.opener(after_text=True), calls)))
        preamble = sequence(literal(family.before_preamble), content, literal(family.after_preamble))
        return Choice((sequence(optional(preamble), parts.opener(), calls), answer))
