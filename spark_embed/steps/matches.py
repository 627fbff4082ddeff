"""For each of many queries, the candidates with the highest inner products: exactly, or with a measured recall."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spark_embed.base import files
from spark_embed.base.parallel import even_ranges, in_threads
from spark_embed.engine.operations import Engine
from spark_embed.steps.step import Job
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.vectors.approximate_search import (
    VALUES_AT_ONCE,
    Effort,
    Fetch,
    Index,
    built_index,
    lists_for,
    row_bytes,
)
from spark_embed.vectors.exact_search import TILE_CANDIDATES, Best, best_products, better_of, none_yet, ranked

EXACT_CANDIDATES = 200_000
LEAST_RECALL, SAMPLED_QUERIES = 0.95, 1000
INDEX_BYTES = 128 << 20  # more candidates make several indexes, which a task loads in turn
EXACT_QUERIES, APPROXIMATE_QUERIES = 20_000, 100_000  # per part
TIE = 1e-6  # of the best score: a score this near the k-th best is as good

Write = Callable[[int, np.ndarray, np.ndarray, np.ndarray], None]  # part, queries' ids, matches' ids, their scores


class RowSource(NamedTuple):
    size: int
    dim: int
    open: Callable[[], Fetch]  # called in tasks


@dataclass(frozen=True)
class Search:
    """Exact, until it has indexes."""

    queries: RowSource
    candidates: RowSource
    k: int
    skips_own: bool  # query i is candidate i
    indexes: Sequence[str] = ()
    effort: Effort = field(default_factory=Effort)

    def __call__(self, ids: np.ndarray, threads: int = 1) -> Best:
        queries, fetch = self.queries.open()(ids), self.candidates.open()
        if not self.indexes:
            return best_products(queries, self._blocks(fetch), self.k, ids if self.skips_own else None)
        best = none_yet(len(ids), self.k)
        for url in self.indexes:
            self._improve(best, Index(read_part(url)["index"], fetch, self.effort), ids, queries, threads)
        best_ids, scores = ranked(best)
        if len(short := np.flatnonzero(np.isinf(scores[:, -1]))):  # their lists held fewer than k rows
            best_ids[short], scores[short] = replace(self, indexes=())(ids[short])
        return best_ids, scores

    def _improve(self, best: Best, index: Index, ids: np.ndarray, queries: np.ndarray, threads: int) -> None:
        def search(span: tuple[int, int]) -> None:
            some = slice(*span)
            found = index.shortlists(queries[some], ids[some] if self.skips_own else None)
            best[0][some], best[1][some] = better_of((best[0][some], best[1][some]), found)

        batches = math.ceil(queries.size * self.effort.shortlisted / VALUES_AT_ONCE)
        in_threads(search, even_ranges(len(ids), min(batches, len(ids))), threads)

    def _blocks(self, fetch: Fetch) -> Iterator[tuple[slice, np.ndarray]]:
        size = self.candidates.size
        for start in range(0, size, TILE_CANDIDATES):
            stop = min(start + TILE_CANDIDATES, size)
            yield slice(start, stop), fetch(np.arange(start, stop))


def write_best_matches(
    job: Job, queries: RowSource, candidates: RowSource, k: int, write: Write, skips_own: bool = False
) -> None:
    """Calls `write` in tasks, for parts numbered from 0. A query's matches come best first, and are at most k."""
    engine, search = job.engine, Search(queries, candidates, min(k, candidates.size - skips_own), skips_own)
    scratch = job.scratch("index")
    if candidates.size > EXACT_CANDIDATES and queries.size > SAMPLED_QUERIES and not job.settings.exact_neighbours:
        search, recall = engine.once(tuned, replace(search, indexes=write_indexes(engine, candidates, scratch)))
        if search.indexes:
            job.stage.note(f"approximate search, with a recall of {recall:.3f} on {SAMPLED_QUERIES:,} sampled rows")
        else:
            job.stage.note(f"exact search, since no quicker one reaches a recall of {LEAST_RECALL} on these vectors")
    parts = engine.width * -(
        -queries.size // ((APPROXIMATE_QUERIES if search.indexes else EXACT_QUERIES) * engine.width)
    )

    def write_part(threads: int, numbered: tuple[int, tuple[int, int]]) -> None:
        ids = np.arange(*numbered[1])
        write(numbered[0], ids, *search(ids, threads))

    numbered = enumerate(even_ranges(queries.size, max(1, parts)))
    if search.indexes:  # a task's threads share an index
        cores = engine.task_cores
        engine.map_batches(lambda some: [write_part(cores, each) for each in some], numbered)  # type: ignore[func-returns-value]
    else:
        engine.map(partial(write_part, 1), numbered)
    files.remove(scratch)


def write_indexes(engine: Engine, candidates: RowSource, folder: str) -> list[str]:
    ranges = even_ranges(candidates.size, math.ceil(candidates.size * row_bytes(candidates.dim) / INDEX_BYTES))
    threads = engine.threads_per_worker(len(ranges))

    def write(span: tuple[int, int]) -> str:
        index = built_index(candidates.open(), range(*span), candidates.dim, threads)
        write_parts(url := f"{folder}/{span[0]}.arrow", [{"index": index}])
        return url

    return engine.map_batches(lambda spans: list(map(write, spans)), ranges)


def tuned(search: Search) -> tuple[Search, float]:
    """The search at the least effort that reaches LEAST_RECALL, and its recall. The exact search if none does."""
    exact = replace(search, indexes=())
    ids = np.sort(np.random.default_rng(0).choice(search.queries.size, SAMPLED_QUERIES, replace=False))
    truth = exact(ids)[1]
    floors = truth[:, -1:] - TIE * np.abs(truth).max(axis=1, keepdims=True)
    rows = search.candidates.size // len(search.indexes)

    def recalls(effort: Effort) -> np.ndarray:
        return (replace(search, effort=effort)(ids)[1] >= floors).mean(axis=1)

    effort = Effort(2, 2 * search.k + 2)
    found = recalls(effort)
    # The whole table should reach the recall, not only a lucky sample.
    while found.mean() - 2 * found.std() / len(found) ** 0.5 < LEAST_RECALL:
        raised = [effort._replace(probed=effort.probed * 3 // 2)] * (effort.probed < lists_for(rows))
        raised += [effort._replace(shortlisted=effort.shortlisted * 3 // 2)] * (effort.shortlisted < rows // 200)
        if not raised:
            return exact, 1.0
        effort, found = max(((each, recalls(each)) for each in raised), key=lambda tried: tried[1].mean())
    return replace(search, effort=effort), float(found.mean())
