"""Each framework's example, and then the same streamed, against Granite's real weights."""

import json
from pathlib import Path

import pytest
from pasting import environment_of, pasted, results_in, run, watched

HEADINGS = {
    "agents": "OpenAI Agents SDK",
    "pydantic_ai": "Pydantic AI",
    "langchain": "LangChain and LangGraph",
    "llamaindex": "LlamaIndex",
    "instructor": "Instructor",
    "ai_sdk": "Vercel AI SDK",
}


@pytest.fixture
def server(granite, tmp_path):
    with watched(granite, tmp_path) as running:
        yield running


def whole_and_streamed(client, server, home):
    """What the example prints, and the pieces in which the client's `streamed` file gets the same."""
    [streamed] = (Path(__file__).parent / client).glob("streamed.*")
    program = home / f"example{streamed.suffix}"
    program.write_text(pasted(HEADINGS[client], server)[0] + streamed.read_text())
    if streamed.suffix == ".mjs":
        (home / "node_modules").symlink_to(environment_of(client) / "node_modules")
    printed = run(client, ["node" if streamed.suffix == ".mjs" else "python", program], home)
    whole, _, pieces = printed.rstrip().rpartition("\n")
    return whole, json.loads(pieces)


@pytest.mark.parametrize("client", [client for client in HEADINGS if client != "instructor"])
def test_a_framework_calls_a_tool_and_answers_from_its_result(client, server, tmp_path):
    whole, pieces = whole_and_streamed(client, server, tmp_path)
    assert [results_in(conversation) for conversation in server.seen] == [[], ["18 degrees in Oslo"]] * 2
    assert "18" in whole
    assert len(pieces) > 1 and "".join(pieces).strip() == whole.strip()


def test_instructor_gets_a_typed_call_and_asks_again_when_its_own_validator_refuses(server, tmp_path):
    whole, (partials, second_try) = whole_and_streamed("instructor", server, tmp_path)
    assert whole == "name='Ada' age=36"
    assert len(partials) > 2 and partials[-1] == {"name": "Ada", "age": 36}
    assert "Try again" in results_in(server.seen[-1])[0] and second_try["age"] == 36
