"""GloVe on one tile of the co-occurrence matrix, whose cells hold log x. `tile_cells.py` has their layout."""

import numpy as np

from spark_embed.kernels.jit import inlined, kernel
from spark_embed.kernels.random import below, draw
from spark_embed.kernels.simd import LANES, STEP, WIDE, exp, fma, load, load_wide, splat, store, total
from spark_embed.kernels.tile import prefetch_row
from spark_embed.kernels.tile_cells import packed_cell

EXTRAS = 2  # after a stored row's vector: its bias and its AdaGrad sum
# AdaGrad adds up squared steps, which are about this share of the squared errors.
STEP_SHARE = 0.001
_CHUNK = 1024
_AHEAD = 4
_SLOTS_PER_CELL = 8


@inlined
def _slot(places: np.uint32, slots: int) -> np.uint64:
    return np.uint64(below(np.uint64(places) * np.uint64(0x9E3779B97F4A7C15), slots))


@kernel
def draw_empty_cells(cells: np.ndarray, log_x: float, seed: int, visit: int) -> np.ndarray:
    """Pairs each cell's word with another cell's context, and gives the pairs that the tile lacks the value `log_x`.

    The cells must be in random order. A hash table of marks tells what the tile has, so a few empty cells are missed.
    Each number `visit` gives other pairs.
    """
    places, slots = cells.view(np.uint32), min(_SLOTS_PER_CELL * len(cells), 1 << 32)
    is_taken = np.zeros(slots, np.bool_)
    for cell in range(len(cells)):
        is_taken[_slot(places[np.uint64(2 * cell)], slots)] = True
    empty, found, other = np.empty(len(cells), np.uint64), 0, below(draw(seed, visit), len(cells))
    for cell in range(len(cells)):
        pair = np.uint32(places[np.uint64(2 * cell)] & 0xFFFF | places[np.uint64(2 * other)] & 0xFFFF0000)
        empty[np.uint64(found)] = packed_cell(pair, log_x)
        found += not is_taken[_slot(pair, slots)]
        other = other + 1 if other + 1 < len(cells) else 0
    return empty[:found]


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
    most_weight: float,
    is_ceiling: bool,
) -> float:
    """One pass over a tile, in place. Returns the sum of f(x) (w·c + b + b' - log x)² / 2.

    The vectors come from `aligned_rows`. Each row has one AdaGrad sum, of the squared errors that it met.
    `decay` adds f(x) decay (|w|² + |c|²) / 2 to a cell's cost. f(x) rises to `most_weight`.
    If x is a ceiling, a cell that is predicted below it costs nothing.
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
            residual = total(dots) + (word_extras[word, 0] + context_extras[context, 0] - logs[cell + cell + one])
            if is_ceiling and residual <= 0:
                continue
            weight = weights[index] * np.float32(most_weight)
            word_sum, context_sum = word_extras[word, 1], context_extras[context, 1]
            word_rate = eta / np.sqrt(unit + np.float32(STEP_SHARE) * word_sum)
            context_rate = eta / np.sqrt(unit + np.float32(STEP_SHARE) * context_sum)
            shrinking = weight * np.float32(decay)
            word_keeps, context_keeps = unit - shrinking * word_rate, unit - shrinking * context_rate
            error = weight * residual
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
