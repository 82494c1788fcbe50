"""Numba kernels for bfloat16 on a CPU with AVX-512. They compute what torch's do, and tests hold them to that.

A pass over a few tokens is bound by reading the weights, and torch reads them at half the speed that the memory allows.
"""
