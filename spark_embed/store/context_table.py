"""The table contexts/MODEL, with a raw copy in which the product of a query and a candidate is their whole score."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import strings, take
from spark_embed.store import schemas
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.artifacts import ContextsArtifact
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import write_part


def write_context_part(
    folder: str,
    model: str,
    number: int,
    first_id: int,
    words: pa.Array,
    queries: np.ndarray,
    candidates: np.ndarray | None = None,
    biases: np.ndarray | None = None,
) -> None:
    """Words that were not trained have only a query, and come in the last parts."""
    raw = {"words": words, "queries": np.column_stack([queries, np.ones(len(words))]).astype(np.float32)}
    public = [pa.nulls(len(words))] * 2
    if candidates is not None and biases is not None:
        raw["candidates"] = np.column_stack([candidates, biases]).astype(np.float32)
        public = [candidates, biases.astype(np.float32)]
    ids = np.arange(first_id, first_id + len(words), dtype=np.int32)
    write_part(f"{folder}/contexts/{model}", number, schemas.CONTEXTS, ids, words, queries, *public)
    for name, values in raw.items():
        write_parts(f"{folder}/{name}/{number:05d}.arrow", [{name: values}])


class ContextTable:
    """Reads the parts that it needs, and keeps the last few."""

    def __init__(self, snapshot: Snapshot, model: str) -> None:
        self.artifact = snapshot.result(f"contexts/{model}", ContextsArtifact)
        self._read: Callable[[str, int], Any] = lru_cache(8)(partial(_read, snapshot.folder(f"contexts/{model}")))

    def words(self, ids: np.ndarray) -> pa.Array:
        chosen = self._by_part(ids)
        words = pa.concat_arrays([strings([]), *(take(self._read("words", n), places) for n, _, places in chosen)])
        return take(words, np.argsort(np.concatenate([np.empty(0, int), *(at for _, at, _ in chosen)])))

    def queries(self, ids: np.ndarray) -> np.ndarray:
        return self._rows("queries", ids)

    def candidates(self, ids: np.ndarray) -> np.ndarray:
        return self._rows("candidates", ids)

    def _rows(self, name: str, ids: np.ndarray) -> np.ndarray:
        rows = np.empty((len(ids), self.artifact.dim + 1), np.float32)
        for number, at, places in self._by_part(ids):
            rows[at] = self._read(name, number).reshape(-1, rows.shape[1])[places]
        return rows

    def _by_part(self, ids: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Each part's number, where its ids stand among `ids`, and their places in it."""
        numbers, starts = np.searchsorted(self.artifact.ends, ids, "right"), (0, *self.artifact.ends)
        found = ((int(number), np.flatnonzero(numbers == number)) for number in np.flatnonzero(np.bincount(numbers)))
        return [(number, at, ids[at] - starts[number]) for number, at in found]


def _read(folder: str, name: str, number: int) -> Any:
    return read_part(f"{folder}/{name}/{number:05d}.arrow")[name]
