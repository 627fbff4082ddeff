"""Puts events in order: by sequence, and within a sequence by time."""

import numpy as np

from spark_embed.kernels.jit import kernel


@kernel
def hash_strings(letters: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """62 bits for each string: FNV-1a, stirred so that the low bits serve as well as the high ones."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    for number in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[number], offsets[number + 1]):
            state = (state ^ np.uint64(letters[at])) * np.uint64(0x100000001B3)
        state = (state ^ state >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        hashes[number] = (state ^ state >> np.uint64(29)) >> np.uint64(2)
    return hashes


@kernel
def by_group(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order of rows by their group, and where each of the `count` groups starts in it."""
    starts = np.zeros(count + 1, np.int64)
    for group in groups:
        starts[group + 1] += 1
    starts = np.cumsum(starts)
    cursors, order = starts.copy(), np.empty(len(groups), np.int64)
    for row, group in enumerate(groups):
        order[cursors[group]] = row
        cursors[group] += 1
    return order, starts


@kernel
def members(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges starts[c] to starts[c + 1] of the chosen c, end to end, and where each begins in the result."""
    offsets = np.zeros(len(chosen) + 1, np.int64)
    for place, each in enumerate(chosen):
        offsets[place + 1] = offsets[place] + starts[each + 1] - starts[each]
    found = np.empty(offsets[-1], np.int64)
    for place, each in enumerate(chosen):
        for step in range(offsets[place + 1] - offsets[place]):
            found[offsets[place] + step] = starts[each] + step
    return found, offsets


@kernel
def sort_by_time(order: np.ndarray, starts: np.ndarray, times: np.ndarray) -> None:
    """Sorts each stretch of `order` by the times of its events. Ties stay as they are."""
    for number in range(len(starts) - 1):
        events = order[starts[number] : starts[number + 1]]
        for at in range(1, len(events)):
            if times[events[at]] < times[events[at - 1]]:
                moved = events[np.argsort(times[events], kind="mergesort")]
                for place in range(len(events)):
                    events[place] = moved[place]
                break
