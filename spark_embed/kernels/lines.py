"""Deals and shuffles the lines of a stream of ids."""

import numpy as np

from spark_embed.kernels.jit import kernel
from spark_embed.kernels.negative_sampling import LONGEST_LINE
from spark_embed.kernels.random import below, draw, shuffle


@kernel
def line_spans(ids: np.ndarray) -> np.ndarray:
    """(start, stop) of each line with two words or more. Long lines are cut."""
    spans = np.empty((len(ids) // 2 + 1, 2), np.int64)
    count = start = 0
    for at in range(len(ids)):
        if ids[at] < 0 or at - start == LONGEST_LINE - 1:
            spans[count, 0], spans[count, 1] = start, at
            count += at - start > 1
            start = at + (ids[at] < 0)
    return spans[:count]


@kernel
def spans_around(ids: np.ndarray, marks: np.ndarray, spans: np.ndarray, reach: int) -> np.ndarray:
    """The stretches of the given lines that lie within `reach` of a marked word. `marks` has a bit per word."""
    found = np.empty((len(ids) // 2 + 1, 2), np.int64)
    count = 0
    for line in range(len(spans)):
        first = count
        for at in range(spans[line, 0], spans[line, 1]):
            if marks[ids[at] >> 3] >> (ids[at] & 7) & 1:
                if count == first or found[count - 1, 1] < at - reach:
                    found[count, 0] = max(at - reach, spans[line, 0])
                    count += 1
                found[count - 1, 1] = min(at + reach + 1, spans[line, 1])
    return found[:count]


@kernel
def gather_lines(ids: np.ndarray, spans: np.ndarray, groups: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The lines in random order, each ending in -1 and dealt to a random group. Also where each group starts."""
    order = np.arange(len(spans))
    shuffle(order, seed)
    starts = np.zeros(groups + 1, np.int64)
    for line in order:
        starts[below(draw(~seed, line), groups) + 1] += spans[line, 1] - spans[line, 0] + 1
    starts = np.cumsum(starts)
    cursors, lines = starts.copy(), np.empty(starts[-1], np.int32)
    for line in order:
        group = below(draw(~seed, line), groups)
        source, target = ids[spans[line, 0] : spans[line, 1]], lines[cursors[group] :]
        for at in range(len(source)):
            target[at] = source[at]
        target[len(source)] = -1
        cursors[group] += len(source) + 1
    return lines, starts
