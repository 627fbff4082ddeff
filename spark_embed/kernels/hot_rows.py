"""The rows that are used so often that threads would pass them to and fro. docs/merge.md gives the reasons.

A thread trains a piece of text on its own copies of them, and then adds its part of their gain to the model.
"""

from typing import NamedTuple

import numpy as np

from spark_embed.kernels.jit import inlined, kernel
from spark_embed.kernels.objective import Objective, extra_range
from spark_embed.kernels.simd import hidden
from spark_embed.kernels.tile import pool_rows, spread_gain

MOST_BYTES = 1 << 21  # of one thread's copies
FEWEST_IN_PIECE = 4  # uses of a row: with fewer, copying it costs more than sharing it
FEWEST_IN_RUN = 2000  # uses of a row by each thread, whose text alone must be enough to learn it


class HotRows(NamedTuple):
    rows: np.ndarray  # int32
    places: np.ndarray  # int16 per row of the model: where it is among `rows`, or -1; empty if none is hot
    weights: np.ndarray  # float32 per hot row: the part of a copy's gain that the model takes


NO_HOT_ROWS = HotRows(np.empty(0, np.int32), np.empty(0, np.int16), np.empty(0, np.float32))


def hot_rows(
    model: np.ndarray, objective: Objective, sample: np.ndarray, threads: int, piece: int, run: int
) -> HotRows:
    """Judged by a `sample` of tokens. A `piece` and the whole `run` have so many tokens."""
    uses = np.zeros(len(model), np.float32)
    _count_uses(sample, objective, uses)
    if len(objective.paces):
        uses *= objective.paces
    rows = np.flatnonzero(uses >= len(sample) * max(FEWEST_IN_PIECE / piece, FEWEST_IN_RUN * threads / run))
    rows = np.sort(rows[np.argsort(-uses[rows])[: MOST_BYTES // model.strides[0]]]).astype(np.int32)
    if not len(rows):
        return NO_HOT_ROWS
    places = np.full(len(model), -1, np.int16)
    places[rows] = np.arange(len(rows))
    return HotRows(rows, places, np.full(len(rows), 1 / threads, np.float32))


@kernel
def _count_uses(tokens: np.ndarray, objective: Objective, uses: np.ndarray) -> None:
    for word in tokens:
        if word >= 0:
            kept = np.float32(objective.keep[min(word, len(objective.keep) - 1)] / 2**32)
            uses[word] += kept
            uses[len(objective.noise) + word] += kept
            for index in range(*extra_range(objective, word)):
                uses[objective.extra_rows[index]] += kept


@inlined
def address_of(row: int, model: np.ndarray, hot: HotRows, copies: int) -> int:
    """Of the thread's copy if the row is hot, and otherwise of the row itself."""
    place = np.int64(hot.places[np.uint64(row)]) if len(hot.places) else -1
    shared, own = np.int64(model.ctypes.data) + row * model.strides[0], copies + place * model.strides[0]
    return own + ((shared - own) & hidden(place >> 63))  # a branch would be mispredicted


@inlined
def take_copies(addresses: np.ndarray, copies: int, stride: int) -> None:
    """Copies the rows at these addresses twice: to train, and behind those, to tell their gain."""
    for place in range(len(addresses)):
        copy = copies + place * stride
        pool_rows(copy, copy + len(addresses) * stride, addresses, place, place + 1, stride)


@inlined
def add_gains(addresses: np.ndarray, weights: np.ndarray, copies: int, stride: int) -> None:
    for place in range(len(addresses)):
        copy = copies + place * stride
        spread_gain(copy, copy + len(addresses) * stride, addresses, weights, place, place + 1, stride)
