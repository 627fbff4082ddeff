"""Takes a worker's changes out of its model, and weighs the sum of all workers' changes. See docs/merge.md."""

import numpy as np

from spark_embed.kernels.jit import inlined, kernel


@inlined
def _to_half(value: np.float32) -> np.uint32:
    """bfloat16: the upper half of a float32, rounded."""
    return (np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16)


@inlined
def _from_half(half: np.uint16) -> np.float32:
    return np.uint32(np.uint32(half) << np.uint32(16)).view(np.float32)


@kernel
def halved(values: np.ndarray) -> np.ndarray:
    """Flat float32 values as bfloat16."""
    halves = np.empty(len(values), np.uint16)
    for index in range(len(values)):
        halves[index] = _to_half(values[index])
    return halves


@kernel
def fill_block(model: np.ndarray, base: np.ndarray, block: int, blocks: int) -> None:
    """Sets a block's rows of `model` to the bfloat16 `base`."""
    for place in range(len(base)):
        row, halves = model[place * blocks + block], base[place]
        for column in range(len(halves)):
            row[column] = _from_half(halves[column])


@kernel
def take_changes(
    model: np.ndarray, base: np.ndarray, block: int, blocks: int, updates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A block's updated rows: their places in it, their `updates`, and `model - base`; bfloat16, as `base` is.

    Puts `model` back to `base` and `updates` to zero, for the next worker.
    """
    places = np.flatnonzero(updates[block::blocks]).astype(np.int32)
    scores, changes = np.empty(len(places), np.float32), np.empty((len(places), base.shape[1]), np.uint16)
    for index, place in enumerate(places):
        row = place * blocks + block
        scores[index], updates[row] = updates[row], 0
        trained, before, change = model[row], base[place], changes[index]
        for column in range(len(before)):
            change[column] = _to_half(trained[column] - _from_half(before[column]))
        for column in range(len(before)):
            trained[column] = _from_half(before[column])
    return places, scores, changes


@kernel
def add_changes(
    places: np.ndarray,
    scores: np.ndarray,
    changes: np.ndarray,
    sums: np.ndarray,
    updates: np.ndarray,
    workers: np.ndarray,
) -> None:
    """Adds one worker's `take_changes`, flat, to a block's `sums`, `updates` and number of `workers` per row."""
    width = sums.shape[1]
    for index, place in enumerate(places):
        updates[place] += scores[index]
        workers[place] += 1
        total, change = sums[place], changes[index * width : (index + 1) * width]
        for column in range(width):
            total[column] += _from_half(change[column])


@inlined
def _mean_decay(x: np.float32) -> np.float32:
    """(1 - exp(-x)) / x within 1%, as a fraction of polynomials, which vectorises and is exact at 0 and infinity."""
    top = np.float32(1) + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24)))
    return top / (np.float32(1) + x * top)


@kernel
def weigh_directions(sums: np.ndarray, exposures: np.ndarray, workers: np.ndarray, curvatures: np.ndarray) -> None:
    """Scales sums[row, direction] by (1 - exp(-Nλ)) / (N (1 - exp(-λ))), with λ = exposure * curvature / N."""
    for row in range(len(sums)):
        values, count = sums[row], workers[row]
        each = np.float32(exposures[row] / count)
        for direction in range(len(curvatures)):
            depth = min(each * curvatures[direction], np.float32(50))
            values[direction] *= _mean_decay(count * depth) / _mean_decay(depth)
