"""Refuses a conversation that is too large before its prompt is rendered or a schema compiled."""

from collections.abc import Iterator

from strictcall.grammars import SchemaError
from strictcall.grammars.jsontext import dump_schema
from strictcall.models.conversation import Conversation
from strictcall.models.errors import BadRequest, BadSchema, Part, PromptTooLong
from strictcall.models.prompt_tokens import PromptEncoder, utf8_size
from strictcall.models.settings import ModelSettings


def check_sizes(conversation: Conversation, limit: int, encoder: PromptEncoder, settings: ModelSettings) -> None:
    """`limit` is in tokens. What passes may still be too long once it is rendered."""
    calls = sum(len(message.calls) for message in conversation.messages)
    results = sum(message.role == "tool" for message in conversation.messages)
    if (count := max(calls, results)) > settings.max_messages:
        excess = f"{count} > {settings.max_messages} (--max-messages)"
        raise BadRequest(f"the history holds too many calls or results: {excess}", "messages")
    shown = "\n".join(_shown_texts(conversation, settings.max_schema_bytes))
    reasoning = "".join([message.reasoning for message in conversation.messages])  # Many templates leave it out.
    check_bytes(shown + reasoning, limit, encoder, settings)
    encoder.refuse_huge(shown, limit, is_rendered=False)


def check_bytes(text: str, limit: int, encoder: PromptEncoder, settings: ModelSettings) -> None:
    if (size := utf8_size(text)) > settings.max_prompt_bytes:
        if (tokens := encoder.estimate(text)) > limit:
            raise PromptTooLong(tokens, limit)
        raise PromptTooLong(size, settings.max_prompt_bytes, "bytes")


def _shown_texts(conversation: Conversation, max_schema_bytes: int) -> Iterator[str]:
    def dumped(schema: object, owner: str, part: Part, index: int | None = None) -> str:
        try:
            text = dump_schema(schema)
        except SchemaError as error:
            raise BadSchema(f"the schema of {owner} cannot be enforced: {error}", part, index) from None
        if len(text) > max_schema_bytes:
            excess = f"{len(text)} bytes > {max_schema_bytes} (--max-schema-bytes)"
            raise BadSchema(f"the schema of {owner} is too large: {excess}", part, index)
        return text.decode()

    for index, tool in enumerate(conversation.tools):
        if conversation.tool_choice.allows(tool):
            yield from (tool.name, tool.description, dumped(tool.schema, f"tool {tool.name!r}", "tools", index))
    if reply := conversation.response_format:
        yield from (reply.name, reply.description, dumped(reply.schema, "the response format", "response_format"))
    for message in conversation.messages:
        yield message.content
        for call in message.calls:
            yield from (call.name, call.arguments)
