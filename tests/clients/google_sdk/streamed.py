# ruff: noqa: F821  (it continues the example in docs/clients.md)
import json

chunks = client.models.generate_content_stream(model="any", contents="What is the weather in Oslo?", config=config)
print(json.dumps([part.text for chunk in chunks for part in chunk.parts or [] if part.text]))
