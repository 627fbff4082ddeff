"""Scores any representation of words on rated pairs and on analogies, in any letter case."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from spark_embed.base.arrow import index_in, strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors.evaluation_sets import Analogies, Locations, Pairs, read_sets
from spark_embed.vectors.space import WordSpace

ANALOGY_WORDS = 30_000
COSINES_PER_BATCH = 1 << 25


@dataclass(frozen=True)
class Score:
    name: str  # of the file or the section
    measure: str  # spearman or accuracy
    value: float | None  # None if too little is covered
    covered: int  # pairs or questions whose words are all known
    total: int
    sections: tuple["Score", ...] = ()

    @property
    def coverage(self) -> float:
        return self.covered / self.total


def evaluate(vectors: WordSpace, files: Locations, analogy_words: int = ANALOGY_WORDS) -> list[Score]:
    """A score for each file, or for each file of a folder. Analogies use the commonest `analogy_words` words."""
    return score_sets(vectors, read_sets(files), analogy_words)


def score_sets(
    vectors: WordSpace, sets: Iterable[Pairs | Analogies], analogy_words: int = ANALOGY_WORDS
) -> list[Score]:
    if analogy_words < 1:
        raise SparkEmbedError(f"--analogy-words cannot be {analogy_words}: expected at least 1")
    return [
        _score_pairs(vectors, one) if isinstance(one, Pairs) else _score_analogies(vectors, one, analogy_words)
        for one in sets
    ]


def quality(scores: Iterable[Score]) -> float | None:
    """The mean of the scores that have a value; None if none has."""
    values = [score.value for score in scores if score.value is not None]
    return sum(values) / len(values) if values else None


def spearman(first: np.ndarray, second: np.ndarray) -> float | None:
    """Rank correlation, with ties at their mean rank; None if either side is constant."""
    ranks = []
    for values in (first, second):
        _, which, ties = np.unique(values, return_inverse=True, return_counts=True)
        if len(ties) < 2:
            return None
        ranks.append((np.cumsum(ties) - ties / 2)[which])
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])


def _ids(vectors: WordSpace, rows: Sequence[Sequence[str]]) -> np.ndarray:
    """The id of each word's commonest casing, or else of the token that it becomes; -1 if there is neither."""
    places: dict[str, int] = {}
    which = np.array([places.setdefault(word, len(places)) for row in rows for word in row])
    words = list(places)
    ids = index_in(pc.utf8_lower(strings(words)), vectors.lower_words)
    retries = [(place, form) for place in np.flatnonzero(ids < 0) for form in vectors.spellings(words[place])]
    found = index_in(pc.utf8_lower(strings(form for _, form in retries)), vectors.lower_words)
    for (place, _), form_id in zip(retries, found, strict=True):
        if ids[place] < 0:
            ids[place] = form_id
    return ids[which].reshape(len(rows), -1)


def _score_pairs(vectors: WordSpace, pairs: Pairs) -> Score:
    ids = _ids(vectors, pairs.words)
    covered = (ids >= 0).all(axis=1)
    value = spearman(vectors.pair_cosines(*ids[covered].T), np.array(pairs.ratings)[covered])
    return Score(pairs.name, "spearman", value, int(covered.sum()), len(ids))


def _score_analogies(vectors: WordSpace, analogies: Analogies, limit: int) -> Score:
    ids = _ids(vectors, analogies.words)
    covered = (ids.min(axis=1) >= 0) & (ids.max(axis=1) < limit)
    right = np.zeros(len(ids), bool)
    right[covered] = _answers(vectors, ids[covered, :3], limit) == ids[covered, 3]
    sections = np.array(analogies.sections)

    def score(name: str, inside: np.ndarray, parts: tuple[Score, ...] = ()) -> Score:
        asked = int(covered[inside].sum())
        value = int(right[inside].sum()) / asked if asked else None
        return Score(name, "accuracy", value, asked, int(inside.sum()), parts)

    parts = tuple(score(name, sections == name) for name in dict.fromkeys(analogies.sections))
    return score(analogies.name, np.ones(len(ids), bool), parts)


def _answers(vectors: WordSpace, questions: np.ndarray, limit: int) -> np.ndarray:
    """The 3CosAdd answer to each row of ids (a, b, c), as its commonest casing.

    Questions reuse few words, so each word's cosines are computed once, and a question only adds three rows.
    """
    words, rows = np.unique(questions, return_inverse=True)
    if len(words) > 3 and len(words) * min(limit, len(vectors)) > COSINES_PER_BATCH:
        return np.concatenate([_answers(vectors, half, limit) for half in np.array_split(questions, 2)])
    candidates = vectors.lower_words[:limit]
    commonest = index_in(candidates, candidates)
    cosines = vectors.cosines(words, limit)
    # No casing of a given word may be the answer, so each scores -inf in that word's row.
    casings = np.flatnonzero(np.isin(commonest, words))
    cosines[np.searchsorted(words, commonest[casings]), casings] = -np.inf
    answers, pair = np.empty(len(questions), np.int64), None
    offset, scores = _aligned(len(candidates)), _aligned(len(candidates))
    for number, (a, b, c) in enumerate(rows.reshape(-1, 3).tolist()):
        if pair != (a, b):
            pair = a, b
            offset.fill(-np.inf)
            np.subtract(cosines[b], cosines[a], out=offset, where=cosines[a] > -np.inf)
        best = np.add(offset, cosines[c], out=scores).argmax()
        answers[number] = commonest[best] if scores[best] > -np.inf else -1
    return answers


def _aligned(size: int) -> np.ndarray:
    """A float32 array that starts on a cache line; stores that straddle two lines are much slower."""
    spare = np.empty(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size]
