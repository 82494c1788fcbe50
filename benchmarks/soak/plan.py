"""What the clients send: a seeded mix of good requests, bad ones, and ones that they will not wait for."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

from strictcall.benchmarks.request import Call, Format, Function, Json, Message, PastCall, Request, ResponseFormat, Tool
from strictcall.benchmarks.schemas import TEXT, closed, list_of
from strictcall.benchmarks.soak.tenants import TOOLS

Kind = Literal["good", "bad schema", "cut body", "wrong key", "forbidden", "leaves", "gives up"]
MIX: dict[Kind, int] = {"good": 75, "bad schema": 10, "leaves": 10, "gives up": 2}
MIX |= {"cut body": 1, "wrong key": 1, "forbidden": 1}
APIS = ("chat", "responses", "anthropic", "gemini")
MAX_TOKENS = 400

BAD_PARTS: list[Any] = [
    {"$ref": "#/$defs/not there"},
    {"type": "text"},
    {"type": "string", "pattern": "(never closed"},
    {"type": "integer", "minimum": 2, "maximum": 1},
    {"type": "array", "items": {"enum": []}, "minItems": 1},
    {"type": "object", "required": "name"},
    reduce(lambda inner, _: list_of(inner), range(200), TEXT),
]
ENDLESS = closed(lines=list_of(TEXT) | {"minItems": 10_000})


@dataclass(frozen=True)
class Job:
    kind: Kind
    api: str
    is_streamed: bool
    key: str
    """Its name."""

    request: Request
    patience: float | None = None
    """When the client leaves: after this many events of a stream, or seconds of waiting for a whole reply."""


class Plan:
    def __init__(self, schemas: Sequence[Json], seed: int) -> None:
        self._schemas, self._random = schemas, random.Random(seed)

    def jobs(self) -> Iterator[Job]:
        """Without end. Each hundred holds the mix exactly."""
        kinds = [kind for kind, count in MIX.items() for _ in range(count)]
        while True:
            yield from map(self._job, self._random.sample(kinds, len(kinds)))

    def _job(self, kind: Kind) -> Job:
        pick = self._random.choice
        key = pick(["open"] * 5 + ["ruled"] * 4 + ["limited"])
        job = Job(kind, api := pick(APIS), self._one_in(2), key, self._good_request(api))
        unlimited = pick(["open", "ruled"])
        match kind:
            case "good" if key == "open" and self._one_in(20):
                return replace(job, api="completions", request=self._request([]))
            case "bad schema":
                return replace(job, request=self._request([self._broken_tool()]))
            case "forbidden":
                tool = TOOLS["drop_table"]
                return replace(job, key="ruled", request=self._request([tool], tool_choice=Tool(function=tool)))
            case "leaves":
                events = self._random.randrange(20)
                return replace(job, key=unlimited, is_streamed=True, request=self._endless(api), patience=events)
            case "gives up":
                seconds = self._random.uniform(0.01, 2)
                return replace(job, key=unlimited, is_streamed=False, request=self._endless(api), patience=seconds)
        return job

    def _good_request(self, api: str) -> Request:
        schemas = self._random.choices(self._schemas, k=self._random.choice([1, 1, 1, 2, 3]))
        if not takes_objects(schemas[0]) or self._one_in(20):
            reply = ResponseFormat(json_schema=Format.model_construct(definition=schemas[0]))
            return self._request([], response_format=reply)
        tools = [self._tool(schema, number) for number, schema in enumerate(filter(takes_objects, schemas))]
        named = Tool(function=tools[0])
        if self._one_in(2):
            tools += self._random.sample(list(TOOLS.values()), self._random.randint(1, len(TOOLS)))
        repeats = self._random.choice([0] * 15 + [1] * 4 + [3])
        choice = "auto" if repeats > 1 else self._random.choice(["required"] * 7 + [named, named, "auto"])
        is_single = self._one_in(4) and api != "gemini"  # which has no such field
        return self._request(tools, repeats, tool_choice=choice, parallel_tool_calls=not is_single)

    def _endless(self, api: str) -> Request:
        """Where a call is sent only once it is whole, a structured reply gives a stream to leave."""
        if api in ("chat", "responses"):
            return self._request(
                [Function(name="write", parameters=ENDLESS)], tool_choice="required", max_tokens=10_000
            )
        return self._request([], response_format=ResponseFormat(json_schema=Format(schema=ENDLESS)), max_tokens=10_000)

    def _tool(self, schema: Json, number: int) -> Function:
        name = f"{'small' if self._one_in(10) else 'tool'}_{number}"
        return Function.model_construct(name=name, parameters=schema, strict=self._one_in(4))

    def _broken_tool(self) -> Function:
        """A real schema with one more required property, which no value can be written for."""
        schema = self._random.choice(self._schemas)
        kept = {name: value for name, value in schema.items() if name not in ("$ref", "required")}
        properties = schema.get("properties", {}) | {"fault": self._random.choice(BAD_PARTS)}
        broken = kept | {"type": "object", "properties": properties, "required": ["fault"]}
        return Function.model_construct(name="tool_0", parameters=broken)

    def _request(self, tools: list[Function], repeats: int = 0, **fields: Any) -> Request:
        messages = [Message(role="user", content=f"Do task {self._random.getrandbits(20)}.")]
        for id in map("call_{}".format, range(repeats)):
            call = PastCall(id=id, function=Call(name="fetch", arguments='{"url": "https://docs.example.com/"}'))
            messages += [
                Message(role="assistant", tool_calls=[call]),
                Message(role="tool", tool_call_id=id, content="Not yet."),
            ]
        if not tools and "response_format" not in fields:
            fields["max_tokens"] = 50
        fields = {"max_tokens": MAX_TOKENS, "temperature": self._random.choice([0.7, 1])} | fields
        return Request(messages=messages, tools=[Tool(function=tool) for tool in tools] or None, **fields)

    def _one_in(self, count: int) -> bool:
        return self._random.randrange(count) == 0


def takes_objects(schema: Json) -> bool:
    return schema.get("type", "object") == "object"
