"""The n-gram rows of a fastText model, from which an unknown word gets its vector."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_embed.base.arrow import to_numpy
from spark_embed.store.tables import matrix_of, open_part
from spark_embed.text.subwords import ngram_buckets

VALUES_PER_BLOCK = 1 << 22


class NgramRows:
    """A table ngrams/METHOD. Only the row groups that a word needs are read, once."""

    def __init__(
        self, parts: Sequence[str], dim: int, shortest: int, longest: int, buckets: int, axes: np.ndarray | None = None
    ) -> None:
        self.parts, self.dim, self._axes = parts, dim, axes
        self.shortest, self.longest, self.buckets = shortest, longest, buckets
        self._loaded: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def __reduce__(self) -> tuple:
        return NgramRows, (self.parts, self.dim, self.shortest, self.longest, self.buckets, self._axes)

    def projected(self, axes: np.ndarray) -> "NgramRows":
        """The same rows, each multiplied by a matrix."""
        axes = axes if self._axes is None else self._axes @ axes
        return NgramRows(self.parts, axes.shape[1], self.shortest, self.longest, self.buckets, axes)

    def groups(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All (buckets, rows), ascending, a row group at a time."""
        return map(self._read, range(len(self._groups)))

    def sums(self, words: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per word: the sum of its n-grams' rows, its number of n-grams, and whether any of them has a row."""
        offsets, buckets = ngram_buckets(words, self.shortest, self.longest, self.buckets)
        sizes = np.diff(offsets)
        owners = np.repeat(np.arange(len(words)), sizes)
        sums, found = np.zeros((len(words), self.dim), np.float32), np.zeros(len(words), bool)
        step = VALUES_PER_BLOCK // self.dim
        for start in range(0, len(buckets), step):
            rows, present = self._rows(buckets[start : start + step])
            block_owners, firsts = np.unique(owners[start : start + step], return_index=True)
            sums[block_owners] += np.add.reduceat(rows, firsts)
            found[block_owners] |= np.logical_or.reduceat(present, firsts)
        return sums, sizes, found

    def _rows(self, buckets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, present = np.zeros((len(buckets), self.dim), np.float32), np.zeros(len(buckets), bool)
        order = np.argsort(buckets)
        cuts = np.append(np.searchsorted(buckets[order], self._first_buckets), len(buckets))
        for group in np.flatnonzero(np.diff(cuts)).tolist():
            if group not in self._loaded:
                self._loaded[group] = self._read(group)
            held, vectors = self._loaded[group]
            asked = order[cuts[group] : cuts[group + 1]]
            places = np.searchsorted(held, buckets[asked], side="right") - 1
            hit = held[places] == buckets[asked]
            rows[asked[hit]], present[asked[hit]] = vectors[places[hit]], True
        return rows, present

    @cached_property
    def _groups(self) -> list[tuple[pq.ParquetFile, int]]:
        return [
            (part, group)
            for part in map(open_part, self.parts)
            for group in range(part.num_row_groups)
            if part.metadata.row_group(group).num_rows
        ]

    @cached_property
    def _first_buckets(self) -> np.ndarray:
        return np.array([part.metadata.row_group(group).column(0).statistics.min for part, group in self._groups])

    def _read(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        part, group = self._groups[number]
        table = part.read_row_group(group)
        rows = matrix_of(table["vector"], self.dim if self._axes is None else len(self._axes))
        return to_numpy(table["bucket"]), rows if self._axes is None else rows @ self._axes
