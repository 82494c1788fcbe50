"""Codex and Claude Code. Their prompts are too long for a CPU, so the engine plays scripts, under the real grammar."""

import json

from pasting import pasted, results_in, run, watched
from scripted import scripted_model
from serving import call

ANSWER = "The note says to buy jam."
OWN_NAME = 'model = "local"'


def agent_server(folder, *calls):
    return watched(scripted_model(*calls, ANSWER, context_length=131072), folder)


def shares_its_prefix(server):
    first, second = (job.prompt for job in server.engine.jobs[-2:])
    return second[: len(first)] == first


def codex(server, home, *options, model_line=OWN_NAME):
    provider, offline = pasted("Codex", server)
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(offline + provider.replace(OWN_NAME, model_line))
    command = ["codex", "exec", "--strict-config", "--skip-git-repo-check", *options, "Read note.txt"]
    return run("codex", command, home).strip()


def test_codex_runs_a_command_and_a_tool_in_a_namespace(tmp_path):
    (tmp_path / "note.txt").write_text("Buy jam")
    with agent_server(tmp_path, call("exec_command", {"cmd": "cat note.txt"}), call("goals.get_goal", {})) as server:
        assert codex(server, tmp_path) == ANSWER
    note, goal = results_in(server.seen[-1])
    assert "Buy jam" in note and json.loads(goal)["goal"] is None
    assert len(server.seen) == 3 and shares_its_prefix(server)


def test_codex_under_an_openai_name_applies_a_patch_in_its_lark_grammar(tmp_path):
    patch = '*** Begin Patch\n*** Add File: note.txt\n+Buy "jam"\n*** End Patch\n'
    with agent_server(tmp_path, call("apply_patch", {"input": patch})) as server:
        assert codex(server, tmp_path, "--sandbox", "workspace-write", model_line='model = "gpt-5.5"') == ANSWER
    assert (tmp_path / "note.txt").read_text() == 'Buy "jam"\n' and shares_its_prefix(server)


def test_codex_with_its_default_model_calls_a_tool_that_came_as_an_input_item(tmp_path):
    with agent_server(tmp_path, call("functions.exec", {"input": "text(6 * 7)"})) as server:
        assert codex(server, tmp_path, model_line="") == ANSWER
    assert results_in(server.seen[1])[0].endswith("42") and shares_its_prefix(server)


def test_claude_code_reads_a_file_and_answers(tmp_path):
    (note := tmp_path / "note.txt").write_text("Buy jam")
    with agent_server(tmp_path, call("Read", {"file_path": str(note)})) as server:
        [settings] = pasted("Claude Code", server)
        assert run("claude_code", ["sh", "-c", f"{settings}claude --print 'Read note.txt'"], tmp_path).strip() == ANSWER
    _, second = server.seen
    assert "Buy jam" in results_in(second)[0] and shares_its_prefix(server)
