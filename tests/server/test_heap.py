import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, threading
from strictcall.server.heap import share_one_heap
share_one_heap()
thread = threading.Thread(target=bytearray, args=[10_000])
thread.start(), thread.join()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators have no such heaps")
@pytest.mark.parametrize(("variables", "heaps"), [({}, 1), ({"MALLOC_ARENA_MAX": "4"}, 2)])
def test_threads_share_one_heap_unless_the_operator_chooses(monkeypatch, variables, heaps):
    monkeypatch.delenv("MALLOC_ARENA_MAX", raising=False)
    run = subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | variables, capture_output=True, check=True)
    assert run.stderr.count(b"Arena ") == heaps
