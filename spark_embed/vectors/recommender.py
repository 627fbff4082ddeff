"""What comes next, by a model's own score. It reads the table contexts/MODEL, and needs no Spark."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.arrays import read_part
from spark_embed.store.artifacts import ContextsArtifact, SequencesArtifact
from spark_embed.store.store import Snapshot
from spark_embed.vectors.space import WordList, top
from spark_embed.vectors.word_vectors import StoreLike, snapshot_of

SCORES_AT_ONCE = 1 << 24


class Recommendation(NamedTuple):
    recommended: str
    score: float


class Recommender(WordList):
    """Every word has a query. Those that were trained come first, and have a candidate, which ends in its bias."""

    def __init__(self, snapshot: Snapshot, model: str) -> None:
        table = f"contexts/{model}"
        artifact, log = snapshot.result(table, ContextsArtifact), snapshot.version.artifacts.get("sequences")
        parts = [read_part(f"{snapshot.folder(table)}/lookup/{number:05d}.arrow") for number in range(artifact.parts)]
        super().__init__(pa.concat_arrays([part["words"] for part in parts]), tokenizer=snapshot.tokenizer)
        self.queries = _joined([part["queries"] for part in parts]).reshape(-1, artifact.dim)
        self.candidates = _joined([part["candidates"] for part in parts]).reshape(-1, artifact.dim + 1)
        self._is_ordered = not isinstance(log, SequencesArtifact) or log.is_ordered

    @classmethod
    def of(cls, store: StoreLike, method: str | None = None) -> Self:
        snapshot = snapshot_of(store)
        return cls(snapshot, snapshot.vectors(method).model)

    def query_rows(self, ids: np.ndarray) -> np.ndarray:
        """With a last column of ones, so that the product with a candidate is the score."""
        return np.column_stack([self.queries[ids], np.ones(len(ids), np.float32)])

    def candidate_rows(self, ids: np.ndarray) -> np.ndarray:
        return self.candidates[ids]

    def recommend(self, items: str | int | Sequence[str | int], k: int = 10) -> list[Recommendation]:
        """The k items likeliest to follow one item or a session, oldest first. None of the session's is offered.

        Unknown items are passed over, as long as one is known.
        """
        session = [str(item) for item in ([items] if isinstance(items, str | int) else items)]
        if not session:
            raise SparkEmbedError("give at least one item")
        ids = np.array([found for item in session if (found := self.find(item)) is not None], np.int64)
        if not len(ids):
            raise self.unknown(session[-1])
        weights = 1 / np.arange(len(ids), 0, -1) ** 2 if self._is_ordered else None
        scores = self.candidates @ np.average(self.query_rows(ids), 0, weights).astype(np.float32)
        scores[ids[ids < len(scores)]] = -np.inf
        best = top(scores, k)
        return list(map(Recommendation, self.words_at(best), scores[best].tolist()))

    def offers(self, ids: np.ndarray, k: int) -> np.ndarray:
        """For each id its k best other candidates, best first. -1 fills a row if there are too few."""
        found = np.full((len(ids), k), -1)
        step = max(1, SCORES_AT_ONCE // len(self.candidates))
        for start in range(0, len(ids), step):
            own = ids[start : start + step]
            for row, scores in enumerate(self.query_rows(own) @ self.candidates.T):
                scores[own[row] : own[row] + 1] = -np.inf
                best = top(scores, k)
                found[start + row, : len(best)] = best
        return found


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
