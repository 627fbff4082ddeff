"""Makes vectors smaller for an export, and measures what that loses."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import Words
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
    return Shrunk(vectors, size, axes, precision)


class Shrunk(WordVectors):
    """The first `size` words, projected on `axes` and rounded. Rows are made when asked for, and none is kept."""

    def __init__(self, full: WordVectors, size: int, axes: np.ndarray | None, precision: str) -> None:
        self._size, self.tokenizer = size, full.tokenizer
        self._full, self._axes, self._precision = full, axes, precision
        self.dim = full.dim if axes is None else axes.shape[1]
        self.ngrams = full.ngrams if axes is None or full.ngrams is None else full.ngrams.projected(axes)

    def __len__(self) -> int:
        return self._size

    def ids(self, words: Words, any_case: bool = False) -> np.ndarray:
        ids = self._full.ids(words, any_case)
        return np.where(ids < len(self), ids, -1)

    def take_words(self, ids: np.ndarray) -> pa.Array:
        return self._full.take_words(ids)

    def counts_at(self, ids: np.ndarray) -> np.ndarray:
        return self._full.counts_at(ids)

    @property
    def matrix(self) -> np.ndarray:
        return self.rows(np.arange(len(self)))

    @cached_property
    def norms(self) -> np.ndarray:
        return np.concatenate([np.linalg.norm(rows, axis=1) for _, rows in self.blocks(BLOCK_VALUES // self.dim)])

    def blocks(self, size: int, limit: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        for span, rows in self._full.blocks(size, len(self) if limit is None else min(limit, len(self))):
            yield span, self._smaller(rows)

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return self._smaller(self._full.rows(ids))

    def _smaller(self, rows: np.ndarray) -> np.ndarray:
        return _rounded(rows if self._axes is None else rows @ self._axes, self._precision).astype(np.float32)


def neighbour_overlap(before: WordVectors, after: WordVectors) -> float | None:
    """The fraction of their nearest neighbours that words keep, over evenly spaced words of `after`."""
    ids = np.linspace(0, len(after) - 1, min(OVERLAP_WORDS, len(after))).round().astype(np.int64)
    old, new = before.nearest(ids, OVERLAP_NEIGHBOURS)[0], after.nearest(ids, OVERLAP_NEIGHBOURS)[0]
    return float((old[:, :, None] == new[:, None, :]).any(axis=2).mean()) if old.size else None


def _principal_axes(vectors: WordVectors, size: int, dim: int) -> np.ndarray:
    """PCA of the unit vectors. It is not centred: moving the origin would change every cosine."""
    moments = np.zeros((vectors.dim, vectors.dim))
    for _, rows in vectors.blocks(BLOCK_VALUES // vectors.dim, size):
        units = rows * inverse(np.linalg.norm(rows, axis=1))[:, None]
        moments += units.T @ units
    return np.linalg.eigh(moments)[1][:, ::-1][:, :dim].astype(np.float32)


def _rounded(rows: np.ndarray, precision: str) -> np.ndarray:
    if precision == "int8":
        # Each row gets the whole range, which keeps its direction and gives up its length.
        peaks = np.abs(rows).max(axis=1, keepdims=True).astype(np.float64)
        return np.rint(rows * 127 * inverse(peaks))
    if precision == "float16" and np.abs(rows).max(initial=0) > np.finfo(np.float16).max:
        raise SparkEmbedError(f"the value {np.abs(rows).max():g} is too large for --precision float16; use int8")
    return rows.astype(precision, copy=False)
