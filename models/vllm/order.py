"""What the server's process tells vLLM's about a job. It travels as JSON: between nodes, a pickle could run code."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any, get_args

from strictcall.grammars import Description, Encoding, SchemaOptions
from strictcall.models.conversation import Sampling

KEY = "strictcall"
"""Names an order in a request's `extra_args`, and our settings in vLLM's `additional_config`."""

DECLINED = "declined"
"""The stop reason of a request whose model, free to take the voluntary token, took one that the grammar forbids."""


@dataclass(frozen=True)
class Order:
    grammar: Description
    sampling: Sampling
    voluntary_token: int | None = None

    declined_after: tuple[int, ...] | None = None
    """If this goes on from a request that ended as `DECLINED`: the reply so far, which now ends the prompt."""

    def to_json(self) -> str:
        return json.dumps(replace(self, sampling=replace(self.sampling, logit_bias={})), default=_tagged)

    @staticmethod
    def from_json(text: str) -> "Order":
        return json.loads(text, object_hook=_untagged)


_KINDS = {kind.__name__: kind for kind in (Order, Sampling, SchemaOptions, *get_args(Description | Encoding))}


def _tagged(part: Any) -> dict[str, list[Any]]:
    return {type(part).__name__: [getattr(part, field.name) for field in fields(part)]}


def _untagged(tagged: dict[str, list[Any]]) -> Any:
    if not tagged:  # The biases, which vLLM applies itself.
        return tagged
    ((kind, values),) = tagged.items()
    return _KINDS[kind](*(tuple(value) if isinstance(value, list) else value for value in values))
