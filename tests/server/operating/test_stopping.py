"""A real server process, on a real engine, with a settings file, TLS and a SIGTERM."""

import json
import re
import shutil
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from operator_tools import bearer, key
from serving import COMMAND, HELLO, wait_until

from strictcall.benchmarks.soak.tiny import save_tiny_model
from strictcall.server.cli import main

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


def make_certificate(folder, name, protection="-nodes"):
    cert, private = folder / f"{name}.pem", folder / f"{name}.key"
    options = (
        f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t -addext subjectAltName=IP:127.0.0.1 {protection}"
    )
    command = ["openssl", "req", "-x509", *options.split(), "-out", cert, "-keyout", private]
    subprocess.run(command, check=True, capture_output=True)
    return str(cert), str(private)


def test_a_certificate_that_will_not_do_is_found_before_the_model_loads(tmp_path, capsys):
    (cert, _), (_, other) = make_certificate(tmp_path, "a"), make_certificate(tmp_path, "b")
    for files in ((cert, other), (cert, "missing"), make_certificate(tmp_path, "c", "-passout pass:secret")):
        assert main(["serve", "no-such/model", "--tls-cert", files[0], "--tls-key", files[1]]) == 2
        assert "--tls-key" in capsys.readouterr().err


def test_sigterm_lets_requests_finish_up_to_the_deadline(tmp_path):
    save_tiny_model(tmp_path / "model")
    (cert, private), log = make_certificate(tmp_path, "a"), tmp_path / "log"
    settings = {"model": "model", "port": 0, "tls_cert": cert, "tls_key": private, "shutdown_seconds": 4}
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()] + ["policies.spare = {}"]
    (tmp_path / "s.toml").write_text("\n".join([*lines, f'keys.ann.sha256 = "{key("sk-ann")["sha256"]}"']))
    with log.open("w") as output:
        server = subprocess.Popen([*COMMAND, "serve", "--settings", "s.toml"], stderr=output, cwd=tmp_path)
    try:
        wait_until(lambda: "Try it" in log.read_text() or server.poll() is not None, seconds=600)
        url = re.search(r"https://127.0.0.1:(\d+)", log.read_text())
        options = {"verify": ssl.create_default_context(cafile=cert), "trust_env": False, "timeout": 120}
        idle = httpx.Client(**options)
        assert idle.get(f"{url[0]}/health").is_success
        with httpx.Client(base_url=url[0], headers=bearer("sk-ann"), **options) as client, ThreadPoolExecutor() as pool:
            body = {"messages": HELLO, "ignore_eos": True}
            endless = pool.submit(client.post, "/v1/chat/completions", json=body | {"n": 7})
            wait_until(lambda: "replies_running 7" in client.get("/metrics").text, seconds=120)
            with client.stream("POST", "/v1/chat/completions", json=body | {"max_tokens": 50, "stream": True}) as short:
                server.send_signal(signal.SIGTERM)
                assert short.read().endswith(b"data: [DONE]\n\n")
            wait_until(lambda: not is_listening(int(url[1])))
            assert not endless.done()
            assert (endless.result().status_code, endless.result().json()["error"]["code"]) == (503, "shutting_down")
            assert server.wait(30) == 143  # Its clients still hold their connections.
        idle.close()
    finally:
        server.kill()
    assert re.search(f"{endless.result().headers['x-request-id']} .* ann .* 503 shutting_down", log.read_text())
    assert not re.search("Traceback|ERROR", log.read_text()) and "'spare' holds for no one" in log.read_text()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
