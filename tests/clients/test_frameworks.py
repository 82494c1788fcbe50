"""Each SDK's and framework's example, followed by the same streamed, which is in the client's folder."""

import json
from pathlib import Path

import pytest
from pasting import environment_of, pasted, results_in, run, watched
from scripted import SMOLLM3, scripted_model
from serving import call

HEADINGS = {
    "openai_sdk": "OpenAI",
    "anthropic_sdk": "Anthropic",
    "google_sdk": "Google",
    "agents": "OpenAI Agents SDK",
    "pydantic_ai": "Pydantic AI",
    "langchain": "LangChain and LangGraph",
    "llamaindex": "LlamaIndex",
    "ai_sdk": "Vercel AI SDK",
    "instructor": "Instructor",
}
each_tool_user = pytest.mark.parametrize("client", [client for client in HEADINGS if client != "instructor"])
OSLO, ROME = (call("get_weather", {"city": city}) for city in ("Oslo", "Rome"))


def run_example(client, ending, server, home):
    """What the example prints, and the last line, which its ending prints."""
    [path] = (Path(__file__).parent / client).glob(f"{ending}.*")
    program = home / f"example{path.suffix}"
    program.write_text(pasted(HEADINGS[client], server)[0] + path.read_text())
    if path.suffix == ".mjs":
        (home / "node_modules").symlink_to(environment_of(client) / "node_modules")
    printed = run(client, ["node" if path.suffix == ".mjs" else "python", program], home)
    return printed.rstrip().rsplit("\n", 1)


@each_tool_user
def test_a_real_model_calls_a_tool_and_answers_from_its_result(client, granite, tmp_path):
    with watched(granite, tmp_path) as server:
        whole, streamed = run_example(client, "streamed", server, tmp_path)
    assert [["18 degrees in Oslo" in text for text in results_in(each)] for each in server.seen] == [[], [True]] * 2
    assert "18" in whole
    assert len(pieces := json.loads(streamed)) > 1 and "".join(pieces).strip() == whole.strip()


@each_tool_user
def test_a_turn_with_reasoning_text_and_two_calls_comes_back_whole(client, tmp_path):
    turn = f"<think>\nTwo cities.\n</think>\nLet me see.\n{OSLO}\n{ROME}"
    answer = "<think>\nBoth known.\n</think>\nIt is 18."
    with watched(scripted_model(turn, answer, turn, answer, tokenizer=SMOLLM3), tmp_path, thinking=True) as server:
        whole, streamed = run_example(client, "streamed", server, tmp_path)
    assert whole.endswith("It is 18.") and "".join(json.loads(streamed)).endswith("It is 18.")
    assert len(server.seen) == 4
    for *_, asked, one, other in (conversation.messages for conversation in server.seen[1::2]):
        assert (asked.content, asked.reasoning) in [("Let me see.", "Two cities."), ("Let me see.", "")]  # if dropped
        results = {one.call_id: one.content, other.call_id: other.content}
        oslo, rome = (results[each.id] for each in asked.calls)
        assert "18 degrees in Oslo" in oslo and "18 degrees in Rome" in rome


@pytest.mark.parametrize(
    ("client", "output"),
    [("agents", '{"degrees": 18, "unit": "C"}'), ("pydantic_ai", call("final_result", {"degrees": 18}))],
    ids=["agents", "pydantic_ai"],
)
def test_tools_and_a_typed_output_share_a_request(client, output, tmp_path):
    with watched(scripted_model(OSLO, "It is 18.", OSLO, output), tmp_path) as server:
        assert run_example(client, "typed", server, tmp_path)[1] == "degrees=18 unit='C'"
    assert results_in(server.seen[3]) == ["18 degrees in Oslo"]


def test_instructor_gets_a_typed_call_and_asks_again_when_its_own_validator_refuses(granite, tmp_path):
    with watched(granite, tmp_path) as server:
        whole, streamed = run_example("instructor", "streamed", server, tmp_path)
    partials, second_try = json.loads(streamed)
    assert whole == "name='Ada' age=36"
    assert len(partials) > 2 and partials[-1] == {"name": "Ada", "age": 36}
    assert "Try again" in results_in(server.seen[-1])[0] and second_try["age"] == 36
