# ruff: noqa: F821  (it continues the example in docs/clients.md)
import json

from pydantic_ai import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta

pieces = []


async def keep_text(_, events):
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                pieces.append(text)


agent.run_sync("What is the weather in Oslo?", event_stream_handler=keep_text)
print(json.dumps(pieces))
