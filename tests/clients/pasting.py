"""Runs what docs/clients.md says to paste, in a client's own environment, with only the server's port changed."""

import os
import re
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from serving import serving

MANUAL = (Path(__file__).parents[2] / "docs" / "clients.md").read_text("utf-8")
DOCUMENTED_URL = "http://127.0.0.1:8000"


def pasted(heading, server):
    """The blocks of code in a section."""
    section = MANUAL.partition(f"\n### {heading}\n")[2].partition("\n##")[0]
    assert DOCUMENTED_URL in section
    return re.findall(r"```\w+\n(.*?)```", section.replace(DOCUMENTED_URL, server.url), re.DOTALL)


def environment_of(client):
    return Path(os.environ["TEST_CLIENTS"]).absolute() / client


def run(client, command, home):
    """What it prints. It has none of the user's keys or settings, and must try to reach nothing but loopback."""
    folders = [environment_of(client) / "bin", environment_of(client) / "node_modules" / ".bin", os.environ["PATH"]]
    (scratch := home / "tmp").mkdir(exist_ok=True)
    variables = {"HOME": str(home), "TMPDIR": str(scratch), "PATH": os.pathsep.join(map(str, folders))}
    with dead_end_proxy() as (proxy, attempts):
        variables |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1", "NODE_USE_ENV_PROXY": "1"}
        done = subprocess.run(
            command, env=variables, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert attempts == []
    return done.stdout


@contextmanager
def dead_end_proxy():
    """Its URL, and the first line of each request, which goes no further."""
    attempts = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            attempts.append(self.rfile.readline())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}", attempts
        finally:
            proxy.shutdown()


def results_in(conversation):
    return [message.content for message in conversation.messages if message.role == "tool"]


@contextmanager
def watched(model, folder, **changes):
    """A server that keeps each conversation in `.seen`. It decodes greedily, so that a run can be repeated.

    `changes` are made to each conversation, for what the examples do not ask for.
    """
    seen, prepare = [], model.prepare

    def greedily(conversation, sampling, *rest):
        seen.append(conversation)
        return prepare(replace(conversation, **changes), replace(sampling, temperature=0), *rest)

    with patch.object(model, "prepare", greedily), serving(model, store=str(folder / "responses.sqlite")) as server:
        server.seen = seen
        yield server
