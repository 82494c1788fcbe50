# ruff: noqa: F821  (it continues the example in docs/clients.md)
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel


class Weather(BaseModel):
    degrees: int
    unit: str = "C"


chat = OpenAIChatModel("any", provider=provider)
print(agent.run_sync("What is the weather in Oslo?", model=chat, output_type=Weather).output)
