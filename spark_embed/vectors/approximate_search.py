"""Shortlists the rows with the highest inner products, with FAISS: an inverted file of product-quantised rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy import faiss

from spark_embed.vectors.exact_search import Best

Fetch = Callable[[np.ndarray], np.ndarray]  # the float32 rows of some ids

ROWS_PER_LIST = 40  # in the sample that places the lists; FAISS asks for 39
VALUES_AT_ONCE = 1 << 23


class Effort(NamedTuple):
    probed: int = 0  # lists that a query looks through
    shortlisted: int = 0  # rows that it then scores exactly


def row_bytes(dim: int) -> int:
    """In an index: four bits for every two values, and the id."""
    return -(-dim // 4) + 8


def lists_for(rows: int) -> int:
    return max(1, min(round(2 * rows**0.5), rows // ROWS_PER_LIST))


def built_index(fetch: Fetch, ids: range, dim: int, threads: int) -> np.ndarray:
    """The bytes of an index of these rows."""
    faiss, lists = _faiss(threads), lists_for(len(ids))
    width = dim + dim % 2
    # Each row is coded as its difference from its list's centre, since trained vectors crowd into a narrow cone.
    index = faiss.index_factory(width, f"IVF{lists},PQ{width // 2}x4fsr", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1  # or FAISS prints advice
    sample = np.random.default_rng(0).choice(len(ids), min(len(ids), lists * ROWS_PER_LIST), replace=False)
    index.train(_even(fetch(ids.start + sample)))
    step = max(1, VALUES_AT_ONCE // dim)
    for start in range(ids.start, ids.stop, step):
        some = np.arange(start, min(start + step, ids.stop))
        index.add_with_ids(_even(fetch(some)), some)
    return faiss.serialize_index(index)


class Index:
    """Several threads may search it at once."""

    def __init__(self, content: np.ndarray, fetch: Fetch, effort: Effort) -> None:
        self._index, self._fetch = _faiss(1).deserialize_index(content), fetch
        self._index.nprobe, self._shortlisted = effort

    def shortlists(self, queries: np.ndarray, own: np.ndarray | None) -> Best:
        """Each query's likeliest rows but for its `own`, with their exact scores; -inf where there are too few."""
        _faiss(threads=1)
        ids = self._index.search(_even(queries), self._shortlisted)[1]
        rows = self._fetch(np.maximum(ids, 0).ravel()).reshape(*ids.shape, -1)
        scores = np.einsum("ijk,ik->ij", rows, queries)
        scores[(ids < 0) if own is None else (ids < 0) | (ids == own[:, None])] = -np.inf
        return ids, scores


def _even(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, ((0, 0), (0, 1))) if rows.shape[1] % 2 else rows


def _faiss(threads: int) -> Any:
    faiss.omp_set_num_threads(threads)  # for the calling thread
    return faiss
