"""The n-gram rows of a fastText model, from which an unknown word gets its vector."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_embed.base.arrow import to_numpy
from spark_embed.store.tables import matrix_of, open_part
from spark_embed.text.subwords import ngram_buckets

VALUES_PER_BLOCK = 1 << 22
KEPT_VALUES = 1 << 27


class NgramRows:
    """A table ngrams/METHOD. Only the row groups that a word needs are read, and up to KEPT_VALUES of them stay."""

    def __init__(
        self, parts: Sequence[str], dim: int, shortest: int, longest: int, buckets: int, axes: np.ndarray | None = None
    ) -> None:
        self.parts, self.dim, self._axes = parts, dim, axes
        self.shortest, self.longest, self.buckets = shortest, longest, buckets
        self._loaded: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._room, self._lock = KEPT_VALUES, threading.Lock()

    def __reduce__(self) -> tuple:
        return NgramRows, (self.parts, self.dim, self.shortest, self.longest, self.buckets, self._axes)

    def projected(self, axes: np.ndarray) -> NgramRows:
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
        groups = np.searchsorted(self._first_buckets, buckets, side="right") - 1
        order = np.argsort(groups, kind="stable")  # each group is visited once, and its owners ascend
        cuts = np.searchsorted(groups[order], np.arange(len(self._groups) + 1))
        step = VALUES_PER_BLOCK // self.dim
        for group in np.flatnonzero(np.diff(cuts)).tolist():
            held, rows = self._group(group)
            asked = order[cuts[group] : cuts[group + 1]]
            places = np.searchsorted(held, buckets[asked], side="right") - 1
            is_held = held[places] == buckets[asked]
            asked, places = asked[is_held], places[is_held]
            for start in range(0, len(asked), step):
                some, firsts = np.unique(owners[asked[start : start + step]], return_index=True)
                sums[some] += np.add.reduceat(rows[places[start : start + step]], firsts)
                found[some] = True
        return sums, sizes, found

    def _group(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:  # a Parquet file serves one thread at a time
            if number in self._loaded:
                return self._loaded[number]
            buckets, rows = self._read(number)
            if rows.size <= self._room:
                self._loaded[number], self._room = (buckets, rows), self._room - rows.size
            return buckets, rows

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
