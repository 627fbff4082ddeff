"""Sums over the extra rows that words pool. Word w's are rows[starts[w] : starts[w + 1]], in ascending order."""

import numpy as np

from spark_embed.kernels.jit import kernel


@kernel
def add_extra_rows(
    sums: np.ndarray, words: np.ndarray, starts: np.ndarray, rows: np.ndarray, table: np.ndarray, first: int, step: int
) -> None:
    """Adds to sums[i] those rows of words[i] that are in `table`, which holds the rows first, first + step, ..."""
    for index, word in enumerate(words):
        total = sums[index]
        for row in rows[starts[word] : starts[word + 1]]:
            place, rest = divmod(np.uint32(row - first), np.uint32(step))
            if row >= first and not rest:
                added = table[place]
                for column in range(len(total)):
                    total[column] += added[column]


@kernel
def full_gains(starts: np.ndarray, rows: np.ndarray, paces: np.ndarray) -> np.ndarray:
    """Per word, the factor at which its mean moves by a whole step, if its own row has pace 1 and the others these."""
    gains = np.empty(len(starts) - 1, np.float32)
    for word in range(len(gains)):
        moved = np.float32(1)
        for row in rows[starts[word] : starts[word + 1]]:
            moved += paces[np.uint64(row)]
        gains[word] = (1 + starts[word + 1] - starts[word]) / moved
    return gains
