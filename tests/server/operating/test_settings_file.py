"""The settings file, and how it stands to variables and flags."""

import re
import tomllib
from pathlib import Path

import pytest
from operator_tools import key

from strictcall.server.errors import CommandError
from strictcall.server.settings import Settings
from strictcall.server.sources import read_settings

HASH = key("sk-secret")["sha256"]
ANN = f'[keys.ann]\nsha256 = "{HASH}"\n'
FILE = f"""model = "m"
port = 1
max_tools = 1
max_choices = 1
allow_keyless = true
allowed_hosts = ["LLM.test"]
vllm_flags = ["-tp", "2"]
{ANN}max_concurrent = 2
policy = "p"
[policies.p]
denied_tools = ["rm"]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, *flags):
        (path := tmp_path / "s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_settings([*flags, "--settings", str(path)])

    return read


def test_a_flag_wins_over_a_variable_and_that_over_the_file(read, monkeypatch):
    monkeypatch.setenv("STRICTCALL_PORT", "2")
    monkeypatch.setenv("STRICTCALL_MAX_TOOLS", "2")
    settings = read(FILE, "--port", "3")
    assert (settings.model, settings.port, settings.max_tools, settings.max_choices) == ("m", 3, 2, 1)
    assert (settings.allow_keyless, settings.allowed_hosts, settings.vllm_flags) == (True, ["llm.test"], ["-tp", "2"])
    assert settings.keys["ann"].max_concurrent == 2 and settings.policies["p"].denied_tools == ["rm"]
    assert read(FILE, "other", "-pp", "2").model_dump(include={"model", "vllm_flags"}) == {
        "model": "other",
        "vllm_flags": ["-pp", "2"],
    }
    monkeypatch.setenv("STRICTCALL_SETTINGS", str(settings.settings))
    assert read_settings([]).max_choices == 1


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + FILE, FILE.replace("\n", "\r\n"), FILE.replace("max_", "max-"), FILE.replace(HASH, HASH.upper())],
)
def test_a_file_as_people_save_it(read, text):
    assert read(text) == read(FILE)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("max_tool = 1", "s.toml: max_tool: there is no such setting. Did you mean max_tools?"),
        ("max_tools = 0", "s.toml: max_tools: Input should be greater than 0"),
        ("max_tools = true", "max_tools: this setting is not true or false"),
        ("max_tools = 1\nmax-tools = 2", "max-tools is set twice"),
        ("max_request_seconds = nan", "max_request_seconds: "),
        ("audit_log = 3", "audit_log: "),
        ("port = ", "s.toml is not valid TOML: Invalid value (at end of document)"),
        (FILE.encode("utf-16"), "save it as UTF-8"),
        ("[keys]", "keys: is empty"),
        (ANN + "port = 1", "keys.ann.port: there is no such setting"),
        ('[keys.ann]\nkey = "sk-secret"', "keys.ann.key: there is no such setting"),
        ('[keys.ann]\nsha256 = "sk-secret"', "keys.ann.sha256: must be the key's SHA-256"),
        ('[keys]\nann = "sk-secret"', "keys.ann: "),
        (ANN.replace(HASH, key("")["sha256"]), "an empty key"),
        (ANN.replace("ann", '"(keyless)"'), "a key's name is"),
        (ANN + ANN.replace("ann", "bob"), "ann and bob have the same key"),
        ('api_key = "sk-secret"\n' + ANN, "keys.ann has the name or the key of --api-key"),
        (ANN + 'policy = "q"', "keys.ann.policy: there is no policy named 'q'"),
        ('default_policy = ""', "default_policy: there is no policy named ''"),
        ('[policies.p]\ndeny = ["rm"]', "policies.p.deny: there is no such setting"),
        ('[policies.p.url_hosts.get]\nurl = ["a.test"]\ndenied-tools = ["rm"]', "get.denied-tools: this is a rule"),
        ('api_key = "$MY_KEY"', "api_key: variables are not expanded here. Set STRICTCALL_API_KEY"),
        ('store = "postgresql://u:${PASSWORD}@db/a"', "store: variables are not expanded"),
        ("audit_arguments = true", "--audit-arguments needs --audit-log"),
        ("mcp_allowed_urls = [1]", "mcp_allowed_urls[0]: "),
        ('tls_key = "k.pem"', "--tls-key needs --tls-cert"),
        ('otlp_endpoint = "localhost:4318"', "otlp_endpoint: "),
    ],
)
def test_what_is_unknown_or_wrong_is_named(read, text, said):
    with pytest.raises(CommandError) as error:
        read(text, "m")
    assert said in str(error.value) and "sk-secret" not in str(error.value)


@pytest.mark.parametrize("flags", ["--settings=other.toml", "--default-policy null", "--keys {}", "--policies {}"])
def test_no_flag_drops_keys_or_rules_without_a_word(read, flags):
    with pytest.raises(CommandError, match=re.match("[a-z-]+", flags)[0]):
        read(FILE, *flags.split())


@pytest.mark.parametrize("name", ["STRICTCALL_KEYS", "STRICTCALL_POLICIES"])
def test_no_variable_replaces_the_files_keys_or_policies(read, monkeypatch, name):
    monkeypatch.setenv(name, '{"p": {}}')
    with pytest.raises(CommandError, match=f"{name}: there is no such setting"):
        read(FILE)


def test_a_policy_that_holds_for_no_one_is_known(read):
    assert read(f'default_policy = "q"\n{FILE}[policies.q]\n[policies.r]').unused_policies == ["r"]


def test_a_missing_file_or_model_is_named(tmp_path):
    with pytest.raises(CommandError, match=r"cannot read the settings in .*none\.toml"):
        read_settings(["m", "--settings", str(tmp_path / "none.toml")])
    with pytest.raises(CommandError, match="name a model"):
        read_settings([])


def test_an_unknown_variable_is_named_but_those_of_kubernetes_pass(monkeypatch):
    for name in ("SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT_8000_TCP_ADDR", "DB_SERVICE_HOST", "DB_PORT"):
        monkeypatch.setenv(f"STRICTCALL_{name}", "tcp://192.0.2.7:8000")
    assert read_settings(["m"]).port == 8000
    monkeypatch.setenv("STRICTCALL_APIKEY", "sk-secret")
    with pytest.raises(CommandError, match=r"^STRICTCALL_APIKEY: .* Did you mean STRICTCALL_API_KEY\?$"):
        read_settings(["m"])


def test_the_manuals_file_is_read():
    page = (Path(__file__).parents[3] / "docs" / "operations.md").read_text(encoding="utf-8")
    settings = Settings(**tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]))
    assert settings.keys and settings.policies
