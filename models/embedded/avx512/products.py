"""Matrix products: with weights that are packed in panels, and with the output layer's plain rows."""

import numpy as np
from numba import prange

from strictcall.models.embedded.avx512.basics import AHEAD, address, helper, kernel, rounded
from strictcall.models.embedded.avx512.instructions import LINE, PANEL, TILE_ROWS, TILE_VECTORS, dots, multiply_tile

STREAM = PANEL // TILE_VECTORS


@kernel
def linear(out: np.ndarray, rows: np.ndarray, panels: np.ndarray, bias: np.ndarray) -> None:
    for index in prange(len(panels)):
        _times_panel(out, rows, panels[index], bias, np.int64(index) * PANEL)


@helper
def _times_panel(out: np.ndarray, rows: np.ndarray, panel: np.ndarray, bias: np.ndarray, column: np.int64) -> None:
    """The panel stays in the cache for all tiles of rows. Each fetches its share of the next panel."""
    sums = np.empty((TILE_ROWS, PANEL), np.float32)
    tiles, start, offsets = -(-len(rows) // TILE_ROWS), address(panel), bias[column:]
    for tile in range(tiles):
        first, last = tile * len(rows) // tiles, (tile + 1) * len(rows) // tiles
        ahead = start + (AHEAD if tiles == 1 else panel.nbytes + tile * panel.nbytes // tiles)
        into, left = (address(sums), 4 * PANEL), (address(rows[first]), rows.strides[0])
        multiply_tile(last - first, len(panel), into, left, (start, 4 * PANEL), (ahead, -(-LINE // tiles)))
        for row in range(last - first):
            results = out[first + row, column:]
            for at in range(PANEL):
                results[at] = rounded(sums[row, at] + offsets[at])


@kernel
def logits(out: np.ndarray, rows: np.ndarray, weight: np.ndarray, ids: np.ndarray) -> None:
    """out = rows @ weight[ids].T. The weight is not packed, so that it can be the embedding too."""
    for panel in prange(-(-len(ids) // PANEL)):
        _times_rows(out, rows, weight, ids, int(np.int64(panel)) * PANEL)


@helper
def _times_rows(out: np.ndarray, rows: np.ndarray, weight: np.ndarray, ids: np.ndarray, column: int) -> None:
    """The rows of one call of `dots` lie far apart, so that the memory is read in a few long streams."""
    sums = np.empty((len(rows), STREAM, TILE_VECTORS), np.float32)
    tiles, stride, final = -(-len(rows) // TILE_ROWS), weight.strides[0], len(ids) - 1
    addresses = [address(weight) + ids[min(column + at, final)] * stride for at in range(PANEL)]
    for at in range(min(STREAM, len(ids) - column)):
        rights = addresses[at], addresses[at + STREAM], addresses[at + 2 * STREAM], addresses[at + 3 * STREAM]
        for tile in range(tiles):
            first, last = tile * len(rows) // tiles, (tile + 1) * len(rows) // tiles
            ahead = AHEAD if tiles == 1 else stride + tile * stride // tiles
            into, left = (address(sums[first, at]), 4 * PANEL), (address(rows[first]), stride)
            dots(last - first, stride // LINE, into, left, rights, (ahead, -(-LINE // tiles)))
    for row in range(len(rows)):
        results = out[row, column:]
        for at in range(min(PANEL, len(results))):
            results[at] = rounded(sums[row, at % STREAM, at // STREAM])
