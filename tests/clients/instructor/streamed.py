# ruff: noqa: F821  (it continues the example in docs/clients.md)
import json

from pydantic import model_validator

refusals = ["Try again"]


class Picky(Person):
    @model_validator(mode="after")
    def refuse_once(self):
        if refusals:
            raise ValueError(refusals.pop())
        return self


partials = [each.model_dump() for each in client.create_partial(model="any", response_model=Person, messages=messages)]
second_try = client.create(model="any", response_model=Picky, messages=messages, max_retries=2)
print(json.dumps([partials, second_try.model_dump()]))
