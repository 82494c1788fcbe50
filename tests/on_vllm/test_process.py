"""`strictcall serve --engine vllm` as processes."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
from tokenizing import SMOLLM2
from vllm_serving import ENVIRONMENT, FLAGS

CHAT = {"messages": [{"role": "user", "content": "Hello"}]}
CALM = {"type": "json_schema", "json_schema": {"name": "mood", "schema": {"const": {"mood": "calm"}}}}


@contextmanager
def serve(log, *flags, **environment):
    command = [Path(sys.executable).with_name("strictcall"), "serve", SMOLLM2, "--engine=vllm", "--port=0"]
    with log.open("w") as output:
        environment = os.environ | ENVIRONMENT | environment
        server = psutil.Popen([*command, *FLAGS, *flags], stdout=output, stderr=subprocess.STDOUT, env=environment)
    try:
        yield server
    finally:
        if server.poll() is None:
            server.terminate()
            server.wait(60)


def client_of(log, *processes):
    deadline = time.monotonic() + 600
    while not (url := re.search(r"Serving .* at (\S+)/v1", log.read_text())):
        assert all(each.poll() is None for each in processes) and time.monotonic() < deadline, log.read_text()
        time.sleep(0.5)
    return httpx.Client(base_url=url[1], timeout=120, trust_env=False)


def test_the_server_ends_with_its_engine(tmp_path):
    log = tmp_path / "log"
    with serve(log, "--served-model-name", "mine") as server, client_of(log, server) as client:
        assert client.get("/v1/models").json()["data"][0]["id"] == "mine"
        family = server.children(recursive=True)
        endless = CHAT | {"stream": True, "ignore_eos": True, "max_tokens": 4000}
        with client.stream("POST", "/v1/chat/completions", json=endless) as stream:
            lines = filter(None, stream.iter_lines())
            next(lines), next(lines)
            (core,) = [each for each in family if "EngineCore" in each.cmdline()[0]]
            core.kill()
            *_, last = lines
        assert json.loads(last.removeprefix("data: "))["error"]["message"] == "the engine has stopped"
        assert client.get("/health").status_code == 503
        assert server.wait(60) == 1
    assert_all_end(family)


def test_a_headless_node_obeys_the_grammar_and_both_end_when_told(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    both = ["-dp=2", "--data-parallel-address=127.0.0.1", f"--data-parallel-rpc-port={port}"]
    network, log = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}, tmp_path / "head"
    with (
        serve(log, *both, "--data-parallel-size-local=0", **network) as head,
        serve(tmp_path / "node", *both, "--data-parallel-size-local=2", "--headless", **network) as node,
        client_of(log, head, node) as client,
    ):
        reply = client.post("/v1/chat/completions", json=CHAT | {"n": 4, "response_format": CALM}).json()
        assert [json.loads(choice["message"]["content"]) for choice in reply["choices"]] == [{"mood": "calm"}] * 4
        family = head.children(recursive=True) + node.children(recursive=True)
    assert head.returncode == 143
    assert_all_end(family)


def assert_all_end(processes):
    _, left = psutil.wait_procs(processes, timeout=30)
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []
