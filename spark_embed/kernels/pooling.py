"""Averages the vectors of each document's words."""

import numpy as np

from spark_embed.kernels.jit import kernel
from spark_embed.kernels.streams import DOCUMENT
from spark_embed.kernels.tile import add_row, prefetch_row

_AHEAD = 12


@kernel
def pool_documents(
    ids: np.ndarray, rows: np.ndarray, weights: np.ndarray, divisors: np.ndarray, is_damped: bool, means: np.ndarray
) -> np.ndarray:
    """Per document of a stream, the sum of its tokens' weights * rows over the sum of their divisors.

    `rows` is from `aligned_rows`. With `is_damped`, a word that occurs n times counts log10(n + 1) times.
    Returns which documents have a divisor above 0; only those get a row of `means`, in order.
    """
    base, span = np.int64(rows.ctypes.data), rows.strides[0]
    total, counts = np.zeros(rows.shape[1], np.float32), np.zeros(len(weights) * is_damped, np.int32)
    found = np.zeros(len(means), np.bool_)
    start = document = written = 0
    for stop in range(len(ids)):
        if ids[stop] >= 0 or not -ids[stop] & DOCUMENT:
            continue
        for word in ids[start : stop if is_damped else start]:
            if word >= 0:
                counts[word] += 1
        divisor = 0.0
        for at in range(start, stop):
            prefetch_row(base + ids[np.uint64(min(at + _AHEAD, len(ids) - 1))] * span, span)
            word, times = ids[np.uint64(at)], np.float32(1)
            if word >= 0 and is_damped:
                times, counts[word] = np.float32(np.log10(counts[word] + 1)), 0
            if word >= 0:
                divisor += times * divisors[word]
                add_row(np.int64(total.ctypes.data), base + word * span, times * weights[word], span)
        if divisor > 0:
            mean, scale = means[written], np.float32(divisor)
            for column in range(len(mean)):
                mean[column] = total[column] / scale
            found[document], written = True, written + 1
        total[:] = 0
        start, document = stop + 1, document + 1
    return found
