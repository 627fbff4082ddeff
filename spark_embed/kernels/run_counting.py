"""Counts runs of adjacent words. A run is a row of word ids, filled up with -1 where its line ends early."""

import numpy as np

from spark_embed.kernels.hashing import extended, first_slot, next_slot, table_size
from spark_embed.kernels.jit import inlined, kernel


@inlined
def _key_at(ids: np.ndarray, at: int, is_connecting: np.ndarray, keys: int) -> np.int64:
    """By the first two words. Where no run begins, it is `keys`."""
    first, second = ids[at], ids[at + 1]
    if first < 0 or second < 0 or (first < len(is_connecting) and is_connecting[first]):
        return np.int64(keys)
    # Hashed twice, since the runs of one key must still spread over a table.
    return np.int64(first_slot(extended(first_slot(extended(extended(0, first), second), 1 << 31), 0), keys))


@kernel
def runs_by_key(ids: np.ndarray, width: int, is_connecting: np.ndarray, keys: int) -> tuple[np.ndarray, np.ndarray]:
    """The run at each word that can begin a phrase, grouped by key, and where each key's runs stop."""
    found = np.empty(max(len(ids) - 1, 0), np.int32)
    cursors = np.zeros(keys + 2, np.int64)
    for at in range(len(found)):
        found[at] = _key_at(ids, at, is_connecting, keys)
        cursors[found[at] + 1] += 1
    cursors = np.cumsum(cursors)[:-1]
    runs = np.empty((cursors[keys], width), np.int32)
    for at, key in enumerate(found):
        if key < keys:
            row, word = np.uint64(cursors[key]), 0
            cursors[key] += 1
            for place in range(width):
                word = max(ids[np.uint64(at + place)], -1) if word >= 0 else -1
                runs[row, place] = word
    return runs, cursors[:keys]


@kernel
def add_runs(runs: np.ndarray, counts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct runs of the first `width` words, their summed counts, and which of those each run is."""
    size = table_size(len(runs))
    slots, codes = np.full(size, -1, np.int32), np.empty(len(runs), np.int32)
    distinct, sums = np.empty((len(runs), width), np.int32), np.empty(len(runs), np.int64)
    found = 0
    for row in range(len(runs)):
        state = np.uint64(0)
        for place in range(width):
            state = extended(state, runs[row, place])
        slot = first_slot(state, size)
        while slots[slot] >= 0 and not _are_equal(distinct, np.uint64(slots[slot]), runs, row):
            slot = next_slot(slot, size)
        if slots[slot] < 0:
            slots[slot], sums[found] = found, 0
            for place in range(width):
                distinct[found, place] = runs[row, place]
            found += 1
        codes[row] = slots[slot]
        sums[np.uint64(codes[row])] += counts[row]
    return distinct[:found].copy(), sums[:found].copy(), codes


@inlined
def _are_equal(distinct: np.ndarray, entry: int, runs: np.ndarray, row: int) -> bool:
    differences = 0
    for place in range(distinct.shape[1]):
        differences |= distinct[entry, place] ^ runs[row, place]
    return differences == 0


@kernel
def measure_common_words(ids: np.ndarray, usual_gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the first words of a vocabulary: how many tokens lie within a word's usual gap after one of its own, and
    how often each word stands before each other. Breaks count as tokens."""
    words = len(usual_gaps)
    covered, until = np.zeros(words, np.int64), np.zeros(words, np.int64)
    neighbours = np.zeros((words, words), np.int64)
    for at in range(len(ids) - 1):
        word = ids[at]
        if 0 <= word < words:
            stop = min(at + usual_gaps[word], len(ids))
            covered[word] += stop - max(at, until[word])
            until[word] = stop
            if 0 <= ids[at + 1] < words:
                neighbours[word, ids[at + 1]] += 1
    return covered, neighbours
