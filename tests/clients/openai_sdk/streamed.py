# ruff: noqa: F821  (it continues the example in docs/clients.md)
import json

with client.responses.stream(model="any", tools=tools, input="What is the weather in Oslo?") as stream:
    first = stream.get_final_response()
with client.responses.stream(model="any", tools=tools, input=results(first), previous_response_id=first.id) as stream:
    print(json.dumps([event.delta for event in stream if event.type == "response.output_text.delta"]))
