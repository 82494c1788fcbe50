"""The steps between a layer's matrix products. They are too short to be worth waking other threads for."""

import numpy as np

from strictcall.models.embedded.avx512.basics import product, rounded, serial_kernel, widened


@serial_kernel
def normalise(out: np.ndarray, rows: np.ndarray, weight: np.ndarray, epsilon: float) -> None:
    """By the root of the mean square."""
    for row in range(len(rows)):
        squares = np.float32(0)
        for at in range(len(weight)):
            squares += widened(rows[row, at]) * widened(rows[row, at])
        factor = np.float32(1 / np.sqrt(squares / len(weight) + epsilon))
        for at in range(len(weight)):
            out[row, at] = rounded(product(rows[row, at], factor) * widened(weight[at]))


@serial_kernel
def rotate(heads: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> None:
    """In place. `heads` is [token, head, width], and a head's first half turns with its second."""
    half = heads.shape[2] // 2
    for token in range(len(heads)):
        for head in range(heads.shape[1]):
            lows, highs = heads[token, head, :half], heads[token, head, half:]
            for at in range(half):
                low, high, along, across = lows[at], highs[at], widened(cos[token, at]), widened(sin[token, at])
                lows[at] = rounded(product(low, along) - product(high, across))
                highs[at] = rounded(product(high, along) + product(low, across))


@serial_kernel
def gate(rows: np.ndarray, gates: np.ndarray, activation: np.ndarray) -> None:
    """rows *= activation[gates], where `activation` is a table with an entry for each bfloat16."""
    for row in range(len(rows)):
        for at in range(rows.shape[1]):
            gates[row, at] = activation[gates[row, at]]
        for at in range(rows.shape[1]):  # Apart from the look-ups, this compiles to vectors.
            rows[row, at] = rounded(widened(rows[row, at]) * widened(gates[row, at]))


@serial_kernel
def add(changes: np.ndarray, factor: float, rows: np.ndarray) -> None:
    """changes = changes * factor + rows"""
    for row in range(len(rows)):
        for at in range(rows.shape[1]):
            changes[row, at] = rounded(product(changes[row, at], np.float32(factor)) + widened(rows[row, at]))
