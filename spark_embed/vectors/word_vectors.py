"""The result of every method: words and their vectors, usable without Spark."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import Words, strings, take, true_at
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.artifacts import VectorsArtifact
from spark_embed.store.store import Snapshot, Store
from spark_embed.store.vector_table import VectorTable, norms_of
from spark_embed.vectors import exact_search
from spark_embed.vectors.space import WordSpace, inverse
lazy from spark_embed.store import tables
lazy from spark_embed.text.tokenizer import Tokenizer
lazy from spark_embed.vectors.ngram_rows import NgramRows

IMPORTED, RETROFITTED = "imported", "retrofitted"

# How much of a stored table stays mapped between uses. Its first words are the commonest.
KEPT_FOR_QUERIES, KEPT_IN_TASKS = 3 << 27, 1 << 24  # values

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
        tokenizer: Tokenizer | None = None,
        ngrams: NgramRows | None = None,
    ) -> None:
        super().__init__(words, counts, tokenizer)
        matrix = np.asarray(matrix, np.float32)
        if matrix.ndim != 2 or len(matrix) != len(self.words):
            raise SparkEmbedError(f"{len(self.words)} words need a matrix of as many rows, not of shape {matrix.shape}")
        self.dim: int = matrix.shape[1]
        self.ngrams = ngrams
        self._matrix = matrix

    @staticmethod
    def of(store: StoreLike, method: str | None = None, kept_values: int = KEPT_FOR_QUERIES) -> StoredVectors:
        """A model's vectors in a store. Local files are mapped, not read."""
        snapshot = snapshot_of(store)
        artifact = snapshot.vectors(method)
        return StoredVectors(snapshot.root, artifact, None if artifact.is_foreign else snapshot.tokenizer, kept_values)

    @staticmethod
    def stored(root: str, artifact: VectorsArtifact) -> StoredVectors:
        """For a task, whose memory must not grow with the table."""
        return StoredVectors(root, artifact, None, KEPT_IN_TASKS)

    def __repr__(self) -> str:
        return f"WordVectors({len(self):,} words x {self.dim})"

    @property
    def matrix(self) -> np.ndarray:
        """All vectors as one array, which may be read-only. A large table is copied; `rows` and `blocks` avoid that."""
        return self._matrix

    @cached_property
    def norms(self) -> np.ndarray:
        return norms_of(self._matrix)

    def blocks(self, size: int, limit: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """(ids, rows) of the first `limit` words or of all, at most `size` at a time, without a copy."""
        for start in range(0, len(matrix := self._matrix[:limit]), size):
            yield slice(start, min(start + size, len(matrix))), matrix[start : start + size]

    def unit_blocks(self, size: int) -> Iterator[tuple[slice, np.ndarray]]:
        return ((span, _units(rows)) for span, rows in self.blocks(size))

    def rows(self, ids: np.ndarray) -> np.ndarray:
        """The vectors of these ids."""
        return self._matrix[self._in_range(ids)]

    def unit_rows(self, ids: np.ndarray) -> np.ndarray:
        return _units(self.rows(ids))

    def vector(self, word: str) -> np.ndarray | None:
        """A word's vector, or None. fastText builds one for an unknown word from its n-grams."""
        return self._look_up(word)[1]

    def vectors_of(self, words: Words) -> tuple[np.ndarray, np.ndarray]:
        """(vectors, found). A word without a vector has a row of zeros, and False."""
        words = strings(words)
        return self.vectors_at(self.ids(words), words)

    def vectors_at(self, ids: np.ndarray, words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Like `vectors_of`, for words whose ids are known."""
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
        candidates = self.unit_blocks(exact_search.TILE_CANDIDATES)
        return exact_search.best_products(self.unit_rows(ids), candidates, min(k, len(self) - 1), own=ids)

    def _in_range(self, ids: np.ndarray) -> np.ndarray:
        ids = np.asarray(ids, np.int64)
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(self):
            raise IndexError(f"word ids run from 0 to {len(self) - 1}, not from {ids.min()} to {ids.max()}")
        return ids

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
        units = _units(rows)
        return self._cosines(units, limit), units @ units.T, ids

    def _first_norms(self, limit: int | None) -> np.ndarray:
        return self.norms[:limit]

    def _cosines(self, units: np.ndarray, limit: int | None) -> np.ndarray:
        scale = inverse(self._first_norms(limit))
        cosines = np.empty((len(units), len(scale)), np.float32)
        for span, rows in self.blocks(exact_search.TILE_CANDIDATES, limit):
            np.matmul(units, rows.T, out=cosines[:, span])
        cosines *= scale
        return cosines


class StoredVectors(WordVectors):
    """Reads the parts that it needs. Only `words`, `counts`, `norms` and `matrix` join all of them."""

    def __init__(self, root: str, artifact: VectorsArtifact, tokenizer: Tokenizer | None, kept_values: int) -> None:
        folder = f"{root}/{artifact.folder}"
        self.dim, self.tokenizer, self.ngrams = artifact.dim, tokenizer, None
        self.table = VectorTable(folder, artifact.dim, artifact.words, kept_values)
        self._carries_words = bool(artifact.training and artifact.training.carried_words)
        if shape := artifact.ngrams:
            table = f"ngrams/{artifact.model}"
            urls = tables.parts(f"{folder}/{table}", artifact.files_in(table))
            self.ngrams = NgramRows(urls, self.dim, shape.shortest, shape.longest, shape.buckets)

    def __len__(self) -> int:
        return self.table.size

    @property
    def has_foreign_words(self) -> bool:
        return super().has_foreign_words or self._carries_words

    def __reduce__(self) -> tuple:
        return WordVectors, (self.words, self.matrix, self.counts, self.tokenizer, self.ngrams)

    @cached_property
    def words(self) -> pa.Array:  # type: ignore[override]
        return pa.concat_arrays([part.words() for part in self.table.parts()])

    @cached_property
    def counts(self) -> np.ndarray:  # type: ignore[override]
        return np.concatenate([part.head()["counts"] for part in self.table.parts()])

    @cached_property
    def norms(self) -> np.ndarray:
        return np.concatenate([part.head()["norms"] for part in self.table.parts()])

    @cached_property
    def _matrix(self) -> np.ndarray:  # type: ignore[override]
        parts = [rows for _, rows in self.blocks(len(self))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def ids(self, words: Words, any_case: bool = False) -> np.ndarray:
        return self.table.ids(strings(words), any_case)

    def take_words(self, ids: np.ndarray) -> pa.Array:
        ids = self._in_range(ids)
        found, order = [strings([])], np.empty(len(ids), np.int64)
        for part, which, places in self.table.located(ids):
            order[which] = sum(map(len, found)) + np.arange(len(which))
            found.append(take(part.words(), places))
        return take(pa.concat_arrays(found), order)

    def counts_at(self, ids: np.ndarray) -> np.ndarray:
        counts = np.empty(len(ids), np.int64)
        for part, which, places in self.table.located(self._in_range(ids)):
            counts[which] = part.head()["counts"][places]
        return counts

    def rows(self, ids: np.ndarray) -> np.ndarray:
        rows = np.empty((len(ids), self.dim), np.float32)
        for part, which, places in self.table.located(self._in_range(ids)):
            rows[which] = part.rows(places)
        return rows

    def blocks(self, size: int, limit: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        for part in self.table.parts(limit):
            for places, rows in part.blocks(size, len(self) if limit is None else limit):
                yield slice(part.start + places.start, part.start + places.stop), rows

    def _first_norms(self, limit: int | None) -> np.ndarray:
        if limit is None:
            return self.norms
        parts = (part.head()["norms"] for part in self.table.parts(limit))
        return np.concatenate([np.empty(0, np.float32), *parts])[:limit]


def _units(rows: np.ndarray) -> np.ndarray:
    return rows * inverse(norms_of(rows))[:, None]
