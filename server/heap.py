"""Keeps the process's memory from creeping up with the number of its threads."""

import ctypes
import os
import platform

M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each keeps the room that its largest request has ever needed."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
