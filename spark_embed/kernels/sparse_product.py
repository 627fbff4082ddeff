"""Sparse matrices as three arrays of cells (rows, columns, values), by row."""

import numpy as np

from spark_embed.kernels.jit import kernel
from spark_embed.kernels.tile import add_row, prefetch_row

PANEL_BITS = 10  # the dense rows of a panel of columns fit the second-level cache
_AHEAD = 8


@kernel
def by_panel(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, first_row: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells sorted by panel of columns, and still by row within one. Rows are counted from `first_row`."""
    starts = np.zeros((width >> PANEL_BITS) + 2, np.int64)
    for column in columns:
        starts[(column >> PANEL_BITS) + 1] += 1
    starts = np.cumsum(starts)
    result = np.empty(len(rows), np.uint16), np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
    for cell in range(len(rows)):
        at = starts[columns[cell] >> PANEL_BITS]
        starts[columns[cell] >> PANEL_BITS] += 1
        result[0][at], result[1][at], result[2][at] = rows[cell] - first_row, columns[cell], values[cell]
    return result


@kernel
def add_product(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, result: np.ndarray
) -> None:
    """result += sparse @ dense, both from `aligned_rows`. Swap rows and columns for the transpose."""
    source, target, span = np.int64(dense.ctypes.data), np.int64(result.ctypes.data), dense.strides[0]
    for cell in range(len(values)):
        soon = np.uint64(min(cell + _AHEAD, len(values) - 1))
        prefetch_row(source + columns[soon] * span, 128)
        prefetch_row(target + rows[soon] * span, 128)
        add_row(target + rows[cell] * span, source + columns[cell] * span, values[cell], span)
