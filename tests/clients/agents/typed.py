# ruff: noqa: F821  (it continues the example in docs/clients.md)
from pydantic import BaseModel


class Weather(BaseModel):
    degrees: int
    unit: str = "C"


typed = agent.clone(output_type=Weather)
print(Runner.run_sync(typed, "What is the weather in Oslo?", auto_previous_response_id=True).final_output)
