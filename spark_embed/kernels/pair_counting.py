"""Counts pairs one row at a time in a dense accumulator. Weights are integers, so sums are exact in any order.

Rows are packed: row i's cells are contexts[starts[i] : starts[i + 1]], in order of first appearance.
"""

import numpy as np

from spark_embed.kernels.hashing import first_slot, next_slot, table_size
from spark_embed.kernels.jit import inlined, kernel
from spark_embed.kernels.simd import prefetch

_AHEAD = 12


@kernel
def keep_breaks(ids: np.ndarray, flag: int) -> tuple[np.ndarray, int, int]:
    """The stream with only the breaks that have `flag`; the length of its longest run; that run's end in `ids`."""
    kept = np.empty(len(ids), np.int32)
    size = run = longest = longest_end = 0
    for at, word in enumerate(ids):
        if word >= 0 or -word & flag:
            kept[size] = word
            size += 1
            run = run + 1 if word >= 0 else 0
            if run > longest:
                longest, longest_end = run, at
    return kept[:size], longest, longest_end


@kernel
def positions_by_word(ids: np.ndarray, is_wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A wanted word w stands at positions[starts[w] : starts[w + 1]]."""
    words = len(is_wanted)
    sizes = np.zeros(words + 1, np.int32)
    for word in ids:
        sizes[max(word + 1, 0)] += 1
    starts = np.zeros(words + 1, np.int64)
    starts[1:] = np.cumsum(sizes[1:] * is_wanted)
    # Breaks and other words are written to one spare place, which is quicker than to branch.
    positions = np.empty(starts[-1] + _AHEAD + 1, np.int32)
    cursors = np.empty((words + 1, 2), np.int32)  # next place, step
    cursors[0, 0], cursors[0, 1] = starts[-1], 0
    for word in range(words):
        cursors[word + 1, 0], cursors[word + 1, 1] = starts[word] if is_wanted[word] else starts[-1], is_wanted[word]
    for at in range(len(ids)):
        entry = np.uint64(max(ids[at] + 1, 0))
        positions[np.uint64(cursors[entry, 0])] = at
        cursors[entry, 0] += cursors[entry, 1]
    return starts, positions


@inlined
def _add(context: int, weight: int, sums: np.ndarray, contexts: np.ndarray, cells: int) -> int:
    before = sums[np.uint64(context)]
    contexts[np.uint64(cells)] = context
    sums[np.uint64(context)] = before + weight
    return cells + (before == 0)


@kernel
def count_rows(
    ids: np.ndarray,
    position_starts: np.ndarray,
    positions: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    sums: np.ndarray,
    contexts: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Fills `contexts` and `weights` with the rows of consecutive words, and returns their starts.

    `ids` begins and ends with a break. left[d - 1] is the weight of a context d places to the left. `sums` is one zero
    per word, before and after.
    """
    starts = np.zeros(len(position_starts), np.int64)
    cells = 0
    for row in range(len(starts) - 1):
        for index in range(position_starts[row], position_starts[row + 1]):
            soon = np.int64(ids.ctypes.data) + 4 * np.int64(positions[index + _AHEAD])
            prefetch(soon, (-40, 0, 40))
            at = positions[index]
            for distance in range(len(left)):
                context = ids[np.uint64(at - 1 - distance)]
                if context < 0:
                    break
                cells = _add(context, left[distance], sums, contexts, cells)
            for distance in range(len(right)):
                context = ids[np.uint64(at + 1 + distance)]
                if context < 0:
                    break
                cells = _add(context, right[distance], sums, contexts, cells)
        for cell in range(starts[row], cells):
            entry = np.uint64(contexts[np.uint64(cell)])
            weights[np.uint64(cell)], sums[entry] = sums[entry], 0
        starts[row + 1] = cells
    return starts


@kernel
def add_rows(
    words: np.ndarray, order: np.ndarray, starts: np.ndarray, contexts: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Adds up the rows that have the same word, and returns the same four arrays. `order` sorts the rows by word."""
    new_words, new_starts = np.empty(len(words), np.int32), np.zeros(len(words) + 1, np.int64)
    new_contexts, new_weights = np.empty(len(contexts), np.int32), np.empty(len(contexts), np.int64)
    # A hash table of cells, which grows with the longest row. Cells of earlier rows count as empty slots.
    slots = np.full(1, -1, np.int64)
    rows = cells = first = 0
    while first < len(order):
        last, most_cells = first, 0
        while last < len(order) and words[order[last]] == words[order[first]]:
            most_cells += starts[order[last] + 1] - starts[order[last]]
            last += 1
        size = table_size(most_cells)
        if size > len(slots):
            slots = np.full(max(size, 2 * len(slots)), -1, np.int64)
        row_start = cells
        for row in order[first:last]:
            for cell in range(starts[row], starts[row + 1]):
                context = contexts[np.uint64(cell)]
                slot = first_slot(context, size)
                while slots[slot] >= row_start and new_contexts[np.uint64(slots[slot])] != context:
                    slot = next_slot(slot, size)
                if slots[slot] < row_start:
                    slots[slot], new_contexts[cells], new_weights[cells] = cells, context, 0
                    cells += 1
                new_weights[np.uint64(slots[slot])] += weights[np.uint64(cell)]
        new_words[rows], new_starts[rows + 1] = words[order[first]], cells
        rows, first = rows + 1, last
    return new_words[:rows], new_starts[: rows + 1], new_contexts[:cells], new_weights[:cells]


@kernel
def measure_words(ids: np.ndarray, words: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each word, the number of its pairs, and its summed weight as a context. Arguments as for `count_rows`."""
    found = np.zeros((words, 2))
    left_sums, right_sums = np.zeros(len(left) + 1), np.zeros(len(right) + 1)
    left_sums[1:], right_sums[1:] = np.cumsum(left), np.cumsum(right)
    start = 0
    for stop in range(len(ids)):
        if ids[stop] < 0:
            for at in range(start, stop):
                word, before, after = np.uint64(ids[at]), at - start, stop - 1 - at
                found[word, 0] += min(before, len(left)) + min(after, len(right))
                found[word, 1] += left_sums[min(after, len(left))] + right_sums[min(before, len(right))]
            start = stop + 1
    return found
