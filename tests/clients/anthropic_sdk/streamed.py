# ruff: noqa: F821  (it continues the example in docs/clients.md)
import json

streams = client.beta.messages.tool_runner(
    model="any", max_tokens=1000, tools=[get_weather], messages=messages, stream=True
)
print(json.dumps([text for stream in streams for text in stream.text_stream]))
