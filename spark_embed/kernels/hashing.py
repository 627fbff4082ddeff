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


@inlined
def _hash_of(letters: np.ndarray, start: int, stop: int) -> np.uint64:
    state = np.uint64(0xCBF29CE484222325)
    for at in range(start, stop):
        state = extended(state, letters[np.uint64(at)])
    return state


@kernel
def hash_keys(letters: np.ndarray, offsets: np.ndarray, keys: int) -> np.ndarray:
    found = np.empty(len(offsets) - 1, np.int32)
    for word in range(len(found)):
        found[word] = first_slot(_hash_of(letters, offsets[word], offsets[word + 1]), keys)
    return found


@kernel
def find_words(
    letters: np.ndarray,
    offsets: np.ndarray,
    known: np.ndarray,
    known_offsets: np.ndarray,
    slots: np.ndarray,
    adds: bool,
) -> np.ndarray:
    """Where each word first stands among the known, or -1. With `adds`, the words are the known, and fill `slots`.

    Arrow would hash the known words anew for each look-up.
    """
    found = np.empty(len(offsets) - 1, np.int32)
    for word in range(len(found)):
        start, stop = offsets[word], offsets[word + 1]
        # Hashed once more than for a key, since the words of one key must still spread over the table.
        slot = first_slot(extended(_hash_of(letters, start, stop), 0), len(slots))
        while slots[slot] >= 0:
            other = known_offsets[np.uint64(slots[slot])]
            differences = (known_offsets[np.uint64(slots[slot] + 1)] - other) ^ (stop - start)
            for at in range(0 if differences else stop - start):
                differences |= letters[np.uint64(start + at)] ^ known[np.uint64(other + at)]
            if not differences:
                break
            slot = next_slot(slot, len(slots))
        if adds and slots[slot] < 0:
            slots[slot] = word
        found[word] = slots[slot]
    return found
