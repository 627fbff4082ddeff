"""Random numbers that depend only on a seed, so that a retried task draws the same ones."""

import numpy as np

from spark_embed.kernels.jit import inlined, kernel

LOW_HALF = np.uint64(0xFFFFFFFF)
HALF = np.uint64(32)


@inlined
def draw(seed: int, index: int) -> np.uint64:
    """The `index`-th number of the SplitMix64 stream `seed`."""
    z = np.uint64(seed) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def below(bits: np.uint64, limit: int) -> np.int64:
    """A number in [0, limit), from the high half of `bits`. `limit` is at most 2**32."""
    return np.int64(((bits >> HALF) * np.uint64(limit)) >> HALF)


@inlined
def from_alias(table: np.ndarray, bits: np.uint64) -> np.int64:
    column = below(bits, len(table))
    entry = table[np.uint64(column)]
    # Arithmetic, since a branch would be mispredicted and keep the next look-up from starting.
    stays = (np.int64(bits & LOW_HALF) - np.int64(entry & LOW_HALF)) >> 63
    return (column & stays) | (np.int64(entry >> HALF) & ~stays)


@kernel
def draw_from_alias(table: np.ndarray, count: int, seed: int) -> np.ndarray:
    drawn = np.empty(count, np.int64)
    for index in range(count):
        drawn[index] = from_alias(table, draw(seed, index))
    return drawn


@kernel
def alias_table(weights: np.ndarray) -> np.ndarray:
    """Walker's table for drawing in proportion to float64 `weights`: per column, the alias above a 32-bit cut."""
    size = len(weights)
    height = weights * (size / weights.sum())
    table = np.empty(size, np.uint64)
    short, tall = np.empty(size, np.int64), np.empty(size, np.int64)
    shorts = talls = 0
    for column in range(size):
        table[column] = np.uint64(column) << HALF
        if height[column] < 1:
            short[shorts] = column
            shorts += 1
        else:
            tall[talls] = column
            talls += 1
    while shorts and talls:
        column, donor = short[shorts - 1], tall[talls - 1]
        table[column] = np.uint64(donor) << HALF | np.uint64(height[column] * 2.0**32)
        height[donor] -= 1 - height[column]
        if height[donor] < 1:
            short[shorts - 1] = donor
            talls -= 1
        else:
            shorts -= 1
    return table


@kernel
def shuffle(values: np.ndarray, seed: int) -> None:
    for last in range(len(values) - 1, 0, -1):
        other = below(draw(seed, last), last + 1)
        values[last], values[other] = values[other], values[last]


@kernel
def fill_uniform(rows: np.ndarray, row_ids: np.ndarray, bound: float, seed: int) -> None:
    """Fills each row from ±bound, by its id alone: the values do not depend on how rows are split into blocks."""
    width = rows.shape[1]
    for row in range(len(rows)):
        for column in range(width):
            rows[row, column] = (below(draw(seed, row_ids[row] * width + column), 1 << 24) / (1 << 23) - 1) * bound


def stream(*key: int) -> int:
    """A seed for the stream that the numbers in `key` name."""
    return int(np.random.SeedSequence([*key, len(key)]).generate_state(1, np.uint64)[0] >> np.uint64(1))
