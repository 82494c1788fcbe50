"""Matrix products and attention over arrays of bfloat16, which NumPy holds as uint16. Sums are float32."""

import numpy as np
from numba import njit, prange

from strictcall.grammars.kernel_cache import cached_njit
from strictcall.models.embedded.avx512.instructions import DOTS, LINE, PANEL, TILE_ROWS, dots, multiply_tile

AHEAD = 1024  # Bytes between what is prefetched and what is read.
LOWEST = -1e30
LOG2_E = 1.4426950408889634
C1, C2, C3 = map(np.float32, (0.69583, 0.22606, 0.07802))  # 2 ** x on [0, 1] to 4 digits; bfloat16 keeps fewer than 3.

_inline = njit(inline="always", fastmath=True)
_helper = njit(fastmath=True, error_model="numpy")
_kernel = cached_njit(nogil=True, parallel=True, fastmath=True, error_model="numpy")


@_inline
def _address(array: np.ndarray) -> np.int64:
    return np.int64(array.ctypes.data)


@_inline
def _rounded(number: np.float32) -> np.uint16:
    """To the nearest bfloat16, and at a tie to the even one."""
    bits = np.float32(number).view(np.uint32)
    return np.uint16(np.uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@_kernel
def linear(out: np.ndarray, rows: np.ndarray, panels: np.ndarray, bias: np.ndarray) -> None:
    for index in prange(len(panels)):
        _times_panel(out, rows, panels[index], bias, np.int64(index) * PANEL)


@_helper
def _times_panel(out: np.ndarray, rows: np.ndarray, panel: np.ndarray, bias: np.ndarray, column: np.int64) -> None:
    """The panel stays in the cache for all tiles of rows. Each fetches its share of the next panel."""
    sums = np.empty((TILE_ROWS, PANEL), np.float32)
    tiles, start, offsets = -(-len(rows) // TILE_ROWS), _address(panel), bias[column:]
    for tile in range(tiles):
        first, last = tile * len(rows) // tiles, (tile + 1) * len(rows) // tiles
        ahead = start + (AHEAD if tiles == 1 else panel.nbytes + tile * panel.nbytes // tiles)
        into, left = (_address(sums), 4 * PANEL), (_address(rows[first]), rows.strides[0])
        multiply_tile(last - first, len(panel), into, left, (start, 4 * PANEL), (ahead, -(-LINE // tiles)))
        for row in range(last - first):
            results = out[first + row, column:]
            for at in range(PANEL):
                results[at] = _rounded(sums[row, at] + offsets[at])


@_kernel
def logits(out: np.ndarray, rows: np.ndarray, weight: np.ndarray, ids: np.ndarray) -> None:
    """out = rows @ weight[ids].T. The weight is not packed, so that it can be the embedding too."""
    start, stride = _address(weight), weight.strides[0]
    for group in prange(-(-len(ids) // DOTS)):
        at = int(np.int64(group)) * DOTS
        final = min(at + DOTS, len(ids)) - 1
        a, b, c, d = ids[at], ids[min(at + 1, final)], ids[min(at + 2, final)], ids[final]
        rights = (start + a * stride, start + b * stride, start + c * stride, start + d * stride)
        for row in range(len(rows)):
            ahead = rights[3] + stride + row * DOTS * stride // len(rows)
            sums = dots(stride // LINE, _address(rows) + row * stride, rights, (ahead, -(-LINE // len(rows))))
            for each in range(final + 1 - at):
                out[row, at + each] = _rounded(sums[each])


@_kernel
def attend(
    out: np.ndarray, queries: np.ndarray, news: np.ndarray, memory: np.ndarray, span: tuple[int, int, int], scale: float
) -> None:
    """Stores one request's new keys and values, and attends to them and to all before.

    `queries` and `out` are [head, token and member of the head's group, width], and `news` and `memory` are [key or
    value, head, token, width]. `span` is the request's first token in this pass, its number of tokens and its position.
    """
    first, count, position = span
    heads, groups = len(queries), queries.shape[1] // news.shape[2]
    for head in prange(heads):
        for token in range(count):
            _remember(memory[0, head], memory[1, head], position + token, news[:, head, first + token])
    tiles = -(-count * groups // TILE_ROWS)
    for task in prange(heads * tiles):
        head, tile = divmod(np.int64(task), tiles)
        low, high = tile * count * groups // tiles, (tile + 1) * count * groups // tiles
        rows = slice(first * groups + low, first * groups + high)
        place = position * groups + low
        _attend_tile(out[head, rows], queries[head, rows], memory[0, head], memory[1, head], place, groups, scale)


@_helper
def _remember(keys: np.ndarray, values: np.ndarray, position: int, new: np.ndarray) -> None:
    """Each block of PANEL tokens is stored as the panels that `multiply_tile` reads."""
    width, (block, place) = keys.shape[1], divmod(position, PANEL)
    key_panel = keys.reshape(-1, width // 2, PANEL, 2)[block]
    value_pair = values.reshape(-1, width, 2)[position // 2]
    for at in range(width):
        key_panel[at // 2, place, at % 2] = new[0, at]
        value_pair[at, 1] = 0  # The token after it gets no weight, but must not be a NaN.
        value_pair[at, position % 2] = new[1, at]


@_helper
def _attend_tile(
    out: np.ndarray, queries: np.ndarray, keys: np.ndarray, values: np.ndarray, place: int, groups: int, scale: float
) -> None:
    """Row `row` belongs to the token at `(place + row) // groups`."""
    rows, width = queries.shape
    length = (place + rows - 1) // groups + 1
    room = -(-length // PANEL) * PANEL
    scores, weights = np.empty((rows, room), np.float32), np.empty((rows, room), np.uint16)
    for token in range(0, room, PANEL):
        panel, into = _address(keys[token]), (_address(scores) + 4 * token, 4 * room)
        multiply_tile(rows, width // 2, into, (_address(queries), 2 * width), (panel, 4 * PANEL), (panel + AHEAD, LINE))
    for row in range(rows):
        scores[row, (place + row) // groups + 1 :] = LOWEST
    totals = [_exponentiate(weights[row], scores[row], scale) for row in range(rows)]
    sums = np.empty((rows, width), np.float32)
    for column in range(0, width, PANEL):
        panel, into = _address(values) + 4 * column, (_address(sums) + 4 * column, 4 * width)
        left = (_address(weights), 2 * room)
        multiply_tile(rows, -(-length // 2), into, left, (panel, 4 * width), (panel + AHEAD, LINE))
    for row in range(rows):
        for at in range(width):
            out[row, at] = _rounded(sums[row, at] / totals[row])


@_helper
def _exponentiate(weights: np.ndarray, scores: np.ndarray, scale: float) -> np.float32:
    """exp(scale * (score - the highest)) of each, and their total. Unlike `exp`, this compiles to vectors."""
    highest, total, factor = _highest(scores), np.float32(0), np.float32(scale * LOG2_E)
    for at in range(len(scores)):
        power = max((scores[at] - highest) * factor, np.float32(-100))
        whole = np.floor(power)
        part = power - whole
        fraction = np.float32(1) + part * (C1 + part * (C2 + part * C3))
        weight = np.int32(np.float32(fraction).view(np.int32) + np.int32(np.int32(whole) << 23)).view(np.float32)
        weights[at] = _rounded(weight)
        total += weight
    return total


@_helper
def _highest(scores: np.ndarray) -> np.float32:
    """Only a maximum of integers compiles to vectors. Floats order as their bits, if negative ones are flipped."""
    bits, best = scores.view(np.int32), np.int32(-(2**31))
    for at in range(len(bits)):
        best = max(best, np.int32(bits[at] ^ (bits[at] >> 31 & 0x7FFFFFFF)))
    return np.int32(best ^ (best >> 31 & 0x7FFFFFFF)).view(np.float32)
