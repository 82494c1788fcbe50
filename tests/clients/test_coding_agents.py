"""Codex and Claude Code. Their prompts are too long for a CPU, so the engine plays scripts, under the real grammar."""

from pasting import pasted, results_in, run, watched
from scripted import scripted_model
from serving import call

ANSWER = "The note says to buy jam."


def agent_server(folder, *calls):
    return watched(scripted_model(*calls, ANSWER, context_length=131072), folder)


def shares_its_prefix(server):
    first, second = (job.prompt for job in server.engine.jobs[-2:])
    return second[: len(first)] == first


def codex(server, home, *options):
    provider, offline = pasted("Codex", server)
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(offline + provider)
    return run("codex", ["codex", "exec", "--strict-config", "--skip-git-repo-check", *options, "Read note.txt"], home)


def test_codex_runs_a_command_and_answers(tmp_path):
    (tmp_path / "note.txt").write_text("Buy jam")
    with agent_server(tmp_path, call("exec_command", {"cmd": "cat note.txt"})) as server:
        assert codex(server, tmp_path).strip() == ANSWER
    _, second = server.seen
    assert "Buy jam" in results_in(second)[0] and shares_its_prefix(server)


def test_claude_code_reads_a_file_and_answers(tmp_path):
    (note := tmp_path / "note.txt").write_text("Buy jam")
    with agent_server(tmp_path, call("Read", {"file_path": str(note)})) as server:
        [settings] = pasted("Claude Code", server)
        assert run("claude_code", ["sh", "-c", f"{settings}claude --print 'Read note.txt'"], tmp_path).strip() == ANSWER
    _, second = server.seen
    assert "Buy jam" in results_in(second)[0] and shares_its_prefix(server)
