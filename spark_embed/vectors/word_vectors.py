"""The result of every method: words and their vectors, usable without Spark."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import Words, strings, take, true_at
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.artifacts import VectorsArtifact
from spark_embed.store.store import Snapshot, Store
from spark_embed.store.vector_table import read_vector_parts
from spark_embed.vectors.space import WordSpace, inverse

if TYPE_CHECKING:
    from spark_embed.text.tokenizer import Tokenizer
    from spark_embed.vectors.ngram_rows import NgramRows

IMPORTED, RETROFITTED = "imported", "retrofitted"

# `nearest` scores a tile of this many queries and candidates at a time: 16 MB.
TILE_QUERIES, TILE_CANDIDATES = 256, 16384
GROUP = 16  # candidates that are first judged together, by their best

StoreLike = Snapshot | str | os.PathLike[str]


def snapshot_of(source: StoreLike) -> Snapshot:
    return source if isinstance(source, Snapshot) else Store(source)


class WordVectors(WordSpace):
    """Row i of the matrix belongs to word i; the commonest words come first.

    Methods that take one word read it as a user types it. Those that take many expect tokens, spelled exactly.
    """

    def __init__(
        self,
        words: Words,
        matrix: np.ndarray,
        counts: np.ndarray | None = None,
        tokenizer: "Tokenizer | None" = None,
        ngrams: "NgramRows | None" = None,
    ) -> None:
        super().__init__(words, counts, tokenizer)
        matrix = np.asarray(matrix, np.float32)
        if matrix.ndim != 2 or len(matrix) != len(self.words):
            raise SparkEmbedError(f"{len(self.words)} words need a matrix of as many rows, not of shape {matrix.shape}")
        self.dim: int = matrix.shape[1]
        self.ngrams = ngrams
        self._parts = [matrix]

    @classmethod
    def of(cls, store: StoreLike, method: str | None = None) -> Self:
        """A model's vectors in a store. Local files are mapped, not read."""
        snapshot = snapshot_of(store)
        artifact = snapshot.vectors(method)
        return cls.stored(snapshot.root, artifact, None if artifact.is_foreign else snapshot.tokenizer)

    @classmethod
    def stored(cls, root: str, artifact: VectorsArtifact, tokenizer: "Tokenizer | None" = None) -> Self:
        folder, dim, ngrams = f"{root}/{artifact.folder}", artifact.dim, None
        parts = read_vector_parts(folder, dim, artifact.words)
        if shape := artifact.ngrams:
            from spark_embed.store import tables
            from spark_embed.vectors.ngram_rows import NgramRows

            table = f"ngrams/{artifact.model}"
            urls = tables.parts(f"{folder}/{table}", artifact.files_in(table))
            ngrams = NgramRows(urls, dim, shape.shortest, shape.longest, shape.buckets)
        vectors = cls([], np.empty((0, dim)), None, tokenizer, ngrams)
        vectors.words = pa.concat_arrays([strings(part.words) for part in parts])
        vectors.counts = np.concatenate([part.counts for part in parts])
        vectors.norms = np.concatenate([part.norms for part in parts])
        vectors._parts = [part.vectors for part in parts]
        return vectors

    def __repr__(self) -> str:
        return f"WordVectors({len(self):,} words x {self.dim})"

    @property
    def matrix(self) -> np.ndarray:
        """All vectors as one array, which may be read-only. A large table is copied; `rows` and `blocks` avoid that."""
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    @cached_property
    def norms(self) -> np.ndarray:
        return np.concatenate([_norms(part) for part in self._parts])

    def blocks(self, size: int, limit: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """(ids, rows) of the first `limit` words or of all, at most `size` at a time, without a copy."""
        first = 0
        for part in self._parts:
            part = part if limit is None else part[: max(limit - first, 0)]
            for start in range(0, len(part), size):
                rows = part[start : start + size]
                yield slice(first, first + len(rows)), rows
                first += len(rows)

    def rows(self, ids: np.ndarray) -> np.ndarray:
        """The vectors of these ids."""
        ids = np.asarray(ids, np.int64)
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(self):
            raise IndexError(f"word ids run from 0 to {len(self) - 1}, not from {ids.min()} to {ids.max()}")
        if len(self._parts) == 1:
            return self._parts[0][ids]
        rows = np.empty((len(ids), self.dim), np.float32)
        for span, part in self.blocks(len(self)):
            inside = (ids >= span.start) & (ids < span.stop)
            rows[inside] = part[ids[inside] - span.start]
        return rows

    def unit_rows(self, ids: np.ndarray) -> np.ndarray:
        return self.rows(ids) * inverse(self.norms[ids])[:, None]

    def vector(self, word: str) -> np.ndarray | None:
        """A word's vector, or None. fastText builds one for an unknown word from its n-grams."""
        return self._look_up(word)[1]

    def vectors_of(self, words: Words) -> tuple[np.ndarray, np.ndarray]:
        """(vectors, found). A word without a vector has a row of zeros, and False."""
        words = strings(words)
        ids = self.ids(words)
        found = ids >= 0
        vectors = np.zeros((len(words), self.dim), np.float32)
        vectors[found] = self.rows(ids[found])
        if self.ngrams and not found.all():
            unknown = np.intersect1d(np.flatnonzero(~found), true_at(words.is_valid()), assume_unique=True)
            sums, sizes, found[unknown] = self.ngrams.sums(take(words, unknown))
            vectors[unknown] = sums / np.maximum(sizes, 1)[:, None]
        return vectors, found

    def cosines(self, ids: np.ndarray, limit: int | None = None) -> np.ndarray:
        return self._cosines(self.unit_rows(ids), limit)

    def pair_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self.unit_rows(first), self.unit_rows(second))

    def nearest(self, ids: np.ndarray, k: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """(ids, cosines) of each id's k nearest other words, best first; fewer than k if there are no more words."""
        ids = np.asarray(ids, np.int64)
        k = min(k, len(self) - 1)
        best_ids, best = np.zeros((len(ids), k), np.int32), np.full((len(ids), k), -np.inf, np.float32)
        if not best.size:
            return best_ids, best
        tile = np.empty(TILE_QUERIES * TILE_CANDIDATES, np.float32)
        for span, rows in self.blocks(TILE_CANDIDATES):
            candidates = np.zeros((-(-len(rows) // GROUP) * GROUP, self.dim), np.float32)
            np.multiply(rows, inverse(self.norms[span])[:, None], out=candidates[: len(rows)])
            for start in range(0, len(ids), TILE_QUERIES):
                queries = slice(start, start + TILE_QUERIES)
                asked = ids[queries]
                scores = tile[: len(asked) * len(candidates)].reshape(len(asked), -1)
                np.matmul(self.unit_rows(asked), candidates.T, out=scores)
                scores[:, len(rows) :] = -np.inf
                own = np.flatnonzero((asked >= span.start) & (asked < span.stop))
                scores[own, asked[own] - span.start] = -np.inf
                places = _contenders(scores, k)
                pooled = np.hstack([best[queries], np.take_along_axis(scores, places, axis=1)])
                pooled_ids = np.hstack([best_ids[queries], places + span.start])
                kept = np.argpartition(pooled, -k, axis=1)[:, -k:]
                best[queries] = np.take_along_axis(pooled, kept, axis=1)
                best_ids[queries] = np.take_along_axis(pooled_ids, kept, axis=1)
        order = np.lexsort((best_ids, -best), axis=1)
        return np.take_along_axis(best_ids, order, axis=1), np.take_along_axis(best, order, axis=1)

    def _look_up(self, word: str) -> tuple[int | None, np.ndarray | None]:
        known = self.find(word)
        if known is not None:
            return known, self.rows(np.array([known]))[0]
        if self.ngrams is None:
            return None, None
        # N-grams were learnt from tokens, and the last spelling is the word as the tokenizer leaves it.
        vectors, found = self.vectors_of(self.spellings(word)[-1:])
        return None, vectors[0] if found.any() else None

    def _compare(self, words: Sequence[str], limit: int | None = None) -> tuple[np.ndarray, np.ndarray, list[int]]:
        ids, rows = [], np.empty((len(words), self.dim), np.float32)
        for place, word in enumerate(words):
            known, vector = self._look_up(word)
            if vector is None:
                raise self.unknown(word)
            rows[place] = vector
            ids += [] if known is None else [known]
        units = rows * inverse(_norms(rows))[:, None]
        return self._cosines(units, limit), units @ units.T, ids

    def _cosines(self, units: np.ndarray, limit: int | None) -> np.ndarray:
        scale = inverse(self.norms[:limit])
        cosines = np.empty((len(units), len(scale)), np.float32)
        for span, rows in self.blocks(TILE_CANDIDATES, limit):
            np.matmul(units, rows.T, out=cosines[:, span])
        cosines *= scale
        return cosines


def _norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def _contenders(scores: np.ndarray, k: int) -> np.ndarray:
    """Per row, columns that include its k best: those of the k groups with the highest maxima.

    Taking maxima is many times faster than selecting among all columns.
    """
    groups = scores.shape[1] // GROUP
    maxima = scores.reshape(len(scores), GROUP, groups).max(axis=1)
    kept = min(k, groups)
    leading = np.argpartition(maxima, -kept, axis=1)[:, -kept:]
    return (leading[:, :, None] + groups * np.arange(GROUP)).reshape(len(scores), -1)
