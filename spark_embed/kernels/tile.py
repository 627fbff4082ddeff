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
    accumulate,
    add_to,
    exp,
    fma,
    load,
    load_splat,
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
_OFFSETS = tuple(range(0, 4 * GROUP, 4))


@inlined
def group_at(values: np.ndarray, start: int) -> tuple[Any, ...]:
    at = np.uint64(start)
    one = np.uint64(1)
    two, four = at + one + one, at + np.uint64(4)
    return values[at], values[at + one], values[two], values[two + one], values[four], values[four + one]


@inlined
def score(inputs: np.ndarray, count: int, outputs: Any, span: int, signs: int, rate: float, gradients: int) -> Any:
    """Writes a wide vector of gradients per two inputs at `gradients`. Returns the loss above one bit per score.

    `inputs[count]` must be a row of zeros. `span` is a row's length in bytes.
    """
    pairs = (count + 1) >> 1
    for pair in range(pairs):
        first, second = inputs[2 * pair], inputs[2 * pair + 1]
        first_dots = second_dots = splat(_ZEROS)
        at = 0
        while at < span:
            slices = load(outputs, at)
            first_dots = fma(slices, load(first, at), first_dots)
            second_dots = fma(slices, load(second, at), second_dots)
            at += STEP
        store(gradients, pair * 4 * WIDE, sums(first_dots + second_dots))
    # A loop of its own, so that the long chains of several sigmoids overlap.
    sign = load_wide(signs, 0)
    excess = sign * 0.0
    for pair in range(pairs):
        wrong_odds = exp(load_wide(gradients, pair * 4 * WIDE) * sign)
        all_odds = wrong_odds + 1.0
        store(gradients, pair * 4 * WIDE, wrong_odds * (sign * -rate) / all_odds)
        excess = excess + (log2(all_odds) - 1.0)
    return excess


@inlined
def update(
    sources: np.ndarray, targets: np.ndarray, count: int, outputs: Any, paces: Any, span: int, gradients: int, soon: Any
) -> None:
    """Moves the outputs by the `sources` and adds the inputs' gradient to `targets`, in one sweep.

    Each output's move is scaled by its pace. The rows `soon` are fetched meanwhile.
    """
    at = 0
    while at < span:
        prefetch(soon, at)
        slices = load(outputs, at)
        moves = splat(_ZEROS)
        for index in range(count):
            gradient = load_splat(gradients + 4 * (WIDE * (index >> 1) + GROUP * (index & 1)), _OFFSETS)
            moves = fma(gradient, load(sources[index], at), moves)
            store(targets[index], at, accumulate(gradient, slices, load(targets[index], at)))
        add_to(outputs, at, paces, moves)
        at += STEP


@inlined
def copy_row(target: int, source: int, scale: float, span: int) -> None:
    at = 0
    while at < span:
        store(target, at, load(source, at) * scale)
        at += STEP


@inlined
def add_row(target: int, source: int, scale: float, span: int) -> None:
    at = 0
    while at < span:
        add_to(target, at, scale, load(source, at))
        at += STEP


@inlined
def average_rows(target: int, rows: np.ndarray, start: int, stop: int, span: int) -> None:
    share = np.float32(1) / np.float32(stop - start)
    at = 0
    while at < span:
        summed = load(rows[start], at)
        for index in range(start + 1, stop):
            summed = summed + load(rows[np.uint64(index)], at)
        store(target, at, summed * share)
        at += STEP


@inlined
def prefetch_row(row: int, span: int) -> None:
    at = 0
    while at < span:
        prefetch(row, at)
        at += 4 * WIDE
