"""Workloads: the built-in ones, BFCL's `multiple` questions, and users' files."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from strictcall.benchmarks.bfcl import Bfcl
from strictcall.benchmarks.inputs import read_json_lines
from strictcall.benchmarks.request import Call, Function, Json, Message, PastCall, Request, ask
from strictcall.benchmarks.schemas import TEXT, WHOLE, closed, list_of, one_of
from strictcall.server.errors import CommandError

Task = list[Request]  # What one client sends in order: one request, or the turns of a conversation.


@dataclass(frozen=True)
class Workload:
    name: str
    tasks: list[Task]
    shares_schemas: bool = True


def tool(name: str, description: str, /, **properties: Json) -> Function:
    return Function(name=name, description=description, parameters=closed(**properties), strict=True)


CITIES = ["Lisbon", "Nairobi", "Osaka", "Denver", "Tallinn", "Santiago", "Perth", "Montreal", "Hanoi", "Cairo"]
PEOPLE = ["Ada Okafor", "Ben Ito", "Carla Ruiz", "Dev Shah", "Eva Berg", "Finn Walsh", "Gia Conti", "Hugo Blanc"]
RECORDS = ["invoice", "ticket", "order", "customer", "shipment", "contract", "meeting", "project", "expense", "device"]
WEATHER = tool("get_weather", "The weather in a city now.", city=TEXT, unit=one_of("celsius", "fahrenheit"))


def small(city: str, person: str, number: int) -> Task:
    return [ask(f"{person} lands in {city} in {number} minutes. What is the weather there, in celsius?", [WEATHER])]


def thirty_tools(city: str, person: str, number: int) -> Task:
    tools = []
    for kind in RECORDS:
        tools += [
            tool(f"find_{kind}s", f"Search the {kind}s by their text.", query=TEXT, limit=WHOLE),
            tool(f"assign_{kind}", f"Make a person the owner of one {kind}.", id=WHOLE, owner=TEXT, office=TEXT),
            tool(f"close_{kind}", f"Close one {kind}.", id=WHOLE, reason=one_of("done", "duplicate", "cancelled")),
        ]
    return [ask(f"Assign {RECORDS[number % len(RECORDS)]} {number} to {person} of the {city} office.", tools)]


def deep(city: str, person: str, number: int) -> Task:
    recipient = closed(name=TEXT, address=closed(city=TEXT, street=closed(name=TEXT, number=WHOLE)))
    parcels = list_of(closed(contents=TEXT, weight=closed(amount=WHOLE, unit=one_of("g", "kg"))))
    ship = tool("ship", "Ship parcels.", order=closed(to=recipient, parcels=parcels, speed=one_of("normal", "express")))
    return [ask(f"Ship 3 kg of books and 250 g of tea by express to {person}, {number} Mill Road, {city}.", [ship])]


def parallel(city: str, person: str, number: int) -> Task:
    question = f"{person} has {number} days off. Get the weather in {city}, in Oslo and in Lima, all in celsius."
    return [ask(question, [WEATHER])]


def loop(city: str, person: str, number: int) -> Task:
    """Four turns of an agent. The history is written beforehand, so that every target gets the same one."""
    tools = [
        tool("find_order", "Look up an order.", order=WHOLE),
        tool("track_parcel", "Say where a parcel is.", parcel=TEXT),
        tool("send_message", "Send a message to a customer.", to=TEXT, text=TEXT),
        WEATHER,
    ]
    steps: list[tuple[str, Json, Json, str]] = [
        ("find_order", {"order": number}, {"customer": person, "parcel": f"P{number}"}, "Track its parcel."),
        ("track_parcel", {"parcel": f"P{number}"}, {"city": city, "late": True}, "Get the weather there, in celsius."),
        ("get_weather", {"city": city, "unit": "celsius"}, {"sky": "storm"}, "Message the customer why it is late."),
    ]
    turns = [ask(f"Look up order {number}, which is going to {city}.", tools)]
    for step, (name, arguments, result, follow_up) in enumerate(steps):
        call = PastCall(id=f"call{step:05}", function=Call(name=name, arguments=json.dumps(arguments)))
        news = [
            Message(role="assistant", tool_calls=[call]),
            Message(role="tool", tool_call_id=call.id, content=json.dumps(result)),
            Message(role="assistant", content="Done."),
            Message(role="user", content=follow_up),
        ]
        turns.append(turns[-1].model_copy(update={"messages": turns[-1].messages + news}))
    return turns


def structured(city: str, person: str, number: int) -> Task:
    schema = closed(name=TEXT, age=WHOLE, city=TEXT, hobbies=list_of(TEXT))
    question = f"Give name, age, city and hobbies as JSON: {person}, {number}, lives in {city}, and rows and bakes."
    return [ask(question, [], response_format={"json_schema": {"name": "person", "schema": schema, "strict": True}})]


BUILT_IN: dict[str, Callable[[str, str, int], Task]] = {
    "small": small,
    "30-tools": thirty_tools,
    "deep": deep,
    "parallel": parallel,
    "loop": loop,
    "structured": structured,
}
BFCL = "bfcl-multiple"


def load_workload(name: str, bfcl: Path | None = None) -> Workload:
    if name in BUILT_IN:
        pairs = enumerate(product(CITIES, PEOPLE), 18)
        return Workload(name, [BUILT_IN[name](city, person, number) for number, (city, person) in pairs])
    if name == BFCL:
        requests = [case.request for case in Bfcl(bfcl).cases("multiple")]
        for function in (function for request in requests for function in request.functions):
            function.strict = True
        return Workload(name, [[request] for request in requests], shares_schemas=False)
    if not Path(name).exists():
        raise CommandError(f"the workload {name!r} is not a file, nor one of {', '.join([*BUILT_IN, BFCL])}")
    return Workload(name, read_json_lines(Path(name), read_task))


def read_task(line: Any) -> Task:
    """A Chat Completions body, a line of a batch that holds one, or a list of bodies."""
    bodies = line if isinstance(line, list) and line else [line]
    return [Request.model_validate(body.get("body", body) if isinstance(body, dict) else body) for body in bodies]
