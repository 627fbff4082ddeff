"""What negative sampling is asked to learn: the window, the noise, and the rows that make up an input."""

from typing import NamedTuple

import numpy as np

from spark_embed.kernels.jit import inlined


class Objective(NamedTuple):
    dim: int
    window: int
    negatives: int
    pooled: bool  # CBOW: the window's mean predicts the centre
    two_sided: bool  # otherwise a centre's inputs are only the words before it
    keep: np.ndarray  # uint32 per word: kept if a 32-bit draw is at most this; the last entry serves later words
    noise: np.ndarray  # alias table
    # Word w's input is the mean of its own row and extra_rows[extra_starts[w] : extra_starts[w + 1]], which ascend.
    extra_starts: np.ndarray  # int64; empty if no word has any
    extra_rows: np.ndarray  # int32
    gains: np.ndarray  # float32 per word, a factor on the rate of its input's rows; empty if all are 1
    paces: np.ndarray  # float32 per row, a factor on the rate; empty if all are 1


@inlined
def extra_range(objective: Objective, word: int) -> tuple[int, int]:
    starts = objective.extra_starts
    return (starts[word], starts[word + 1]) if len(starts) else (0, 0)
