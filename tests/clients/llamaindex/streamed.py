# ruff: noqa: F821  (it continues the example in docs/clients.md)
import json

from llama_index.core.agent.workflow import AgentStream


async def stream():
    llm.reuse_client = False  # Its connections belong to the event loop that has ended.
    run = FunctionAgent(llm=llm, tools=[get_weather], streaming=True).run("What is the weather in Oslo?")
    pieces = [event.delta async for event in run.stream_events() if isinstance(event, AgentStream)]
    await run
    return pieces


print(json.dumps(asyncio.run(stream())))
