"""One step of negative sampling: a few input rows against a few output rows. All three word2vec methods use it.

In NumPy, with the target first among the outputs:

    gradient = rate * (labels - sigmoid(inputs @ outputs.T))
    inputs, outputs = inputs + gradient @ outputs, outputs + gradient.T @ inputs

Rows are given by address. Outputs come in groups of six, which with their sums fill sixteen registers. A row of
zeros fills any gap: it scores 0, moves nothing, and adds exactly nothing to the excess loss.
"""

from typing import Any

import numpy as np

from spark_embed.kernels.jit import inlined
from spark_embed.kernels.simd import (
    STEP,
    WIDE,
    add_products,
    add_to,
    cross,
    exp,
    hidden,
    load,
    load_wide,
    log2,
    prefetch,
    splat,
    store,
    sums,
)

GROUP = 6
# A wide vector holds the scores of two inputs against a group. The sign is -1 where the label is 1.
SIGNS = np.ones((2, WIDE), np.float32)
SIGNS[0, [0, GROUP]] = -1
_ZEROS = (0.0,) * GROUP


@inlined
def group_at(values: np.ndarray, start: int) -> tuple[Any, ...]:
    at = np.uint64(start)
    one = np.uint64(1)
    two, four = at + one + one, at + np.uint64(4)
    return values[at], values[at + one], values[two], values[two + one], values[four], values[four + one]


@inlined
def _dots(inputs: Any, outputs: Any, zeros: Any, span: int) -> Any:
    dots, at = splat(zeros), 0
    while at < span:
        dots = add_products(outputs, at, load(inputs, at), dots)
        at = hidden(at + STEP)
    return sums(dots)


@inlined
def score(inputs: np.ndarray, count: int, outputs: Any, span: int, signs: int, rate: float, gradients: int) -> Any:
    """Writes a wide vector of gradients per two inputs at `gradients`. Returns the loss above one bit per score.

    `span` is a row's length in bytes.
    """
    for pair in range(count >> 1):
        both = inputs[2 * pair], inputs[2 * pair + 1]
        store(gradients, pair * 4 * WIDE, _dots(both, outputs, _ZEROS + _ZEROS, span))
    if count & 1:
        store(gradients, (count >> 1) * 4 * WIDE, _dots((inputs[count - 1],), outputs, _ZEROS, span))
    # A loop of its own, so that the long chains of several sigmoids overlap.
    sign = load_wide(signs, 0)
    excess = sign * 0.0
    for pair in range((count + 1) >> 1):
        wrong_odds = exp(load_wide(gradients, pair * 4 * WIDE) * sign)
        all_odds = wrong_odds + 1.0
        store(gradients, pair * 4 * WIDE, wrong_odds * (sign * -rate) / all_odds)
        excess = excess + (log2(all_odds) - 1.0)
    return excess


@inlined
def update(
    sources: np.ndarray, targets: np.ndarray, count: int, outputs: Any, paces: Any, span: int, gradients: int
) -> None:
    """Moves the outputs by the `sources` and adds the inputs' gradient to `targets`, in one sweep.

    Each output's move is scaled by its pace.
    """
    at = 0
    while at < span:
        slices, moves = load(outputs, at), splat(_ZEROS)
        for index in range(count):
            gradient = gradients + 4 * (WIDE * (index >> 1) + GROUP * (index & 1))
            moved, moves = cross(gradient, slices, load(targets[index], at), load(sources[index], at), moves)
            store(targets[index], at, moved)
        add_to(outputs, at, paces, moves)
        at = hidden(at + STEP)


@inlined
def copy_row(target: int, source: int, span: int) -> None:
    at = 0
    while at < span:
        store(target, at, load(source, at))
        at = hidden(at + STEP)


@inlined
def add_row(target: int, source: int, scale: float, span: int) -> None:
    at = 0
    while at < span:
        add_to(target, at, scale, load(source, at))
        at = hidden(at + STEP)


@inlined
def pool_rows(slot: int, origin: int, rows: np.ndarray, start: int, stop: int, span: int) -> None:
    """Writes the mean of some rows at both `slot` and `origin`. All are padded to whole cache lines."""
    share, at = np.float32(1) / np.float32(stop - start), 0
    while at < span:
        summed, index = load_wide(rows[np.uint64(start)], at), start + 1
        while index < stop:
            summed, index = summed + load_wide(rows[np.uint64(index)], at), hidden(index + 1)
        store((slot, origin), at, summed * share)
        at = hidden(at + 4 * WIDE)


@inlined
def spread_gain(slot: int, origin: int, rows: np.ndarray, paces: np.ndarray, start: int, stop: int, span: int) -> None:
    """Adds what the slot has gained since `pool_rows` to each of the rows, at its pace."""
    at = 0
    while at < span:
        gain, index = load_wide(slot, at) - load_wide(origin, at), start
        while index < stop:
            add_to(rows[np.uint64(index)], at, paces[np.uint64(index)], gain)
            index = hidden(index + 1)
        at = hidden(at + 4 * WIDE)


@inlined
def prefetch_row(row: Any, span: int) -> None:
    at = 0
    while at < span:
        prefetch(row, at)
        at += 4 * WIDE
