"""Hashes that are the same in every process, for the keys of exchanges and for tables with open addressing."""

import numpy as np

from spark_embed.kernels.jit import inlined, kernel


@inlined
def extended(state: int, value: int) -> np.uint64:
    """A hash after one more value, as in FNV-1a."""
    return (np.uint64(state) ^ np.uint64(value)) * np.uint64(0x100000001B3)


@inlined
def first_slot(value: int, size: int) -> np.uint64:
    """One of `size` places, for fewer than 2^32."""
    mixed = (np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    return (mixed * np.uint64(size)) >> np.uint64(32)


@inlined
def next_slot(slot: int, size: int) -> np.uint64:
    following = np.uint64(slot) + np.uint64(1)
    return following if following < np.uint64(size) else np.uint64(0)


@inlined
def table_size(entries: int) -> int:
    return 2 * entries + 1


@kernel
def hash_keys(letters: np.ndarray, offsets: np.ndarray, keys: int) -> np.ndarray:
    found = np.empty(len(offsets) - 1, np.int32)
    for word in range(len(found)):
        state = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[word], offsets[word + 1]):
            state = extended(state, letters[np.uint64(at)])
        found[word] = first_slot(state, keys)
    return found
