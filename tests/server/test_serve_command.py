"""`strictcall serve`, as an operator runs it."""

import gc
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from dataclasses import fields
from pathlib import Path

import pytest
import uvicorn
from scripted import SMOLLM2, scripted_model
from serving import COMMAND, wait_until

from strictcall.models.model import Model
from strictcall.models.settings import ModelSettings
from strictcall.server.cli import main
from strictcall.server.settings import Settings
from strictcall.server.sources import read_settings


def failure(capsys, *arguments):
    assert main(["serve", *arguments]) == 2
    *_, line = capsys.readouterr().err.splitlines()
    assert line.startswith("strictcall serve: ")
    return line


def test_the_defaults_are_private():
    settings = read_settings(["m"])
    assert (settings.host, settings.port, settings.cors_origins) == ("127.0.0.1", 8000, [])
    assert settings.for_model() == ModelSettings()


def test_a_flag_wins_over_a_variable(monkeypatch):
    monkeypatch.setenv("STRICTCALL_PORT", "1")
    monkeypatch.setenv("STRICTCALL_API_KEY", "sk-secret")
    monkeypatch.setenv("STRICTCALL_ALLOWED_HOSTS", "a.test, b.test")
    settings = read_settings(["m", "--port", "2", "--dtype", "bfloat16", "--max-calls", "3"])
    assert (settings.port, settings.allowed_hosts) == (2, ["a.test", "b.test"])
    assert settings.for_model() == ModelSettings(dtype="bfloat16", max_calls=3)
    assert settings.api_key.get_secret_value() == "sk-secret" and "sk-secret" not in repr(settings)


def test_every_setting_is_a_flag_and_is_documented():
    assert {field.name for field in fields(ModelSettings)} <= Settings.model_fields.keys()
    unnamed = {"model", "vllm_flags", "keys", "policies"}
    docs = Path(__file__).parents[2] / "docs"
    page = "".join((docs / name).read_text(encoding="utf-8") for name in os.listdir(docs))
    assert [name for name in Settings.model_fields.keys() - unnamed if f"--{name.replace('_', '-')}" not in page] == []


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "llm.test"])
def test_a_host_beyond_loopback_needs_a_key_or_an_opt_out(host):
    with pytest.raises(Exception, match="--allow-keyless"):
        read_settings(["m", "--host", host])
    assert read_settings(["m", "--host", host, "--allow-keyless"]).host == host
    assert read_settings(["m", "--host", host, "--api-key", "k"]).host == host


@pytest.mark.parametrize(
    "option",
    [
        ("--api-key", ""),
        ("--api-key", "null"),
        ("--api-key", "sk-secret\n"),
        ("--port", "70000"),
        ("--max-tools", "many"),
        ("--cors-origins", "http://localhost:3000/"),
    ],
)
def test_a_bad_setting_is_named(capsys, option):
    line = failure(capsys, "m", *option)
    assert option[0] in line and "sk-secret" not in line


def test_a_port_in_use_is_found_before_the_model_loads(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in failure(capsys, "no-such/model", "--port", str(taken.getsockname()[1]))


def test_a_missing_model_is_one_line(capsys, tmp_path):
    for folder in (tmp_path, tmp_path / "missing"):
        assert str(folder) in failure(capsys, str(folder), "--port", "0")


def test_what_was_loaded_is_frozen_before_the_first_request(monkeypatch):
    frozen = []
    monkeypatch.setattr(Model, "load", lambda *_, **__: scripted_model("Hi"))
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: frozen.append(gc.get_freeze_count()))
    gc.unfreeze()
    assert main(["serve", "m", "--port", "0"]) == 0
    gc.unfreeze()
    assert frozen[0] > 10_000


@pytest.mark.parametrize(
    ("installed", "gpus", "asked", "engine"),
    [
        (True, 1, None, "vllm"),
        (True, 0, None, "embedded"),
        (False, 1, None, "embedded"),
        (True, 1, "embedded", "embedded"),
    ],
)
def test_vllm_is_the_default_with_a_gpu(monkeypatch, installed, gpus, asked, engine):
    from strictcall.models import loading

    monkeypatch.setattr(loading, "find_spec", {"vllm": installed}.get)
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    assert loading.engine_name(read_settings(["m", *(["--engine", asked] if asked else [])]).for_model()) == engine


def test_flags_that_are_not_ours_are_for_vllm_alone(capsys):
    flags = ("-tp", "2", "--max-model-len=4k", "--speculative-config", '{"method": "ngram"}', "--config", "v.yaml")
    assert read_settings(["m", *flags[:3], "--port", "0", *flags[3:]]).for_model().vllm_flags == flags
    assert "-tp" in failure(capsys, "m", "--engine", "embedded", "--port", "0", *flags)


def test_the_server_ends_with_its_engine(monkeypatch):
    monkeypatch.setattr(Model, "load", lambda *_, **__: scripted_model(healthy=False))
    assert main(["serve", "m", "--port", "0"]) == 1
    gc.unfreeze()


def test_the_version_is_the_installed_one(monkeypatch, capsys):
    monkeypatch.setattr("importlib.metadata.version", {"strictcall": "1.2.3"}.get)
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == "strictcall 1.2.3\n"


@pytest.mark.parametrize("arguments", [["--help"], ["serve", "--help"], ["check", "--help"], ["check", "-"]])
def test_torch_is_imported_only_to_serve(arguments):
    command = [COMMAND[0], "-X", "importtime", *COMMAND[1:], *arguments]
    run = subprocess.run(command, input="{}", capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "strictcall.server.cli" in imported and not imported & {"torch", "transformers"}


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_printed_request_works_and_the_key_is_never_shown(tmp_path):
    log, environment = tmp_path / "log", os.environ | {"STRICTCALL_API_KEY": "sk-secret", "no_proxy": "127.0.0.1"}
    with log.open("w") as output:
        server = subprocess.Popen(
            [*COMMAND, "serve", SMOLLM2, "--port", "0"], stderr=output, stdout=output, env=environment
        )
    try:
        wait_until(lambda: "  -d " in log.read_text() or server.poll() is not None, seconds=600)
        request = re.search(r"^curl .*?  -d [^\n]*", log.read_text(), re.DOTALL | re.MULTILINE)
        assert request, log.read_text()
        reply = subprocess.run(request[0], shell=True, env=environment, capture_output=True, timeout=300)
        assert json.loads(reply.stdout)["model"] == SMOLLM2
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 130
    finally:
        server.kill()
    assert "POST /v1/chat/completions" in log.read_text()
    assert "sk-secret" not in log.read_text() and "Traceback" not in log.read_text()
