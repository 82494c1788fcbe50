"""What the operator configures or allows, and what a request can therefore name. Nothing here opens a connection."""

import json

import pytest

from strictcall.server.errors import ApiError, CommandError
from strictcall.server.mcp.config_file import Command
from strictcall.server.mcp.request import McpServer
from strictcall.server.mcp.targets import Endpoint, find_target, secrets_of
from strictcall.server.mcp.urls import parse_url, public_url
from strictcall.server.policy.rules import Policy
from strictcall.server.sources import read_settings

SERVERS = {
    "files": {"command": "file-server", "args": ["/srv/café"], "env": {"API_TOKEN": "${A_TOKEN}", "ROOT": "/srv/data"}},
    "wiki": {"type": "http", "url": "http://127.0.0.1:9000/wiki", "headers": {"Authorization": "Bearer ${A_TOKEN}"}},
}
FILE = json.dumps({"mcpServers": SERVERS, "theme": "dark"}, indent=2, ensure_ascii=False)


@pytest.fixture
def configured(tmp_path, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "operator-secret")

    def read(content=FILE):
        (path := tmp_path / "mcp.json").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_settings(["model", "--mcp-config", str(path)])

    return read


def can_name(url, settings):
    try:
        return bool(find_target(McpServer("label", url), settings, Policy()))
    except ApiError:
        return False


def test_nothing_can_be_named_by_default():
    assert not any(can_name(url, read_settings(["model"])) for url in (None, "mcp://x", "http://127.0.0.1:9000/mcp"))


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("http://127.0.0.1:9000/Tools", True),
        ("HTTP://127.0.0.1:9000/Tools/", True),
        ("http://user:password@127.0.0.1:9000/Tools/a/b?key=1", True),
        ("https://localhost:443/any", True),
        ("http://127.0.0.1:9000/tools", False),
        ("http://127.0.0.1:9000/Toolshed", False),
        ("http://127.0.0.1:9000/", False),
        ("http://127.0.0.1:9000/Tools/../admin", False),
        ("http://127.0.0.1:9000/Tools/%2e%2e/admin", False),
        ("http://127.0.0.1:9000/Tools/%252e%252e/admin", False),
        ("http://127.0.0.1:9000/Tools/..;/admin", False),
        ("http://127.0.0.1:9000/Tools%2Fa", False),
        ("http://127.0.0.1:9001/Tools", False),
        ("https://127.0.0.1:9000/Tools", False),
        ("http://localhost/", False),
        ("https://localhost.invalid/", False),
        ("https://localhost@other.invalid/", False),
        ("https://localhost:port/", False),
        ("file-server --root /", False),
        ("", False),
    ],
)
def test_a_url_must_lie_under_an_allowed_one(url, allowed, monkeypatch):
    monkeypatch.setenv("STRICTCALL_MCP_ALLOWED_URLS", "http://127.0.0.1:9000/Tools/, https://LOCALHOST")
    assert can_name(url, read_settings(["model"])) == allowed


@pytest.mark.parametrize("url", ["*", "localhost:9000", "https://*.invalid", "http://a:hunter2@localhost", "ftp://a"])
def test_an_allowed_url_must_be_plain(url):
    with pytest.raises(CommandError, match=r"--mcp-allowed-urls .*URL 2: ") as refusal:
        read_settings(["model", "--mcp-allowed-urls", f"http://localhost,{url}"])
    assert "hunter2" not in str(refusal.value)


def test_a_configured_server_is_found_by_label_by_name_or_by_its_url(configured):
    settings = configured()
    assert find_target(McpServer("files"), settings, Policy()) == find_target(
        McpServer("any", "mcp://files"), settings, Policy()
    )
    assert find_target(McpServer("files"), settings, Policy()).env == {
        "API_TOKEN": "operator-secret",
        "ROOT": "/srv/data",
    }
    wiki = find_target(McpServer("any", "http://127.0.0.1:9000/wiki"), settings, Policy())
    assert wiki == find_target(McpServer("wiki"), settings, Policy())
    assert wiki.headers == {"authorization": "Bearer operator-secret"}
    assert not can_name("http://127.0.0.1:9000/wiki/admin", settings)
    assert "operator-secret" not in repr((settings, settings.mcp_servers, wiki))


def test_a_label_never_sends_the_operators_credentials_to_the_requests_url(configured):
    settings = configured().model_copy(update={"mcp_allowed_urls": ["http://127.0.0.1:9001"]})
    assert find_target(McpServer("wiki", "http://127.0.0.1:9001/mine"), settings, Policy()).headers == {}
    with pytest.raises(ApiError, match="takes no headers"):
        find_target(McpServer("wiki", headers={"X-Role": "admin"}), settings, Policy())


def test_a_requests_headers_stay_headers():
    settings = read_settings(["model", "--mcp-allowed-urls", "http://localhost"])
    headers = {"Host": "other.invalid", "Content-Length": "0", "Mcp-Session-Id": "1", "X-Key": "key\n"}
    assert find_target(McpServer("a", "http://localhost", headers), settings, Policy()).headers == {"x-key": "key"}
    for headers in ({"X-Key": "hunter2\r\nHost: other"}, {"X-Key": "hunter2é"}, {"Key: hunter2": ""}):
        with pytest.raises(ApiError, match="header") as refusal:
            find_target(McpServer("a", "http://localhost", headers), settings, Policy())
        assert "hunter2" not in str(refusal.value)


def test_only_what_is_named_as_a_credential_or_looks_like_one_is_masked():
    variables = {"API_TOKEN": "operator-secret", "ROOT": "/srv/data/2027/reports", "KEY_CASE": "upper"}
    assert secrets_of(Command(command="a", env=variables)) == ["operator-secret"]
    url = parse_url(
        "http://user-0123456789ab:long-password@localhost/s/path0123456789ab/mcp?features=database&sig=signature"
    )
    headers = {"x-region": "eu-west-1", "authorization": "Bearer plainword", "x-who": "0123456789abcdef"}
    assert set(secrets_of(Endpoint(url, url, headers))) == {
        *("user-0123456789ab", "long-password", "path0123456789ab", "signature"),
        *("Bearer plainword", "plainword", "0123456789abcdef"),
    }


def test_only_the_origin_of_a_url_is_shown():
    assert public_url("https://me:hunter2@localhost:8443/hunter2/mcp?key=hunter2#x") == "https://localhost:8443"
    assert public_url("mcp://Files_1") == "mcp://Files_1"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_reads_the_same_as_windows_saves_it(configured, encoding):
    assert configured(FILE.replace("\n", "\r\n").encode(encoding)).mcp_servers == configured().mcp_servers


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is not JSON"),
        ('{"mcpServers": {\n// a comment\n}}', "line 2"),
        (FILE.encode("cp1252"), "is not JSON"),
        ('{"servers": {}}', 'must hold an object "mcpServers"'),
        ('{"mcpServers": {"a": {"command": "x", "url": "http://localhost"}}}', "'a' must have either"),
        ('{"mcpServers": {"a": {"command": "x", "args": "hunter2"}}}', "'a': args: Input should be a valid list"),
        ('{"mcpServers": {"a": {"command": "x", "disabled": true}}}', "'a': disabled: Extra inputs"),
        ('{"mcpServers": {"a": {"type": "sse", "url": "http://localhost"}}}', "'a': type: Input should be 'http'"),
        ('{"mcpServers": {"a": {"url": "hunter2"}}}', "'a': url: it must start with http"),
        (FILE.replace("A_TOKEN", "UNSET_TOKEN"), "env.API_TOKEN: the variable UNSET_TOKEN is not set"),
    ],
)
def test_a_bad_file_stops_the_start_with_its_cause(configured, content, cause):
    with pytest.raises(CommandError, match=r"mcp\.json") as refusal:
        configured(content)
    assert cause in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CommandError, match=r"absent\.json: No such file"):
        read_settings(["model", "--mcp-config", str(tmp_path / "absent.json")])
