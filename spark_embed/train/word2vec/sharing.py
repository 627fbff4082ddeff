"""How fast a row moves that several words pool.

A row with n holders takes the steps of all n. At a full pace it learns n times as fast as a word's own row, and hands
each holder the meanings of all the others. That is the gain of fastText where words that are spelt alike mean alike,
and its ruin on ids. So a worker measures which is the case, on the output rows, which no words share.
"""

import numpy as np

from spark_embed.kernels.extra_rows import full_gains
from spark_embed.train.word2vec.layout import Extras

PAIRS = 2048
FEW_HOLDERS = 16  # a row with more, such as that of "ing", says little about meaning in any corpus
# The likeness of such a row's holders is 0.16 to 0.2 in English text. On ids, training itself brings it to 0.03.
FULL_LIKENESS = 0.13


def related_pairs(extras: Extras, holders: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Two rows of words: the two of a column hold the same row. `holders` is by the ids in `extras`."""
    owners, rows = extras.without_repeats()
    chosen = np.flatnonzero(((holders > 1) & (holders <= FEW_HOLDERS))[rows])
    # In random order, lest the two be alike in their counts.
    order = chosen[np.argsort(rows[chosen].astype(np.int64) << 31 | random.integers(1 << 31, size=len(chosen)))]
    firsts = np.flatnonzero(np.diff(rows[order]) == 0)
    firsts = random.choice(firsts, min(PAIRS, len(firsts)), replace=False)
    return owners[order[[firsts, firsts + 1]]]


def likeness(outputs: np.ndarray, pairs: np.ndarray) -> float:
    """By how much the cosine of related words exceeds that of any two, less two standard errors."""
    if pairs.shape[1] < 2:
        return 0.0
    first, second = (_unit(rows - rows.mean(axis=0)) for rows in map(_unit, outputs[pairs]))
    excess = np.einsum("ij,ij->i", first, second - second.mean(axis=0))
    return max(0.0, float(np.nan_to_num(excess.mean() - 2 * excess.std() / np.sqrt(len(excess)))))


def shared_paces(holders: np.ndarray, measured: float) -> np.ndarray:
    """From 1/n, where a row takes the mean of its holders' steps, to about √(FEW_HOLDERS / n)."""
    trust, holders = min(1, measured / FULL_LIKENESS) ** 2, np.maximum(holders, 1).astype(np.float32)
    return np.minimum(1, 1 / holders + np.float32(trust) * np.sqrt(FEW_HOLDERS / holders))


def own_parts(extras: Extras, holders: np.ndarray) -> np.ndarray:
    """For each word, the part of its input that is its own, if a row belongs to its holders in equal parts."""
    return 1 / full_gains(*extras, 1 / np.maximum(holders, 1).astype(np.float32))


def _unit(rows: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # a run that diverges is stopped by its loss
        return rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-20)[:, None]
