"""Gives each word a key, the same in every process."""

import numpy as np

from spark_embed.kernels.jit import kernel


@kernel
def hash_keys(letters: np.ndarray, offsets: np.ndarray, keys: int) -> np.ndarray:
    """By FNV-1a, mixed once more, since its high bits hardly depend on the last letter."""
    found = np.empty(len(offsets) - 1, np.int32)
    for word in range(len(found)):
        state = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[word], offsets[word + 1]):
            state = (state ^ np.uint64(letters[np.uint64(at)])) * np.uint64(0x100000001B3)
        mixed = (state * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
        found[word] = (mixed * np.uint64(keys)) >> np.uint64(32)
    return found
