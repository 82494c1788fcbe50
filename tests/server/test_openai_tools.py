"""Custom tools in both of OpenAI's APIs, and Chat's legacy functions."""

import json
import random
from itertools import pairwise

import pytest
import responding
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk
from responding import NOTE, grammar_tool
from serving import HELLO, LAMP, WEATHER, call, error_of

from strictcall.server.openai.custom_tools import InputReader

OSLO, HALL = call("get_weather", {"city": "Oslo"}), call("set_lamp", {"room": "hall", "on": True})
ODD_TEXT = 'print("a\\tb")\n\t</tool_call> {"input": \u00e5\U0001f9a9'
FUNCTIONS = [WEATHER["function"], LAMP["function"]]
PATCH = """\
start: "*** Begin" LF change+ "*** End"
change: ("+" | "-") /(.*)/ LF -> line
%import common.LF
"""
GRAMMARS = [
    ("lark", PATCH, '*** Begin\n+say "\u00e5\\"\n-\n*** End', ["*** Begin\n*** End", "*** Begin\n+a\n"]),
    ("regex", r"\d{2}/\d{2}\/\p{Greek}", "12/31/\u03b2", ["x12/31/\u03b2", "12/31/\u03b2x", "12/31/b"]),
    ("regex", r"^(?P<month>May|June)\s+\d$", "May 4", ["May", "July 4"]),
    ("regex", 'a/ | "b" | /c', "a/ ", ["a", "b"]),  # as Lark, it would be three choices
]


def in_chat(tool):
    custom = {key: tool[key] for key in ("name", "description") if key in tool}
    if grammar := tool.get("format"):
        custom["format"] = {"type": "grammar", "grammar": {key: grammar[key] for key in ("syntax", "definition")}}
    return {"type": "custom", "custom": custom}


def test_any_split_of_any_spelling_gives_the_same_input():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices('ab "\\/:{}\n\0u\u00e5\ud7ff\U0001f9a9', k=rng.randrange(12)))
        written = json.dumps({"input": text}, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        cuts = [0, *sorted(rng.choices(range(len(written)), k=rng.randrange(40))), len(written)]
        reader = InputReader()
        assert "".join(reader.feed(written[start:end]) for start, end in pairwise(cuts)) == text


@pytest.mark.parametrize("text", [ODD_TEXT, ""])
def test_responses_gives_and_takes_raw_text(server, text):
    server.play(written := call("note", {"input": text}))
    [note] = responding.reply(server, tools=[NOTE]).output
    assert (note.type, note.name, note.input) == ("custom_tool_call", "note", text)
    responding.whole(server, [*HELLO, note, responding.result_of(note, "Saved")], tools=[NOTE])
    assert written in server.engine.prompts[-1] and "Saved" in server.engine.prompts[-1]


def test_chat_gives_and_takes_raw_text(server):
    server.play(written := f"{call('note', {'input': ODD_TEXT})}\n{OSLO}")
    tools = [WEATHER, in_chat(NOTE)]
    choice = server.whole(tools=tools).choices[0]
    note, weather = choice.message.tool_calls
    assert (choice.finish_reason, note.custom.input, weather.function.name) == ("tool_calls", ODD_TEXT, "get_weather")
    server.whole([*HELLO, choice.message, {"role": "tool", "tool_call_id": note.id, "content": "Saved"}], tools=tools)
    assert written in server.engine.prompts[-1]

    # OpenAI streams this shape, though neither its specification nor its SDK has a type for it.
    chunks = server.sdk.chat.completions.create(model="any", messages=HELLO, tools=tools, stream=True)
    parts = [part for chunk in chunks for part in chunk.choices[0].delta.tool_calls or [] if part.index == 0]
    assert (parts[0].type, parts[0].custom) == ("custom", {"name": "note", "input": ""})
    assert len(parts) > 5 and "".join(part.custom["input"] for part in parts) == ODD_TEXT


def test_chat_can_force_a_custom_tool(server):
    asked = {"tools": [WEATHER, in_chat(NOTE)], "tool_choice": {"type": "custom", "custom": {"name": "note"}}}
    server.play(call("note", {"input": "Rain"}), OSLO)
    assert server.whole(**asked).choices[0].message.tool_calls[0].custom.input == "Rain"
    assert error_of(server.post(**asked), 500)


@pytest.mark.parametrize(("syntax", "definition", "good", "bad"), GRAMMARS)
def test_a_grammar_is_enforced(server, syntax, definition, good, bad):
    tool = grammar_tool(syntax, definition)
    server.play(call("write", {"input": good}))
    assert responding.reply(server, tools=[tool]).output[0].input == good
    assert server.whole(tools=[in_chat(tool)]).choices[0].message.tool_calls[0].custom.input == good
    for text in bad:
        server.play(call("write", {"input": text}))
        for response in (responding.post(server, tools=[tool]), server.post(tools=[in_chat(tool)])):
            assert "does not allow" in error_of(response, 500)["message"]


def test_the_model_is_told_the_grammar(server):
    responding.whole(server, tools=[grammar_tool("lark", PATCH), grammar_tool("regex", "May|June", "month")])
    assert json.dumps(PATCH) in server.engine.prompts[-1] and "May|June" in server.engine.prompts[-1]


@pytest.mark.parametrize(("syntax", "definition"), [("lark", "start: missing"), ("regex", "(a"), ("regex", "a(?=b)")])
def test_a_bad_grammar_is_refused(server, syntax, definition):
    tool = grammar_tool(syntax, definition)
    error = responding.refusal(server, tools=[NOTE, tool])
    assert error["param"] == "tools[1].format" and "'write'" in error["message"]
    assert server.refusal(tools=[in_chat(tool)])["param"] == "tools[0].custom.format"


def test_a_legacy_loop_gives_the_prompt_that_tools_give(server):
    server.play(OSLO)
    choice, state = server.whole(functions=FUNCTIONS).choices[0], ChatCompletionStreamState()
    for chunk in server.chunks(functions=FUNCTIONS):
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk, strict=True))
    for each in (choice, state.current_completion_snapshot.choices[0]):
        assert (each.finish_reason, each.message.content, each.message.tool_calls) == ("function_call", None, None)
        assert each.message.function_call.to_dict() == {"name": "get_weather", "arguments": '{"city": "Oslo"}'}

    message = server.whole(tools=[WEATHER, LAMP]).choices[0].message
    server.whole([*HELLO, message, {"role": "tool", "content": "Rain"}], tools=[WEATHER, LAMP])
    result = {"role": "function", "name": "get_weather", "content": "Rain"}
    server.whole([*HELLO, choice.message, result], functions=FUNCTIONS)
    assert server.engine.prompts[-1] == server.engine.prompts[-2]


@pytest.mark.parametrize(
    ("choice", "allowed", "forbidden"),
    [("auto", OSLO, f"{OSLO}\n{HALL}"), ("none", "Hi", OSLO), ({"name": "set_lamp"}, HALL, OSLO)],
)
def test_the_legacy_choice_is_enforced(server, choice, allowed, forbidden):
    server.play(allowed, forbidden)
    assert server.post(functions=FUNCTIONS, function_call=choice).status_code == 200
    assert "does not allow" in error_of(server.post(functions=FUNCTIONS, function_call=choice), 500)["message"]


def test_a_cut_legacy_call_says_so(server):
    server.play(OSLO)
    assert server.whole(functions=FUNCTIONS, max_tokens=14).choices[0].finish_reason == "length"
