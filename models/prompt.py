"""A conversation as prompt tokens, and the state of reasoning that they end in."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from operator import itemgetter
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from strictcall.grammars import SchemaError
from strictcall.grammars.jsontext import dump_schema
from strictcall.models.abilities import probe_abilities
from strictcall.models.controls import Controls
from strictcall.models.conversation import Conversation, ResponseFormat, Tool
from strictcall.models.detection import Detector
from strictcall.models.errors import BadRequest, BadSchema, LoadError
from strictcall.models.exchanges import paragraphs
from strictcall.models.families import FAMILIES, Thinking, find_family
from strictcall.models.history import HistoryWriter
from strictcall.models.prompt_tokens import CACHE_BYTES, PromptEncoder
from strictcall.models.template import Chat, Template, TemplateError
from strictcall.models.tool_listing import ToolListing

KNOWN_TOOLS_BYTES = 16 << 20  # An agent sends the same tools at each turn.
OBJECT_BYTES_PER_CHARACTER = 16


@dataclass(frozen=True)
class Prompt:
    tokens: tuple[int, ...]
    thinking: Thinking | None
    """The markers of the reasoning that may come next. None if the model has none, or the prompt has closed it."""

    thinking_is_open: bool = False


class Prompter:
    def __init__(
        self, tokenizer: Any, model_name: str, family: str | None = None, cache_bytes: int = CACHE_BYTES
    ) -> None:
        """`family` is a row's name or file, and None detects it. `cache_bytes` is for the tokens of earlier prompts."""
        self.controls = Controls(tokenizer.backend_tokenizer)
        self.encoder = PromptEncoder(self.controls, cache_bytes)
        known_tools = LRUCache[bytes, tuple[Any, int]](KNOWN_TOOLS_BYTES, itemgetter(1))
        self._quote_known = cached(known_tools, lambda text, _: text, Lock())(self._quote_and_weigh)
        self._opening = tuple(token for token in tokenizer.encode("")[:1] if token == tokenizer.bos_token_id)

        self.template = Template(tokenizer)
        detector, clues = Detector(self.template), " ".join((model_name, *self.controls.ids))
        finding = detector.fit(find_family(family)) if family else detector.detect(clues)
        self.family, self.evidence = finding.family, finding.evidence
        self.row = row = self.family or FAMILIES["hermes"]
        """A model with no known format cannot call, but may still be shown another model's calls."""

        has_own_prompt = bool(row.template or row.query)
        if has_own_prompt:
            self.template = Template(tokenizer, row)
        if not self.template.source:
            raise LoadError(f"{model_name} has no chat template; serve an instruction-tuned model")

        # Reasoning that the template writes wins over that of a row which was forced on it.
        candidates = (row.thinking, FAMILIES["qwen3"].thinking)
        known = next((each for each in candidates if each and self.template.knows(each)), None)
        self.thinking = known or row.thinking
        self._reasons_unasked = known is not None or (row.thinking is not None and row.thinking.always)

        self._listing = ToolListing(self.template, row, finding.is_native or has_own_prompt)
        abilities = probe_abilities(self.template, row, None if has_own_prompt else finding.call_style, self.thinking)
        self._writers = [HistoryWriter(each, row, self.controls.quote) for each in abilities]

    def write(self, conversation: Conversation, limit: int, salt: str = "") -> Prompt:
        try:
            text = self._render(conversation)
        except TemplateError as error:
            raise BadRequest(f"the model's chat template refused these messages: {error}", "messages") from error
        thinking, end = self.thinking, text.rstrip()
        is_open = thinking is not None and end.endswith(thinking.open.strip())
        if thinking and is_open and conversation.thinking_budget == 0:
            text += thinking.pad + thinking.close + thinking.gap
        is_wanted = (is_open or conversation.thinking or self._reasons_unasked) and conversation.thinking_budget != 0
        tokens = self.encoder.encode(text, limit, salt)
        if thinking is None or not is_wanted or end.endswith(thinking.close):
            return Prompt(tokens, None)
        return Prompt(tokens, thinking, is_open)

    def encode_raw(self, text: str, limit: int, salt: str) -> tuple[int, ...]:
        """Text as it stands, after the token that the tokenizer opens every text with, if it has one."""
        tokens = self.encoder.encode(text, limit, salt)
        return tokens if tokens[:1] == self._opening else self._opening + tokens

    def _render(self, conversation: Conversation) -> str:
        # Shown a tool that it may not call, a model begins that call and is then forced into another tool's name.
        allows = conversation.tool_choice.allows
        tools = [self._describe_tool(tool, index) for index, tool in enumerate(conversation.tools) if allows(tool)]
        reply_format = self._describe_format(conversation.response_format, bool(tools))
        opening = [m.content for m in takewhile(lambda message: message.role == "system", conversation.messages)]
        system = self.controls.quote(paragraphs(*opening)) if opening else None

        def render(system: str | None, tools: Chat | None = None) -> str:
            system = paragraphs(system, reply_format) if reply_format else system
            return self._write_history(conversation, len(opening), system, tools)

        if not tools:
            return render(system)
        by_template = self._listing.by_template(partial(render, system), tools)
        return by_template or render(self._listing.instructions(system, tools))

    def _write_history(self, conversation: Conversation, start: int, system: str | None, tools: Chat | None) -> str:
        variables = self.template.switches.variables(conversation.thinking, conversation.effort)
        render = partial(self.template.render, tools=tools, **variables)
        thinking = self.thinking if conversation.thinking else None
        for writer in self._writers[:-1]:
            with suppress(TemplateError):
                return writer.write(system, conversation.messages[start:], thinking, render)
        return self._writers[-1].write(system, conversation.messages[start:], thinking, render)

    def _describe_tool(self, tool: Tool, index: int) -> dict[str, Any]:
        function = {"name": tool.name} | ({"description": tool.description} if tool.description else {})
        function |= {"parameters": tool.schema}
        try:
            return {"type": "function", "function": self._quote_known(dump_schema(function), function)[0]}
        except (RecursionError, SchemaError):
            raise BadSchema(f"the schema of tool {tool.name!r} is nested too deeply", "tools", index) from None

    def _quote_and_weigh(self, text: bytes, function: dict[str, Any]) -> tuple[Any, int]:
        return self.controls.quote(function), OBJECT_BYTES_PER_CHARACTER * len(text)

    def _describe_format(self, reply: ResponseFormat | None, has_tools: bool) -> str:
        if reply is None:
            return ""
        try:
            schema = json.dumps(reply.schema, ensure_ascii=False)
        except RecursionError:
            raise BadSchema("the schema of the response format is nested too deeply", "response_format") from None
        lead = "When you are not calling a tool, answer" if has_tools else "Answer"
        about = ": ".join(filter(None, (reply.name, reply.description)))
        about = f" ({about})" if about else ""
        return self.controls.quote(f"{lead} only with JSON that satisfies this JSON Schema{about}:\n{schema}")
