"""A conversation as prompt tokens, showing the model every schema that it will be held to."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from strictcall.models.controls import Controls
from strictcall.models.conversation import Conversation, ResponseFormat, Tool
from strictcall.models.errors import BadRequest, BadSchema
from strictcall.models.families import FAMILIES, TAGGED, Thinking
from strictcall.models.history import HistoryWriter, paragraphs
from strictcall.models.prompt_tokens import PromptEncoder
from strictcall.models.template import Chat, Template, TemplateError

TOOL_INSTRUCTIONS = """\
You have access to the following tools:
<tools>
{tools}
</tools>

To call a tool, write its name and its arguments in exactly this format:
{example}
If no tool is needed, answer in plain text."""


@dataclass(frozen=True)
class Prompt:
    tokens: tuple[int, ...]
    thinking: Thinking | None
    """The markers of the reasoning that may come next. None if the model has none, or the prompt has closed it."""

    thinking_is_open: bool


class Prompter:
    def __init__(self, tokenizer: Any, model_name: str, family: str | None = None) -> None:
        self.controls = Controls(tokenizer.backend_tokenizer)
        self._encoder = PromptEncoder(self.controls)
        self._opening = tuple(token for token in tokenizer.encode("")[:1] if token == tokenizer.bos_token_id)
        self.template = Template(tokenizer)
        detected = self.template.detect_family(model_name)
        self.family = FAMILIES[family] if family else detected
        self.thinking = (self.family and self.family.thinking) or (Thinking() if self.template.reasons else None)
        # A model with no known format cannot call, but may still be shown another model's calls.
        self.envelope = self.family.envelope if self.family else TAGGED
        self._template_teaches_calls = detected is not None and detected.envelope == self.envelope
        self._history = HistoryWriter(self.template.abilities, self.envelope, self.controls.quote)

    def write(self, conversation: Conversation, limit: int, salt: str = "") -> Prompt:
        try:
            text = self._render(conversation)
        except TemplateError as error:
            raise BadRequest(f"the model's chat template refused these messages: {error}", "messages") from error
        tokens, end = self._encoder.encode(text, limit, salt), text.rstrip()
        if self.thinking is None or end.endswith(self.thinking.close):
            return Prompt(tokens, None, False)
        return Prompt(tokens, self.thinking, end.endswith(self.thinking.open))

    def encode_raw(self, text: str, limit: int, salt: str) -> tuple[int, ...]:
        """Text as it stands, after the token that the tokenizer opens every text with, if it has one."""
        tokens = self._encoder.encode(text, limit, salt)
        return tokens if tokens[:1] == self._opening else self._opening + tokens

    def _render(self, conversation: Conversation) -> str:
        # Shown a tool that it may not call, a model begins that call and is then forced into another tool's name.
        allows = conversation.tool_choice.allows
        tools = [self._describe_tool(tool, index) for index, tool in enumerate(conversation.tools) if allows(tool)]
        reply_format = self._describe_format(conversation.response_format, bool(tools))

        def render(instructions: str, tools: Chat | None = None) -> str:
            thinking = self.thinking if conversation.thinking else None
            chat = self._history.write(conversation.messages, instructions, thinking)
            return self.template.render(chat, tools, conversation.thinking)

        if not tools:
            return render(reply_format)
        if self._template_teaches_calls:
            with suppress(TemplateError):  # Some templates walk the schema, and break on an unusual one.
                if _shows_schemas(text := render(reply_format, tools), tools):
                    return text
        example = self.envelope.write([("tool_name", '{"argument_name": "value"}')])
        instructions = TOOL_INSTRUCTIONS.format(tools="\n".join(map(_dumps, tools)), example=example)
        return render(paragraphs(instructions, reply_format))

    def _describe_tool(self, tool: Tool, index: int) -> dict[str, Any]:
        function = {"name": tool.name} | ({"description": tool.description} if tool.description else {})
        try:
            return {"type": "function", "function": self.controls.quote(function | {"parameters": tool.schema})}
        except RecursionError:
            raise BadSchema(f"the schema of tool {tool.name!r} is nested too deeply", "tools", index) from None

    def _describe_format(self, reply: ResponseFormat | None, has_tools: bool) -> str:
        if reply is None:
            return ""
        try:
            schema = _dumps(reply.schema)
        except RecursionError:
            raise BadSchema("the schema of the response format is nested too deeply", "response_format") from None
        lead = "When you are not calling a tool, answer" if has_tools else "Answer"
        about = ": ".join(filter(None, (reply.name, reply.description)))
        about = f" ({about})" if about else ""
        return self.controls.quote(f"{lead} only with JSON that satisfies this JSON Schema{about}:\n{schema}")


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _shows_schemas(text: str, tools: Chat) -> bool:
    """Whether the template printed each schema whole, as JSON or as Python."""
    for spell in (_dumps, str):
        position = 0
        if all((position := text.find(spell(tool["function"]["parameters"]), position)) >= 0 for tool in tools):
            return True
    return False
