"""Counts pairs one row at a time in a dense accumulator. Weights are integers, so sums are exact in any order.

Rows are packed: row i's cells are contexts[starts[i] : starts[i + 1]], in order of first appearance.
"""

import numpy as np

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


@inlined
def _close_row(sums: np.ndarray, contexts: np.ndarray, weights: np.ndarray, first: int, cells: int) -> None:
    for cell in range(first, cells):
        context = np.uint64(contexts[np.uint64(cell)])
        weights[np.uint64(cell)], sums[context] = sums[context], 0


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
        _close_row(sums, contexts, weights, starts[row], cells)
        starts[row + 1] = cells
    return starts


@kernel
def add_rows(
    first: tuple[np.ndarray, ...],
    second: tuple[np.ndarray, ...],
    sums: np.ndarray,
    contexts: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Like `count_rows`, for the sum of two blocks (starts, contexts, weights) of the same rows."""
    starts = np.zeros(len(first[0]), np.int64)
    cells = 0
    for row in range(len(starts) - 1):
        for block in (first, second):
            for cell in range(block[0][row], block[0][row + 1]):
                cells = _add(block[1][np.uint64(cell)], block[2][np.uint64(cell)], sums, contexts, cells)
        _close_row(sums, contexts, weights, starts[row], cells)
        starts[row + 1] = cells
    return starts


@kernel
def unpack_rows(
    first_word: int,
    starts: np.ndarray,
    contexts: np.ndarray,
    weights: np.ndarray,
    scale: int,
    context_totals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The word and the float weight of each cell from starts[0] to starts[-1]. Adds the weights to `context_totals`."""
    words, scaled = np.empty(starts[-1] - starts[0], np.int32), np.empty(starts[-1] - starts[0], np.float64)
    for row in range(len(starts) - 1):
        words[starts[row] - starts[0] : starts[row + 1] - starts[0]] = first_word + row
    for cell in range(len(scaled)):
        scaled[cell] = weights[np.uint64(starts[0] + cell)] / scale
    for cell in range(len(scaled)):
        context_totals[np.uint64(contexts[np.uint64(starts[0] + cell)])] += scaled[cell]
    return words, scaled
