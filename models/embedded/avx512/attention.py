"""Attention over one request's memory."""

import numpy as np
from numba import prange

from strictcall.models.embedded.avx512.basics import AHEAD, address, helper, kernel, rounded
from strictcall.models.embedded.avx512.instructions import LINE, PANEL, TILE_ROWS, multiply_tile

LOWEST = -1e30
LOG2_E = 1.4426950408889634
C1, C2, C3 = map(np.float32, (0.69583, 0.22606, 0.07802))  # 2 ** x on [0, 1] to 4 digits; bfloat16 keeps fewer than 3.


@kernel
def attend(
    out: np.ndarray,
    queries: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    memory: np.ndarray,
    position: int,
    scale: float,
) -> None:
    """Stores the keys and values of one request's tokens from `position` on, and attends to them and to all before.

    `memory` is [key or value, head, token, width], and the others are [token, head, width].
    """
    count, heads, _ = keys.shape
    for head in range(heads):
        for token in range(count):
            _remember(memory[0, head], memory[1, head], position + token, keys[token, head], values[token, head])
    groups = queries.shape[1] // heads
    tiles = -(-count * groups // TILE_ROWS)
    for task in prange(heads * tiles):
        head, tile = divmod(np.int64(task), tiles)
        rows = tile * count * groups // tiles, (tile + 1) * count * groups // tiles
        _attend_tile(out, queries, memory, head, rows, position, scale)


@helper
def _remember(keys: np.ndarray, values: np.ndarray, position: int, key: np.ndarray, value: np.ndarray) -> None:
    """Each block of PANEL tokens is stored as the panels that `multiply_tile` reads."""
    width, (block, place) = len(key), divmod(position, PANEL)
    key_panel = keys.view(np.uint32).reshape(-1, width // 2, PANEL)[block]
    key_panel[:, place] = key.view(np.uint32)
    value_pairs = values.view(np.uint32).reshape(-1, width)[position // 2]
    for at in range(width):  # The token after it gets no weight, but must not be a NaN.
        value_pairs[at] = value_pairs[at] & 0xFFFF | np.uint32(value[at]) << 16 if position % 2 else value[at]


@helper
def _attend_tile(
    out: np.ndarray,
    queries: np.ndarray,
    memory: np.ndarray,
    head: int,
    span: tuple[int, int],
    position: int,
    scale: float,
) -> None:
    """The queries that share the key head `head` are numbered token by token, and `span` is a range of them."""
    groups, width = queries.shape[1] // memory.shape[1], queries.shape[2]
    first, rows, length = span[0], span[1] - span[0], position + (span[1] - 1) // groups + 1
    room = -(-length // PANEL) * PANEL
    asked, sums = np.empty((rows, width), np.uint16), np.empty((rows, width), np.float32)
    scores, weights = np.empty((rows, room), np.float32), np.empty((rows, room), np.uint16)
    for row in range(rows):
        token, member = divmod(first + row, groups)
        for at in range(width):
            asked[row, at] = queries[token, head * groups + member, at]
    keys, values = address(memory[0, head]), address(memory[1, head])
    for token in range(0, room, PANEL):
        panel, into = keys + 2 * width * token, (address(scores) + 4 * token, 4 * room)
        multiply_tile(rows, width // 2, into, (address(asked), 2 * width), (panel, 4 * PANEL), (panel + AHEAD, LINE))
    for row in range(rows):
        scores[row, position + (first + row) // groups + 1 :] = LOWEST
    totals = [_exponentiate(weights[row], scores[row], scale) for row in range(rows)]
    for column in range(0, width, PANEL):
        panel, into = values + 4 * column, (address(sums) + 4 * column, 4 * width)
        left = (address(weights), 2 * room)
        multiply_tile(rows, -(-length // 2), into, left, (panel, 4 * width), (panel + AHEAD, LINE))
    for row in range(rows):
        (token, member), total = divmod(first + row, groups), totals[row]
        for at in range(width):
            out[token, head * groups + member, at] = rounded(sums[row, at] / total)


@helper
def _exponentiate(weights: np.ndarray, scores: np.ndarray, scale: float) -> np.float32:
    """exp(scale * (score - the highest)) of each, and their total. Unlike `exp`, this compiles to vectors."""
    highest, total, factor = _highest(scores), np.float32(0), np.float32(scale * LOG2_E)
    for at in range(len(scores)):
        power = max((scores[at] - highest) * factor, np.float32(-100))
        whole = np.floor(power)
        part = power - whole
        fraction = np.float32(1) + part * (C1 + part * (C2 + part * C3))
        weight = np.int32(np.float32(fraction).view(np.int32) + np.int32(np.int32(whole) << 23)).view(np.float32)
        weights[at] = rounded(weight)
        total += weight
    return total


@helper
def _highest(scores: np.ndarray) -> np.float32:
    """Only a maximum of integers compiles to vectors. Floats order as their bits, if negative ones are flipped."""
    bits, best = scores.view(np.int32), np.int32(-(2**31))
    for at in range(len(bits)):
        best = max(best, np.int32(bits[at] ^ (bits[at] >> 31 & 0x7FFFFFFF)))
    return np.int32(best ^ (best >> 31 & 0x7FFFFFFF)).view(np.float32)
