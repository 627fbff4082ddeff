"""What negative sampling is asked to learn: the window, the noise, and the rows that make up an input."""

from typing import NamedTuple

import numpy as np


class Objective(NamedTuple):
    dim: int
    window: int
    negatives: int
    pooled: bool  # CBOW: the window's mean predicts the centre
    keep: np.ndarray  # uint32 per word: kept if a 32-bit draw is at most this; the last entry serves later words
    noise: np.ndarray  # alias table
    ngram_starts: np.ndarray  # int64; empty without n-grams
    ngram_rows: np.ndarray  # int32
    paces: np.ndarray  # float32 per row, a factor on the rate; empty if all are 1
    noise_uses: int = 1  # how many windows each drawn negative serves
