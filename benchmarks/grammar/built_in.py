"""A few schemas of the kinds that tools have, within what every engine takes. Values keep their keys in order."""

from typing import Any

from strictcall.benchmarks.grammar.cases import Case
from strictcall.benchmarks.schemas import TEXT, WHOLE, closed, list_of, one_of

NUMBER, FLAG = {"type": "number"}, {"type": "boolean"}


def case(name: str, schema: dict[str, Any], first: dict[str, Any], change: dict[str, Any], fault: Any) -> Case:
    """`change` makes a second valid value of the first, and `fault` an invalid one."""
    return Case(id=name, schema_=schema, valid=[first, first | change], invalid=[first | fault])


def call(name: str, **arguments: Any) -> dict[str, Any]:
    return closed(name={"const": name}, arguments=closed(**arguments))


CASES = [
    case(
        "weather",
        closed(city=TEXT, days=WHOLE, unit=one_of("celsius", "fahrenheit")),
        {"city": "São Paulo", "days": 3, "unit": "celsius"},
        {"city": "Reykjavik", "unit": "fahrenheit"},
        {"unit": "kelvin"},
    ),
    case(
        "search, with optional keys",
        closed(query=TEXT, site=TEXT, page=WHOLE, safe=FLAG, sort=one_of("date", "rank")) | {"required": ["query"]},
        {"query": "tide tables for the Bay of Fundy", "page": 2},
        {"safe": True, "sort": "date"},
        {"page": "two"},
    ),
    case(
        "email",
        closed(to=list_of(TEXT), subject=TEXT, body=TEXT),
        {"to": ["ada@example.com"], "subject": "Friday", "body": "Hello,\n\nThe review moves to Friday at ten. " * 3},
        {"body": 'Thanks. I have renamed the folder to "final", and will bring the slides.'},
        {"to": "ada@example.com"},
    ),
    case(
        "edit a file",
        closed(path=TEXT, edits=list_of(closed(line=WHOLE, text=TEXT)), dry_run=FLAG),
        {"path": "src/app.py", "edits": [{"line": 12, "text": '\treturn f"{name}\\n"'}], "dry_run": False},
        {"edits": [{"line": 3, "text": "import os"}, {"line": 40, "text": "if not items:\n    return []"}]},
        {"edits": [{"line": 3}]},
    ),
    case(
        "order, nested",
        closed(to=closed(name=TEXT, address=closed(city=TEXT, street=TEXT)), items=list_of(closed(sku=TEXT, n=WHOLE))),
        {"to": {"name": "Eva Berg", "address": {"city": "Malmö", "street": "Storgatan 4"}}, "items": []},
        {"items": [{"sku": "TEA-250", "n": 2}, {"sku": "MUG-BLUE", "n": 12}]},
        {"to": {"name": "Eva Berg"}},
    ),
    case(
        "route, of numbers",
        closed(points=list_of(closed(latitude=NUMBER, longitude=NUMBER)) | {"minItems": 2}, tolls=FLAG),
        {
            "points": [{"latitude": 38.7223, "longitude": -9.1393}, {"latitude": 41.15, "longitude": -8.6}],
            "tolls": True,
        },
        {"tolls": False},
        {"points": []},
    ),
    case(
        "booking, with patterns",
        closed(flight=TEXT | {"pattern": "^[A-Z]{2}[0-9]{3,4}$"}, day=TEXT | {"format": "date"}, name=TEXT),
        {"flight": "TP1351", "day": "2027-03-14", "name": "Dev Shah"},
        {"flight": "LH400", "day": "2028-11-02"},
        {"flight": "1351"},
    ),
    case(
        "profile, with nulls",
        closed(nickname={"anyOf": [TEXT, {"type": "null"}]}, age={"anyOf": [WHOLE, {"type": "null"}]}),
        {"nickname": None, "age": 41},
        {"nickname": "Finn the Swimmer", "age": None},
        {"age": 4.5},
    ),
    case(
        "filter, with references",
        closed(all=list_of({"$ref": "#/$defs/test"}))
        | {"$defs": {"test": closed(field=TEXT, op=one_of("<", "=", ">"), value={"anyOf": [TEXT, NUMBER]})}},
        {"all": [{"field": "price", "op": "<", "value": 19.99}]},
        {"all": [{"field": "colour", "op": "=", "value": "green"}, {"field": "stock", "op": ">", "value": 0}]},
        {"all": [{"field": "price", "op": "~", "value": 1}]},
    ),
    case(
        "a large enum",
        closed(shelf=one_of(*(f"aisle-{aisle}-shelf-{shelf}" for aisle in range(30) for shelf in "abcdefghij"))),
        {"shelf": "aisle-17-shelf-c"},
        {"shelf": "aisle-4-shelf-j"},
        {"shelf": "aisle-31-shelf-a"},
    ),
    case(
        "one of twenty tools",
        {"anyOf": [call(f"read_sensor_{number}", room=TEXT, minutes=WHOLE) for number in range(20)]},
        {"name": "read_sensor_7", "arguments": {"room": "cold store", "minutes": 15}},
        {"name": "read_sensor_18"},
        {"name": "read_sensor_20"},
    ),
    case(
        "steps of reasoning",
        closed(steps=list_of(closed(thought=TEXT, result=TEXT)), answer=NUMBER),
        {"steps": [{"thought": "Take seven from both sides of the equation.", "result": "8x = -30"}], "answer": -3.75},
        {"steps": [{"thought": "Divide both sides by eight, and simplify.", "result": "x = -15/4"}] * 2},
        {"answer": "unknown"},
    ),
]
