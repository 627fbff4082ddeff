"""Moves rows and their deltas in half precision, and weighs the sum of a round's deltas. See docs/merge.md."""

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
def halved_rows(block: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Some rows of a float32 matrix, as bfloat16."""
    halves = np.empty((len(places), block.shape[1]), np.uint16)
    for index, place in enumerate(places):
        row, halved = block[place], halves[index]
        for column in range(len(row)):
            halved[column] = _to_half(row[column])
    return halves


@kernel
def fill_rows(model: np.ndarray, rows: np.ndarray, halves: np.ndarray) -> None:
    """Sets some rows of `model` to the bfloat16 `halves`."""
    for index, number in enumerate(rows):
        row, halved = model[number], halves[index]
        for column in range(len(halved)):
            row[column] = _from_half(halved[column])


@kernel
def deltas_of(model: np.ndarray, rows: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """How far some rows have moved since `fill_rows`, as bfloat16."""
    deltas = np.empty(halves.shape, np.uint16)
    for index, number in enumerate(rows):
        trained, before, delta = model[number], halves[index], deltas[index]
        for column in range(len(before)):
            delta[column] = _to_half(trained[column] - _from_half(before[column]))
    return deltas


@kernel
def add_deltas(
    places: np.ndarray,
    slopes: np.ndarray,
    deltas: np.ndarray,
    sums: np.ndarray,
    slope_sums: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Adds one share's deltas and slopes to a block's sums, and counts the `shares` that moved each row."""
    for index, place in enumerate(places):
        if slopes[index]:
            slope_sums[place] += slopes[index]
            shares[place] += 1
            total, delta = sums[place], deltas[index]
            for column in range(len(delta)):
                total[column] += _from_half(delta[column])


@inlined
def _mean_decay(x: np.float32) -> np.float32:
    """(1 - exp(-x)) / x within 1%, as a fraction of polynomials, which vectorises and is exact at 0 and infinity."""
    top = np.float32(1) + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24)))
    return top / (np.float32(1) + x * top)


@kernel
def weigh_directions(sums: np.ndarray, exposures: np.ndarray, shares: np.ndarray, curvatures: np.ndarray) -> None:
    """Scales sums[row, direction] by (1 - exp(-Nλ)) / (N (1 - exp(-λ))), with λ = exposure * curvature / N."""
    for row in range(len(sums)):
        values, count = sums[row], shares[row]
        each = np.float32(exposures[row] / count)
        for direction in range(len(curvatures)):
            depth = min(each * curvatures[direction], np.float32(50))
            values[direction] *= _mean_decay(count * depth) / _mean_decay(depth)
