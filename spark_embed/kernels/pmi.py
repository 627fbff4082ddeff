"""Positive pointwise mutual information of a sparse matrix of counts."""

import numpy as np

from spark_embed.kernels.jit import kernel


def smoothed_shares(totals: np.ndarray, exponent: float) -> np.ndarray:
    """P(context), with the totals raised to a power that favours rare contexts."""
    return totals**exponent / max((totals**exponent).sum(), np.finfo(float).tiny)


def positive_pmi(
    rows: np.ndarray, columns: np.ndarray, counts: np.ndarray, context_shares: np.ndarray, shift: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positive cells of log2(P(column | row) / P(column) / shift), given whole rows."""
    rows, columns, ratios = _ratios_above_one(rows, columns, counts, context_shares * shift)
    return rows, columns, np.log2(ratios, out=ratios)


@kernel
def _ratios_above_one(
    rows: np.ndarray, columns: np.ndarray, counts: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept_rows, kept_columns = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    ratios = np.empty(len(rows), np.float32)
    start = size = 0
    while start < len(rows):
        stop, total = start, 0.0
        while stop < len(rows) and rows[stop] == rows[start]:
            total += counts[stop]
            stop += 1
        for cell in range(start, stop):
            ratio = np.float32(counts[cell] / (total * expected[columns[cell]]))
            kept_rows[size], kept_columns[size], ratios[size] = rows[cell], columns[cell], ratio
            size += int(ratio > 1)
        start = stop
    return kept_rows[:size], kept_columns[:size], ratios[:size]
