"""GloVe on tiles of the co-occurrence matrix.

Word ids are dealt round-robin into P groups, P a power of two. A tile holds the cells of one group of words and one of
contexts. A cell is 8 bytes: the word's and the context's place in their groups (uint16 each), then log x (float32).
"""

import numpy as np

from spark_embed.kernels.jit import kernel
from spark_embed.kernels.simd import LANES, STEP, WIDE, exp, fma, load, load_wide, splat, store, total
from spark_embed.kernels.tile import prefetch_row

GROUP_ROWS = 1 << 16
EXTRAS = 2  # after a stored row's vector: its bias and its AdaGrad sum
# AdaGrad adds up squared steps, which are about this share of the squared errors.
STEP_SHARE = 0.001
_CHUNK = 1024
_AHEAD = 4


@kernel
def deal_cells(words: np.ndarray, contexts: np.ndarray, logs: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Packs cells and sorts them by tile, word group first, for P = 2**bits. Also returns where each tile starts."""
    low = (1 << bits) - 1
    starts = np.zeros((1 << 2 * bits) + 1, np.int64)
    for cell in range(len(words)):
        starts[((words[cell] & low) << bits | contexts[cell] & low) + 1] += 1
    starts = np.cumsum(starts)
    cursors, cells = starts.copy(), np.empty(len(words), np.uint64)
    for cell in range(len(words)):
        tile = np.uint64((words[cell] & low) << bits | contexts[cell] & low)
        places = np.uint64(words[cell] >> bits | contexts[cell] >> bits << 16)
        cells[np.uint64(cursors[tile])] = places | np.uint64(np.float32(logs[cell]).view(np.uint32)) << np.uint64(32)
        cursors[tile] += 1
    return cells, starts


@kernel
def train_tile(
    cells: np.ndarray,
    words: np.ndarray,
    word_extras: np.ndarray,
    contexts: np.ndarray,
    context_extras: np.ndarray,
    dim: int,
    rate: float,
    log_x_max: float,
    alpha: float,
    decay: float,
) -> float:
    """One pass over a tile, in place. Returns the sum of f(x) (w·c + b + b' - log x)² / 2.

    The vectors come from `aligned_rows`. Each row has one AdaGrad sum, of the squared errors that it met.
    `decay` adds f(x) decay (|w|² + |c|²) / 2 to a cell's cost.
    """
    places, logs = cells.view(np.uint16), cells.view(np.float32)
    word_base, context_base, stride = np.int64(words.ctypes.data), np.int64(contexts.ctypes.data), words.strides[0]
    span, eta, unit = (dim + LANES - 1) // LANES * STEP, np.float32(rate), np.float32(1)
    weights = np.zeros(_CHUNK, np.float32)
    cost = 0.0
    for first in range(0, len(cells), _CHUNK):
        size = min(_CHUNK, len(cells) - first)
        for index in range(size):
            weights[index] = min(np.float32(alpha) * (logs[2 * (first + index) + 1] - np.float32(log_x_max)), 0)
        for at in range(0, 4 * _CHUNK, 4 * WIDE):
            store(weights.ctypes.data, at, exp(load_wide(weights.ctypes.data, at)))
        chunk_cost = np.float32(0)
        for index in range(size):
            cell, soon = np.uint64(first + index), np.uint64(min(first + index + _AHEAD, len(cells) - 1))
            four, one = np.uint64(4), np.uint64(1)
            prefetch_row(word_base + np.int64(places[four * soon]) * stride, span)
            prefetch_row(context_base + np.int64(places[four * soon + one]) * stride, span)
            word, context = places[four * cell], places[four * cell + one]
            word_row, context_row = word_base + np.int64(word) * stride, context_base + np.int64(context) * stride
            dots, at = splat(0.0), 0
            while at < span:
                dots = fma(load(word_row, at), load(context_row, at), dots)
                at += STEP
            word_sum, context_sum = word_extras[word, 1], context_extras[context, 1]
            word_rate = eta / np.sqrt(unit + np.float32(STEP_SHARE) * word_sum)
            context_rate = eta / np.sqrt(unit + np.float32(STEP_SHARE) * context_sum)
            shrinking = weights[index] * np.float32(decay)
            word_keeps, context_keeps = unit - shrinking * word_rate, unit - shrinking * context_rate
            residual = total(dots) + (word_extras[word, 0] + context_extras[context, 0] - logs[cell + cell + one])
            error = weights[index] * residual
            chunk_cost += error * residual
            at = 0
            while at < span:
                word_slice, context_slice = load(word_row, at), load(context_row, at)
                store(word_row, at, fma(context_slice, -error * word_rate, word_slice * word_keeps))
                store(context_row, at, fma(word_slice, -error * context_rate, context_slice * context_keeps))
                at += STEP
            word_extras[word, 0] -= error * word_rate
            context_extras[context, 0] -= error * context_rate
            word_extras[word, 1], context_extras[context, 1] = word_sum + error * error, context_sum + error * error
        cost += float(chunk_cost)
    return cost / 2
