"""Finds for each query the rows with the highest inner products, by comparing all pairs."""

from collections.abc import Iterable

import numpy as np

# A tile of this many queries and candidates is scored at a time: 16 MB.
TILE_QUERIES, TILE_CANDIDATES = 256, 16384
GROUP = 16  # candidates that are first judged together, by their best

Best = tuple[np.ndarray, np.ndarray]  # for each query, a row of ids and a row of their scores


def best_products(
    queries: np.ndarray, blocks: Iterable[tuple[slice, np.ndarray]], k: int, own: np.ndarray | None = None
) -> Best:
    """Each query's k best candidates, best first, but for its `own` id. There must be k such candidates.

    `blocks` are the candidates' (ids, rows), at most TILE_CANDIDATES at a time.
    """
    best_ids, best = none_yet(len(queries), k)
    if not best.size:
        return best_ids, best
    tile = np.empty(TILE_QUERIES * TILE_CANDIDATES, np.float32)
    for span, rows in blocks:
        candidates = np.pad(rows, ((0, -len(rows) % GROUP), (0, 0))) if len(rows) % GROUP else rows
        for start in range(0, len(queries), TILE_QUERIES):
            some = slice(start, start + TILE_QUERIES)
            scores = tile[: len(queries[some]) * len(candidates)].reshape(-1, len(candidates))
            np.matmul(queries[some], candidates.T, out=scores)
            scores[:, len(rows) :] = -np.inf
            if own is not None:
                inside = np.flatnonzero((own[some] >= span.start) & (own[some] < span.stop))
                scores[inside, own[some][inside] - span.start] = -np.inf
            places = _contenders(scores, k)
            found = places + span.start, np.take_along_axis(scores, places, axis=1)
            best_ids[some], best[some] = better_of((best_ids[some], best[some]), found)
    return ranked((best_ids, best))


def none_yet(queries: int, k: int) -> Best:
    return np.zeros((queries, k), np.int32), np.full((queries, k), -np.inf, np.float32)


def better_of(earlier: Best, found: Best) -> Best:
    """The best of both, as many as `earlier` has, in no order."""
    k = earlier[0].shape[1]
    ids, scores = (np.hstack(both) for both in zip(earlier, found, strict=True))
    kept = np.argpartition(scores, -k, axis=1)[:, -k:]
    return np.take_along_axis(ids, kept, axis=1), np.take_along_axis(scores, kept, axis=1)


def ranked(best: Best) -> Best:
    """Best first, and ties by id."""
    ids, scores = best
    order = np.lexsort((ids, -scores), axis=1)
    return np.take_along_axis(ids, order, axis=1), np.take_along_axis(scores, order, axis=1)


def _contenders(scores: np.ndarray, k: int) -> np.ndarray:
    """Per row, columns that include its k best: those of the k groups with the highest maxima.

    Taking maxima is many times faster than selecting among all columns.
    """
    groups = scores.shape[1] // GROUP
    maxima = scores.reshape(len(scores), GROUP, groups).max(axis=1)
    kept = min(k, groups)
    leading = np.argpartition(maxima, -kept, axis=1)[:, -kept:]
    return (leading[:, :, None] + groups * np.arange(GROUP)).reshape(len(scores), -1)
