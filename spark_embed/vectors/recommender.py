"""What comes next, by a model's own score. It reads the table contexts/MODEL, and needs no Spark."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.artifacts import SequencesArtifact
from spark_embed.store.context_table import ContextTable
from spark_embed.store.store import Snapshot
from spark_embed.vectors.exact_search import TILE_CANDIDATES, best_products
from spark_embed.vectors.space import WordList, top
from spark_embed.vectors.word_vectors import StoreLike, snapshot_of


class Recommendation(NamedTuple):
    recommended: str
    score: float


class Recommender(WordList):
    """Any of its words can be asked about. The first `candidates` of them can be offered."""

    def __init__(self, snapshot: Snapshot, model: str) -> None:
        self._table, log = ContextTable(snapshot, model), snapshot.version.artifacts.get("sequences")
        super().__init__(self._table.words(np.arange(self._table.artifact.ends[-1])), tokenizer=snapshot.tokenizer)
        self.candidates = self._table.artifact.candidates
        self._is_ordered = not isinstance(log, SequencesArtifact) or log.is_ordered

    @classmethod
    def of(cls, store: StoreLike, method: str | None = None) -> Self:
        snapshot = snapshot_of(store)
        return cls(snapshot, snapshot.vectors(method).model)

    def recommend(self, items: str | int | Sequence[str | int], k: int = 10) -> list[Recommendation]:
        """The k items likeliest to follow one item or a session, oldest first. None of the session's is offered.

        Unknown items are passed over, as long as one is known.
        """
        session = [str(item) for item in ([items] if isinstance(items, str | int | np.integer) else items)]
        if not session:
            raise SparkEmbedError("give at least one item")
        ids = self.first_known(list(map(self.spellings, session)))
        if not len(ids := ids[ids >= 0]):
            raise self.unknown(session[-1])
        weights = 1 / np.arange(len(ids), 0, -1) ** 2 if self._is_ordered else None
        query = np.average(self._table.queries(ids), 0, weights).astype(np.float32)
        scores = np.concatenate([rows @ query for _, rows in self._kept_blocks])
        scores[ids[ids < len(scores)]] = -np.inf
        best = top(scores, k)
        return list(map(Recommendation, self.words_at(best), scores[best].tolist(), strict=True))

    def offers(self, ids: np.ndarray, k: int) -> np.ndarray:
        """For each id its k best other candidates, best first; fewer if there are no more."""
        return best_products(self._table.queries(ids), self._blocks(), min(k, self.candidates - 1), ids)[0]

    @cached_property
    def _kept_blocks(self) -> list[tuple[slice, np.ndarray]]:
        return list(self._blocks())

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, self.candidates, TILE_CANDIDATES):
            stop = min(start + TILE_CANDIDATES, self.candidates)
            yield slice(start, stop), self._table.candidates(np.arange(start, stop))
