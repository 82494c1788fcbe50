import json
from types import SimpleNamespace

import pytest
from mock_api import mock_api

from strictcall.benchmarks.soak.tiny import save_tiny_model
from strictcall.server.cli import main


@pytest.fixture
def mock():
    with mock_api() as running:
        yield running


@pytest.fixture
def bench(tmp_path, capsys, monkeypatch):
    """Runs `strictcall bench`, and gives its status, what it printed, and what it wrote."""
    monkeypatch.setattr("cpuinfo.get_cpu_info", lambda: {"brand_raw": "A processor"})  # It takes a second.
    folder = tmp_path / "out"

    def run(*arguments):
        status = main(["bench", *map(str, arguments), "--out", str(folder)])
        printed = capsys.readouterr()
        result = SimpleNamespace(status=status, printed=printed.out + printed.err, folder=folder)
        if status != 2:
            result.results = json.loads((folder / "results.json").read_text())
            result.tables, result.page = result.results["tables"], (folder / "report.html").read_text("utf-8")
        return result

    return run


@pytest.fixture
def json_lines(tmp_path):
    def write(*values):
        (path := tmp_path / "own.jsonl").write_text("".join(json.dumps(value) + "\n" for value in values))
        return path

    return write


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))
