# ruff: noqa: F821  (it continues the example in docs/clients.md)
import json

messages = agent.stream({"messages": "What is the weather in Oslo?"}, stream_mode="messages")
print(json.dumps([message.text for message, source in messages if source["langgraph_node"] == "model"]))
