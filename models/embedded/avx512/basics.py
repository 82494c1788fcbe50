"""What the kernels share. NumPy holds a bfloat16 as a uint16, and sums are float32."""

import numpy as np
from numba import njit

from strictcall.grammars.kernel_cache import cached_njit

AHEAD = 1024  # Bytes between what is prefetched and what is read.

_inline = njit(inline="always", fastmath=True)
helper = njit(fastmath=True, error_model="numpy")
serial_kernel = cached_njit(nogil=True, fastmath=True, error_model="numpy")
kernel = cached_njit(nogil=True, parallel=True, fastmath=True, error_model="numpy")


@_inline
def address(array: np.ndarray) -> np.int64:
    return np.int64(array.ctypes.data)


@_inline
def rounded(number: np.float32) -> np.uint16:
    """To the nearest bfloat16, and at a tie to the even one."""
    bits = np.float32(number).view(np.uint32)
    return np.uint16(np.uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@_inline
def widened(number: np.uint16) -> np.float32:
    return np.uint32(np.uint32(number) << 16).view(np.float32)


@_inline
def product(number: np.uint16, factor: np.float32) -> np.float32:
    """As torch gives it in bfloat16, where each step is rounded."""
    return widened(rounded(widened(number) * factor))
