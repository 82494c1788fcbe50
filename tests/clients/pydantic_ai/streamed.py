# ruff: noqa: F821  (it continues the example in docs/clients.md)
import json

reply = agent.run_stream_sync("What is the weather in Oslo?")
print(json.dumps(list(reply.stream_text(delta=True, debounce_by=None))))
