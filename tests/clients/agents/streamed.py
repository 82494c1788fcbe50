# ruff: noqa: F821  (it continues the example in docs/clients.md)
import asyncio
import json


async def stream():
    events = Runner.run_streamed(agent, "What is the weather in Oslo?").stream_events()
    raw = [event.data async for event in events if event.type == "raw_response_event"]
    return [event.delta for event in raw if event.type == "response.output_text.delta"]


print(json.dumps(asyncio.get_event_loop().run_until_complete(stream())))
