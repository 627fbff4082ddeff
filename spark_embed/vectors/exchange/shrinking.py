"""Makes vectors smaller for an export, and measures what that loses."""

import numpy as np

from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors.exchange.rows import BLOCK_VALUES
from spark_embed.vectors.space import inverse
from spark_embed.vectors.word_vectors import WordVectors

OVERLAP_WORDS, OVERLAP_NEIGHBOURS = 1000, 10


def shrunk(vectors: WordVectors, max_words: int | None, dim: int | None, precision: str) -> WordVectors:
    """The vectors as a reader of the export will see them; `vectors` itself if nothing changes."""
    if max_words is not None and max_words < 1:
        raise SparkEmbedError(f"--max-words cannot be {max_words}: expected at least 1")
    if dim is not None and not 1 <= dim <= vectors.dim:
        raise SparkEmbedError(f"--dim cannot be {dim}: expected 1 to {vectors.dim}, the length of these vectors")
    size, dim = min(max_words or len(vectors), len(vectors)), dim or vectors.dim
    if (size, dim, precision) == (len(vectors), vectors.dim, "float32"):
        return vectors
    axes = _principal_axes(vectors, size, dim) if dim < vectors.dim else None
    matrix = np.empty((size, dim), np.float32)
    for span, rows in vectors.blocks(BLOCK_VALUES // vectors.dim, size):
        matrix[span] = _rounded(rows if axes is None else rows @ axes, precision)
    ngrams = vectors.ngrams if axes is None or vectors.ngrams is None else vectors.ngrams.projected(axes)
    return WordVectors(vectors.words[:size], matrix, vectors.counts[:size], vectors.tokenizer, ngrams)


def neighbour_overlap(before: WordVectors, after: WordVectors) -> float | None:
    """The share of their nearest neighbours that words keep, over evenly spaced words of `after`."""
    ids = np.linspace(0, len(after) - 1, min(OVERLAP_WORDS, len(after))).round().astype(np.int64)
    old, new = before.nearest(ids, OVERLAP_NEIGHBOURS)[0], after.nearest(ids, OVERLAP_NEIGHBOURS)[0]
    return float((old[:, :, None] == new[:, None, :]).any(axis=2).mean()) if old.size else None


def _principal_axes(vectors: WordVectors, size: int, dim: int) -> np.ndarray:
    """PCA of the unit vectors. It is not centred: moving the origin would change every cosine."""
    moments = np.zeros((vectors.dim, vectors.dim))
    for span, rows in vectors.blocks(BLOCK_VALUES // vectors.dim, size):
        units = rows * inverse(vectors.norms[span])[:, None]
        moments += units.T @ units
    return np.linalg.eigh(moments)[1][:, ::-1][:, :dim].astype(np.float32)


def _rounded(rows: np.ndarray, precision: str) -> np.ndarray:
    if precision == "int8":
        # Each row gets the whole range, which keeps its direction and gives up its length.
        peaks = np.abs(rows).max(axis=1, keepdims=True).astype(np.float64)
        return np.rint(rows * 127 * inverse(peaks))
    if precision == "float16" and np.abs(rows).max() > np.finfo(np.float16).max:
        raise SparkEmbedError(f"the value {np.abs(rows).max():g} is too large for --precision float16; use int8")
    return rows.astype(precision, copy=False)
