"""The grammar of a whole turn: reasoning, then content or calls. Its captures are what the parser reads."""

from dataclasses import dataclass, replace

from strictcall.grammars import Capture, Choice, Description, FreeText, Repeat, Schema, Text
from strictcall.models.call_grammar import PLAIN, CallGrammar, optional, sequence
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
    """For one conversation, of whose tools `tools` may be called."""

    parts: CallGrammar
    conversation: Conversation
    tools: list[Tool]

    def whole(self, prompt: Prompt) -> Description:
        if (thinking := prompt.thinking) is None:
            return self._answer(self._markers)
        # A call inside reasoning would be lost, so the model must close its reasoning before it can write one.
        text = Capture(REASONING, FreeText((thinking.close, *self._markers)))
        reasoning = sequence(text, self.parts.literal(thinking.close + thinking.gap))
        if not prompt.thinking_is_open:
            reasoning = optional(sequence(self.parts.literal(thinking.open), reasoning))
        return sequence(reasoning, self.after_reasoning(thinking))

    def after_reasoning(self, thinking: Thinking) -> Description:
        return self._answer((*self._markers, thinking.open.strip(), thinking.close))

    @property
    def _markers(self) -> tuple[str, ...]:
        """With no tools in play, call markup is just text that a user may ask about."""
        return self.parts.family.markers if self.conversation.tools else ()

    def _answer(self, markers: tuple[str, ...]) -> Description:
        family, literal, reply = self.parts.family, self.parts.literal, self.conversation.response_format
        like_a_call = rf"^\s*(?:{family.start})" if family.start and self.conversation.tools else ""
        content = Capture(REPLY, reply_schema(reply)) if reply else Capture(CONTENT, FreeText(markers, like_a_call))
        answer = sequence(literal(family.before_answer), content)
        if not self.tools:
            return answer

        calls = self.parts.calls(self.tools, self.conversation.tool_choice.parallel, markers)
        is_required = self.conversation.tool_choice.mode == "required"
        if is_required or reply:
            longest_thought = self.conversation.thinking_budget if self.conversation.thinking else 0
            calls = sequence(self.parts.opener(longest_thought), calls, self.parts.closer())
            return calls if is_required else Choice((calls, answer))

        calls = sequence(optional(calls) if family.may_be_empty else calls, self.parts.closer())
        if family.start:
            return Choice((sequence(_BLANKS, self.parts.opener(), calls), answer))
        if family.before_preamble == family.before_answer and not family.after_preamble.strip():
            return sequence(answer, optional(sequence(self.parts.opener(after_text=True), calls)))
        preamble = sequence(literal(family.before_preamble), content, literal(family.after_preamble))
        return Choice((sequence(optional(preamble), self.parts.opener(), calls), answer))
