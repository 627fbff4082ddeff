"""One-hot, co-occurrence and PPMI rows as word vectors. Their tables are streamed, never held whole."""

import shlex
from typing import Any

import numpy as np
lazy from scipy import sparse

from spark_embed.base.arrow import to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.cells import Cells, scan_cells
from spark_embed.store.store import Snapshot
from spark_embed.vectors.space import WordSpace, inverse
from spark_embed.vectors.word_vectors import StoreLike, WordVectors, snapshot_of

VALUE_COLUMNS = {"cooccurrence": "weight", "ppmi": "ppmi"}
SPARSE_METHODS = ("onehot", *VALUE_COLUMNS)
QUERY_VALUES = 1 << 26  # of the dense query rows in one pass over a table


def representation(store: StoreLike, method: str | None = None) -> WordSpace:
    """A method's vectors, or one of the sparse representations onehot, cooccurrence and ppmi."""
    snapshot = snapshot_of(store)
    if method == "onehot":
        return OneHot(*vocabulary_of(snapshot))
    if method in VALUE_COLUMNS:
        return ContextRows(snapshot, method)
    return WordVectors.of(snapshot, method)


def vocabulary_of(snapshot: Snapshot) -> tuple[Any, ...]:
    """The arguments that make a `WordList` of the corpus's words."""
    table = snapshot.read("vocabulary", ["word", "count"])
    return table["word"], to_numpy(table["count"]), snapshot.tokenizer


def count_table(snapshot: Snapshot, table: str) -> list[str]:
    if table not in snapshot.tables:
        raise SparkEmbedError(
            f"{snapshot.root} has no table {table!r}; add it with "
            f"`spark-embed run INPUT --out {shlex.quote(snapshot.root)} --tables {table}`"
        )
    return snapshot.parts(table)


class OneHot(WordSpace):
    """Every word is its own dimension, so no two words are alike."""

    def cosines(self, ids: np.ndarray, limit: int | None = None) -> np.ndarray:
        return np.equal.outer(ids, np.arange(len(self))[:limit]).astype(np.float32)

    def pair_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.equal(first, second).astype(np.float32)


class ContextRows(WordSpace):
    """A word is its row of the table `cooccurrence` or `ppmi`."""

    def __init__(self, snapshot: Snapshot, table: str) -> None:
        self._parts = count_table(snapshot, table)
        self._columns = ("word_id", "context_id", VALUE_COLUMNS[table])
        super().__init__(*vocabulary_of(snapshot))

    def rows(self, ids: np.ndarray) -> Any:
        """The rows of these ids, as a SciPy sparse array."""
        distinct, which = np.unique(ids, return_inverse=True)
        nothing = Cells(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        found = scan_cells(self._parts, self._columns, distinct)
        rows, columns, values = map(np.concatenate, zip(nothing, *found, strict=True))
        return sparse.csr_array((values, (np.searchsorted(distinct, rows), columns)), (len(distinct), len(self)))[which]

    def cosines(self, ids: np.ndarray, limit: int | None = None) -> np.ndarray:
        size = len(self) if limit is None else min(limit, len(self))
        dots = np.zeros((size, len(ids)), np.float32)
        if not dots.size:
            return dots.T
        step = max(QUERY_VALUES // len(self), 1)
        if len(ids) > step:
            return np.vstack([self.cosines(ids[start : start + step], limit) for start in range(0, len(ids), step)])
        queries, squares = self._unit_rows(ids).T.astype(np.float32).toarray(order="C"), np.zeros(size)
        wanted = None if size == len(self) else np.arange(size)
        for rows, columns, values in scan_cells(self._parts, self._columns, wanted):
            span = slice(rows.min(), rows.max() + 1)
            rows = rows - span.start
            # Rows ascend, so they only need their offsets; SciPy would sort the contexts too.
            offsets = np.searchsorted(rows, np.arange(span.stop - span.start + 1))
            block = sparse.csr_array((values.astype(np.float32), columns, offsets), (len(offsets) - 1, len(self)))
            dots[span] += block @ queries
            squares[span] += np.bincount(rows, np.square(values, dtype=np.float64))
        dots *= inverse(np.sqrt(squares))[:, None]
        return np.ascontiguousarray(dots.T)

    def pair_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        distinct, which = np.unique(np.concatenate([first, second]), return_inverse=True)
        units = self._unit_rows(distinct)
        return (units[which[: len(first)]] * units[which[len(first) :]]).sum(axis=1)

    def _unit_rows(self, ids: np.ndarray) -> Any:
        rows = self.rows(ids)
        rows.data *= np.repeat(inverse(np.sqrt((rows * rows).sum(axis=1))), np.diff(rows.indptr))
        return rows
