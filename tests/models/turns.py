"""What the tests of this folder share: a few tools, and a stream folded into a reply."""

import asyncio
from dataclasses import dataclass, field

from strictcall.models import events
from strictcall.models.conversation import Conversation, Message, Sampling, Tool


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


LAMP = Tool("set_lamp", "Switch a lamp.", closed(room={"enum": ["hall", "study"]}, on={"type": "boolean"}))
NOTE = Tool("save_note", "Save a note.", closed(text={"type": "string"}))
PING = Tool("ping", "Check the line.")


def call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def asking(question="Go on.", *tools, **options):
    return Conversation((Message("user", question),), tools, **options)


@dataclass
class Reply:
    reasoning: str = ""
    content: str = ""
    calls: list = field(default_factory=list)
    cut_call: tuple | None = None
    reason: str = ""
    finish: events.Finish | None = field(default=None, compare=False)
    logprobs: list = field(default_factory=list, compare=False)


async def fold(stream):
    """Also checks the order of events that the APIs rely on."""
    reply = Reply()
    async for event in stream:
        assert reply.finish is None
        assert getattr(event, "text", None) != ""
        match event:
            case events.Reasoning(text):
                assert not (reply.content or reply.calls or reply.cut_call)
                reply.reasoning += text
            case events.Content(text):
                assert not (reply.calls or reply.cut_call)
                reply.content += text
            case events.CallStart(index, name):
                assert (index, reply.cut_call) == (len(reply.calls), None)
                reply.cut_call = (name, "")
            case events.CallArguments(index, text):
                assert index == len(reply.calls)
                reply.cut_call = (reply.cut_call[0], reply.cut_call[1] + text)
            case events.CallEnd(index, name, arguments):
                assert (index, (name, arguments)) == (len(reply.calls), reply.cut_call)
                reply.calls.append(reply.cut_call)
                reply.cut_call = None
            case events.Logprobs(tokens):
                reply.logprobs += tokens
            case events.Finish(reason):
                assert reply.cut_call is None or reason == "length"
                reply.reason, reply.finish = reason, event
    assert reply.finish is not None
    return reply


def answer(model, conversation, salt="", **sampling):
    turn = model.prepare(conversation, Sampling(**{"temperature": 0} | sampling), salt)
    return asyncio.run(fold(turn.stream()))


def random_split(text, model, rng):
    """Any tokens that spell the text, but that a marker with a token of its own is that token."""
    vocabulary, controls = model.engine.vocabulary, model._prompter.controls
    ids = {spelling: token for token, spelling in enumerate(vocabulary.tokens)}
    tokens = []
    for part in controls.split(text):
        rest = b"" if part in controls.ids else part.encode()
        tokens += [] if rest else [controls.ids[part]]
        while rest:
            size = rng.choice([n for n in range(1, min(len(rest), 12) + 1) if rest[:n] in ids])
            tokens.append(ids[rest[:size]])
            rest = rest[size:]
    return tokens
