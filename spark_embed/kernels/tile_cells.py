"""A sparse matrix in tiles.

Rows are dealt round-robin into groups, a power of two of them, and so are columns. A tile holds the cells of one group
of each. A cell is 8 bytes: its row's and its column's place in their groups (uint16 each), then its value (float32).
"""

import numpy as np

from spark_embed.kernels.jit import inlined, kernel
from spark_embed.kernels.tile import add_row, prefetch_row

GROUP_ROWS = 1 << 16
_AHEAD = 8


@inlined
def packed_cell(places: int, value: float) -> np.uint64:
    return np.uint64(places) | np.uint64(np.float32(value).view(np.uint32)) << np.uint64(32)


@kernel
def deal_cells(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, row_bits: int, column_bits: int
) -> tuple[np.ndarray, np.ndarray]:
    """Packs cells and sorts them by tile, row group first, for 2**bits groups. Also returns where each tile starts."""
    low_row, low_column = (1 << row_bits) - 1, (1 << column_bits) - 1
    starts = np.zeros((1 << row_bits + column_bits) + 1, np.int64)
    for cell in range(len(rows)):
        starts[((rows[cell] & low_row) << column_bits | columns[cell] & low_column) + 1] += 1
    starts = np.cumsum(starts)
    cursors, cells = starts.copy(), np.empty(len(rows), np.uint64)
    for cell in range(len(rows)):
        tile = np.uint64((rows[cell] & low_row) << column_bits | columns[cell] & low_column)
        places = rows[cell] >> row_bits | columns[cell] >> column_bits << 16
        cells[np.uint64(cursors[tile])] = packed_cell(places, values[cell])
        cursors[tile] += 1
    return cells, starts


@kernel
def add_product(cells: np.ndarray, is_transposed: bool, dense: np.ndarray, result: np.ndarray) -> None:
    """result += tile @ dense, or the tile's transpose @ dense. Both come from `aligned_rows`."""
    places, values = cells.view(np.uint16), cells.view(np.float32)
    source, target, span = np.int64(dense.ctypes.data), np.int64(result.ctypes.data), dense.strides[0]
    written, read = np.uint64(is_transposed), np.uint64(not is_transposed)
    for cell in range(len(cells)):
        now, soon = np.uint64(4 * cell), np.uint64(4 * min(cell + _AHEAD, len(cells) - 1))
        prefetch_row(source + np.int64(places[soon + read]) * span, 128)
        prefetch_row(target + np.int64(places[soon + written]) * span, 128)
        row, other = np.int64(places[now + written]), np.int64(places[now + read])
        add_row(target + row * span, source + other * span, values[np.uint64(2 * cell + 1)], span)
