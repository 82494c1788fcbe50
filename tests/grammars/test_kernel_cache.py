import errno
import importlib
import sys
from pathlib import Path

import numba
import pytest

from strictcall.benchmarks.soak.drills.damage import DAMAGES

HEAD = "from strictcall.grammars.kernel_cache import cached_njit\n"
HELPER = HEAD + "@cached_njit()\ndef step(number):\n    return number + {}\n"
KERNEL = HEAD + "from a_helper import step\n@cached_njit()\ndef twice(number):\n    return step(step(number))\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports a kernel anew, as the next start would. Gives its result, and whether it came from the disk."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "a_kernel.py").write_text(KERNEL)

    def run(step=1, number=0):
        (tmp_path / "a_helper.py").write_text(HELPER.format(step))
        importlib.invalidate_caches()
        twice = importlib.import_module("a_kernel").twice
        result = twice(number)
        del sys.modules["a_kernel"], sys.modules["a_helper"]
        return result, bool(twice.stats.cache_hits)

    return run


def test_each_signature_is_kept(run):
    assert [run(), run(number=0.5), run(), run(number=0.5)] == [(2, False), (2.5, False), (2, True), (2.5, True)]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_rebuilt(run, tmp_path, damage):
    run()
    for file in tmp_path.rglob("*.kernel"):
        file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert [run(), run()] == [(2, False), (2, True)]


def test_a_changed_helper_in_another_file_is_noticed(run):
    assert [run(step=1), run(step=5)] == [(2, False), (10, False)]


def test_a_full_disk_is_one_warning_and_leaves_nothing_behind(run, tmp_path, monkeypatch, caplog):
    def write_bytes(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    assert [run(), run()] == [(2, False)] * 2
    assert caplog.text.count("No space left on device") == 1 and not list(tmp_path.glob("cache/*/*"))


def test_kernels_run_where_no_folder_can_be_written(run, tmp_path, monkeypatch, caplog):
    for name in ("cache", "__pycache__"):
        (tmp_path / name).write_text("A file is in the way.")
    monkeypatch.setattr("numba.core.caching.AppDirs.user_cache_dir", str(tmp_path / "cache"))
    assert run() == (2, False) and "NUMBA_CACHE_DIR" in caplog.text
