"""Thirteen ways in which tool calling goes wrong on other servers, worst first.

The scripted engine writes only what the real grammar allows, so a script shows what a model can and cannot write.
"""

import json
from datetime import date
from decimal import Decimal
from typing import Literal

import pydantic
import pytest
from serving import HELLO, LAMP, WEATHER, call, calls_of, closed, error_of, json_format, named, subset, tool

OSLO = call("get_weather", {"city": "Oslo"})
HALL = call("set_lamp", {"room": "hall", "on": True})
VERDICT = json_format(closed(safe={"type": "boolean"}))


def can_write(server, script, **fields):
    server.play(script)
    failed_checks = server.model.failed_checks
    response = server.post(**fields)
    assert server.model.failed_checks == failed_checks, "the grammar let through what only the final check caught"
    return response.is_success or error_of(response, 500)["code"] != "generation_failed"


def can_pass(server, schema, value):
    return can_write(server, call("f", {"x": value}), tools=[tool("f", closed(x=schema))])


def assert_arrives(server, parameters, arguments):
    server.play(call("f", arguments))
    choice = server.reply(tools=[tool("f", parameters)])
    assert choice.finish_reason == "tool_calls"
    assert [each.function.arguments for each in choice.message.tool_calls] == [
        json.dumps(arguments, ensure_ascii=False)
    ]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer", "maximum": 6}, 6, 7),
        ({"anyOf": [{"type": "string"}, {"type": "null"}], "maxLength": 2}, "ab", "abc"),
        ({"allOf": [{"type": "integer"}], "minimum": 3}, 3, 2),
        ({"$defs": {"n": {"type": "integer"}}, "$ref": "#/properties/x/$defs/n", "minimum": 3}, 3, 2),
        ({"type": "string", "pattern": "^[a-z]+$", "maxLength": 3}, "abc", "abcd"),
        ({"type": "array", "items": {"type": "integer"}, "uniqueItems": True}, [1, 2], [1, 1]),
        ({"type": "integer", "multipleOf": 5}, 15, 16),
    ],
)
def test_fault_1_constraints_are_not_dropped_under_auto_without_strict(server, schema, good, bad):
    assert can_pass(server, schema, good)
    assert not can_pass(server, schema, bad)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "maxLength": 9}, 'a "b"\nc\\d'),
        ({"type": "number", "minimum": -1, "maximum": 1}, -0.5),
        ({"type": "object"}, {"any": [1, {"thing": None}]}),
        ({"enum": ["已发货", "🦩"]}, "已发货"),
        ({"enum": ["已发货", "🦩"]}, "🦩"),
    ],
)
def test_fault_2_good_values_are_not_blocked(server, schema, value):
    assert_arrives(server, closed(x=schema), {"x": value})


def test_fault_3_properties_come_in_any_order_and_once(server):
    inner = {"type": "object", "properties": {f"k{i}": {"type": "integer"} for i in range(100)}}
    assert_arrives(server, closed(a={"type": "null"}, b=inner), {"b": {"k99": 1, "k0": 2, "k50": 3}, "a": None})
    assert not can_write(server, call("f", '{"k1": 1, "k1": 1}'), tools=[tool("f", inner)])


def test_fault_4_a_call_cut_anywhere_ends_as_length_and_can_be_replayed(server):
    server.play(f"{OSLO}\n{HALL}")
    tools = [WEATHER, LAMP]
    needed = server.whole(tools=tools).usage.completion_tokens
    cuts = [server.reply(tools=tools, max_tokens=limit) for limit in range(1, needed - 1)]
    assert {cut.finish_reason for cut in cuts} == {"length"}
    assert not any(cut.message.content for cut in cuts)

    cut = next(cut.message for cut in cuts if cut.message.tool_calls and cut.message.tool_calls[0].function.arguments)
    result = {"role": "tool", "tool_call_id": cut.tool_calls[0].id, "content": "Error: not JSON"}
    assert server.whole([*HELLO, cut, result], tools=tools).choices[0].finish_reason == "tool_calls"


def test_fault_5_arguments_are_not_changed_by_the_parser(server):
    text, sizes = {"type": "string"}, {"type": ["array", "null"]}
    arguments = {"code": "00417", "note": "null", "sizes": [2, 3], "text": 'a\n</tool_call>"}}<tool_call></parameter>'}
    assert_arrives(server, closed(code=text, note=text, sizes=sizes, text=text), arguments)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "pattern": r"^\d+\/\d+$"}, "1/2"),
        ({"type": "string", "pattern": "[a-z]=[a-z]"}, "1 a=b 2"),
        ({"type": "string", "pattern": r"^(?!\.)(?!.*\.\.)[\w.+-]+@[a-z\d-]+\.[a-z]{2,}$"}, "a.b@c.de"),
        ({"type": "string", "maxLength": 2000}, "short"),
        ({"type": ["integer", "null"]}, None),
        ({}, [{"a": 1}]),
        ({"description": "Anything"}, 1.5),
        ({"anyOf": [{"not": {}}, {"type": "string"}]}, "a"),
        ({"type": "array", "prefixItems": [{"type": "integer"}, {"type": "string"}], "items": False}, [1, "a"]),
        ({"oneOf": [closed(cat={"type": "boolean"}), closed(dog={"type": "boolean"})]}, {"dog": True}),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.5),
    ],
)
def test_fault_6_ordinary_schemas_are_served(server, schema, value):
    assert_arrives(server, closed(x=schema), {"x": value})


def test_fault_6_what_pydantic_emits_is_served(server):
    class Order(pydantic.BaseModel):
        price: Decimal
        due: date | None = None
        unit: Literal["kg", "l"] = "kg"
        parts: list["Order"] = []

    arguments = {"price": "1.50", "parts": [{"due": "2030-02-28", "price": 2}]}
    assert_arrives(server, Order.model_json_schema(), arguments)


def test_fault_7_a_bad_schema_is_a_400_that_names_it_and_hurts_no_one_else(server):
    error = server.refusal(tools=[LAMP, tool("ship_box", closed(box={"$ref": "#/$defs/Box"}))])
    assert (error["param"], error["code"]) == ("tools[1].function.parameters", "invalid_function_parameters")
    assert all(words in error["message"] for words in ("ship_box", "$ref", "#/properties/box"))
    assert can_write(server, HALL, tools=[LAMP])


@pytest.mark.parametrize(
    ("fields", "possible"),
    [
        ({}, {"text", "weather", "lamp", "both"}),
        ({"tool_choice": "required"}, {"weather", "lamp", "both"}),
        ({"tool_choice": "none"}, {"text"}),
        ({"tool_choice": named("set_lamp")}, {"lamp"}),
        ({"tool_choice": subset("auto", "set_lamp")}, {"text", "lamp"}),
        ({"tool_choice": subset("required", "get_weather")}, {"weather"}),
        ({"parallel_tool_calls": False}, {"text", "weather", "lamp"}),
        ({"parallel_tool_calls": False, "tool_choice": "required"}, {"weather", "lamp"}),
    ],
)
def test_fault_8_tool_choice_is_enforced(server, fields, possible):
    scripts = {"text": "Hi", "weather": OSLO, "lamp": HALL, "both": f"{OSLO}\n{HALL}", "undeclared": call("rm", {})}
    written = {name for name, script in scripts.items() if can_write(server, script, tools=[WEATHER, LAMP], **fields)}
    assert written == possible


def test_fault_9_calls_leave_the_content_and_have_their_own_id_and_index(server):
    server.play(f"Checking.\n{OSLO}\n{call('ping', {})}\n{OSLO}")
    tools = [WEATHER, tool("ping")]
    choice = server.reply(tools=tools)
    assert choice.message.content.strip() == "Checking."
    assert calls_of(choice) == [("get_weather", {"city": "Oslo"}), ("ping", {}), ("get_weather", {"city": "Oslo"})]
    parts = [
        part for chunk in server.chunks(tools=tools) for part in chunk["choices"][0]["delta"].get("tool_calls", [])
    ]
    assert [part["index"] for part in parts if "id" in part] == [0, 1, 2]
    assert len({part["id"] for part in parts if "id" in part} | {each.id for each in choice.message.tool_calls}) == 6


@pytest.mark.parametrize("on", [{"reasoning_effort": "low"}, {"chat_template_kwargs": {"enable_thinking": True}}])
def test_fault_10_what_follows_reasoning_is_constrained(thinker, on):
    thought = "<think>\nLet me see.\n</think>\n"
    thinker.play(thought + '{"safe": true}')
    message = thinker.reply(response_format=VERDICT, extra_body=on).message
    assert (message.reasoning_content.strip(), message.content) == ("Let me see.", '{"safe": true}')
    assert thinker.whole(extra_body=on).usage.completion_tokens_details.reasoning_tokens >= 4
    thinker.play(thought + OSLO)
    assert calls_of(thinker.reply(tools=[WEATHER], extra_body=on)) == [("get_weather", {"city": "Oslo"})]
    assert not can_write(thinker, thought + "Yes", response_format=VERDICT, **on)
    assert not can_write(thinker, thought + "Yes", tools=[WEATHER], tool_choice="required", **on)


@pytest.mark.parametrize(
    "off", [{}, {"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}]
)
def test_fault_10_with_reasoning_off_the_grammar_starts_at_once(thinker, off):
    thinker.play('{"safe": true}')
    message = thinker.reply(response_format=VERDICT, extra_body=off).message
    assert message.content == '{"safe": true}' and not message.model_extra
    assert not can_write(thinker, "Yes", response_format=VERDICT, **off)


@pytest.mark.parametrize("fixture", ["server", "thinker"])
def test_fault_11_normal_histories_render_and_nothing_is_dropped(request, fixture):
    def past(id, arguments):
        return {"id": id, "type": "function", "function": {"name": "get_weather", "arguments": arguments}}

    calls = [past("toolu_01-x", '{"city": "word3"}'), past("7", {"city": "word4"}), past("8", '{"city": "word5')]
    messages = [
        {"role": "developer", "content": "word0"},
        {"role": "user", "content": [{"type": "text", "text": "word1"}, {"type": "text", "text": "word2"}]},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "8", "content": "word6"},
        {"role": "tool", "tool_call_id": "7", "content": [{"type": "text", "text": "word7"}]},
        {"role": "tool", "tool_call_id": "toolu_01-x", "content": "word8"},
        {"role": "assistant", "content": None, "refusal": "word9"},
        {"role": "system", "content": "word10"},
        {"role": "user", "content": "word11"},
    ]
    server = request.getfixturevalue(fixture)
    assert can_write(server, "Hi", messages=messages, tools=[WEATHER])
    assert [i for i in range(12) if f"word{i}" not in server.engine.prompts[-1]] == []


def test_fault_12_a_response_format_leaves_tools_on(server):
    both = {"tools": [WEATHER], "response_format": VERDICT}
    server.play(OSLO)
    assert calls_of(server.reply(**both)) == [("get_weather", {"city": "Oslo"})]
    server.play('{"safe": true}')
    assert server.reply(**both).message.content == '{"safe": true}'
    assert not can_write(server, "It is safe.", **both)
    assert not can_write(server, '{"safe": true}', **both, tool_choice="required")


def test_fault_13_whitespace_and_digits_are_capped_not_banned(server):
    ratio = json_format(closed(ratio={"type": "number"}))
    assert can_write(server, '{\n    "ratio": 0.33333333333333333333\n}', response_format=ratio)
    assert not can_write(server, '{"ratio":' + "\n" * 500 + "1}", response_format=ratio)
    assert not can_write(server, '{"ratio": 0.' + "3" * 500 + "}", response_format=ratio)
