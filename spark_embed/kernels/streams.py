"""Counts and rewrites streams of word ids. A negative id is a break: minus the flags of what ends there."""

import numpy as np

from spark_embed.kernels.jit import kernel

LINE, PARAGRAPH, DOCUMENT = 1, 2, 4  # every break ends a line


@kernel
def tally(ids: np.ndarray, words: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each word's count and document frequency, and each document's number of tokens."""
    seen = np.zeros((words, 4), np.int32)  # count, documents, last document + 1
    lengths = np.empty(len(ids) // 2 + 1, np.int64)
    documents = length = 0
    for word in ids:
        if word >= 0:
            seen[word, 0] += 1
            seen[word, 1] += seen[word, 2] != documents + 1
            seen[word, 2] = documents + 1
            length += 1
        elif -word & DOCUMENT:
            lengths[documents] = length
            documents, length = documents + 1, 0
    return seen[:, 0].astype(np.int64), seen[:, 1].astype(np.int64), lengths[:documents].copy()


@kernel
def renumber(ids: np.ndarray, new_ids: np.ndarray, unknown_breaks: bool) -> np.ndarray:
    """Maps word ids. A word that maps to -1 takes no place, or with `unknown_breaks` ends its line."""
    mapped = np.empty(len(ids), np.int32)
    size = 0
    for word in ids:
        mapped[size] = word if word < 0 else new_ids[word]
        size += (word < 0) | (mapped[size] >= 0) | unknown_breaks
    return mapped[:size]


@kernel
def count_terms(ids: np.ndarray, words: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The term-document matrix of a stream: (document, word, count) per cell, by document."""
    documents, terms, counts = np.empty(len(ids), np.int32), np.empty(len(ids), np.int32), np.empty(len(ids), np.int64)
    cell_of = np.full(words, -1, np.int32)
    document = first_cell = cells = 0
    for word in ids:
        if word < 0:
            if -word & DOCUMENT:
                document, first_cell = document + 1, cells
        elif cell_of[word] >= first_cell:
            counts[cell_of[word]] += 1
        else:
            documents[cells], terms[cells], counts[cells], cell_of[word] = document, word, 1, cells
            cells += 1
    return documents[:cells], terms[:cells], counts[:cells]
