"""Scores any representation of words on rated pairs and on analogies, in any letter case."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from spark_embed.base.arrow import index_in, to_arrow, to_numpy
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
    covered: int  # pairs or questions that were scored: those whose words every compared model knows
    total: int
    covered_alone: int  # those whose words this model knows
    sections: tuple[Score, ...] = ()

    @property
    def coverage(self) -> float:
        return self.covered / self.total


def evaluate(
    vectors: WordSpace, files: Locations, analogy_words: int = ANALOGY_WORDS, rating_column: str | None = None
) -> list[Score]:
    """A score for each file, or for each file of a folder. Analogies use the commonest `analogy_words` words."""
    if rating_column is None and vectors.tokenizer:
        rating_column = vectors.tokenizer.settings.rating_column
    return score_sets(vectors, read_sets(files, rating_column), analogy_words)


def score_sets(
    vectors: WordSpace, sets: Iterable[Pairs | Analogies], analogy_words: int = ANALOGY_WORDS
) -> list[Score]:
    return compare_on([vectors], sets, analogy_words)[0]


def compare_on(
    spaces: Sequence[WordSpace], sets: Iterable[Pairs | Analogies], analogy_words: int = ANALOGY_WORDS
) -> list[list[Score]]:
    """Each space's scores, on the pairs and questions that all of them cover, and with the same possible answers.

    A set has a value for every space or for none, so the spaces' means compare too.
    """
    if analogy_words < 1:
        raise SparkEmbedError(f"--analogy-words cannot be {analogy_words}: expected at least 1")
    by_set = [
        _score_pairs(spaces, one) if isinstance(one, Pairs) else _score_analogies(spaces, one, analogy_words)
        for one in sets
    ]
    return [[scores[place] for scores in by_set] for place in range(len(spaces))]


def quality(scores: Iterable[Score]) -> float | None:
    """The mean of the scores that have a value; None if none has."""
    values = [score.value for score in scores if score.value is not None]
    return sum(values) / len(values) if values else None


def _ids(vectors: WordSpace, rows: Sequence[Sequence[str]]) -> np.ndarray:
    """The id of each word's commonest casing, or else of the token that it becomes; -1 if there is neither."""
    places: dict[str, int] = {}
    which = np.array([places.setdefault(word, len(places)) for row in rows for word in row])
    words = list(places)
    ids = vectors.ids(words, any_case=True)
    retries = [(place, form) for place in np.flatnonzero(ids < 0) for form in vectors.spellings(words[place])]
    found = vectors.ids([form for _, form in retries], any_case=True)
    for (place, _), form_id in zip(retries, found, strict=True):
        if ids[place] < 0:
            ids[place] = form_id
    return ids[which].reshape(len(rows), -1)


def _score_pairs(spaces: Sequence[WordSpace], pairs: Pairs) -> list[Score]:
    ids = np.array([_ids(space, pairs.words) for space in spaces])
    is_known = ids.min(axis=2) >= 0
    is_covered = is_known.all(axis=0)
    ratings = np.array(pairs.ratings)[is_covered]
    values = [_rho(space.pair_cosines(*own[is_covered].T), ratings) for space, own in zip(spaces, ids, strict=True)]
    return [
        Score(pairs.name, "spearman", value, len(ratings), len(pairs.words), int(own.sum()))
        for value, own in zip(values, is_known, strict=True)
    ]


def _rho(cosines: np.ndarray, ratings: np.ndarray) -> float | None:
    """None if the ratings give no order to find; 0 if the cosines give none."""
    if len(np.unique(ratings)) < 2:
        return None
    if not np.ptp(cosines):
        return 0.0
    return float(np.corrcoef(_ranks(cosines), _ranks(ratings))[0, 1])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Twice the mean rank of equal values. SciPy has this too, but takes longer to import than a query to run."""
    return np.add(*(to_numpy(pc.rank(to_arrow(values), tiebreaker=end)) for end in ("min", "max")))


def _score_analogies(spaces: Sequence[WordSpace], analogies: Analogies, limit: int) -> list[Score]:
    ids = np.array([_ids(space, analogies.words) for space in spaces])
    is_known = (ids.min(axis=2) >= 0) & (ids.max(axis=2) < limit)
    is_covered = is_known.all(axis=0)
    scores = []
    for space, questions, is_own in zip(spaces, ids[:, is_covered], is_known, strict=True):
        barred = _unshared(space, spaces, questions, limit)
        is_right = np.zeros(len(is_covered), bool)
        is_right[is_covered] = _answers(space, questions[:, :3], limit, barred) == questions[:, 3]
        scores.append(_accuracy(analogies, np.array([is_right, is_covered, is_own])))
    return scores


def _unshared(space: WordSpace, spaces: Sequence[WordSpace], questions: np.ndarray, limit: int) -> np.ndarray:
    """The ids of the possible answers that some other space lacks. With more wrong answers, a question is harder."""
    candidates = pc.utf8_lower(space.first_words(limit))
    is_shared = np.ones(len(candidates), bool)
    for other in spaces:
        if other is not space:
            is_shared &= index_in(candidates, pc.utf8_lower(other.first_words(limit))) >= 0
    is_shared[questions] = True  # all have these words, if in another spelling: `new york` and `new_york`
    return np.flatnonzero(~is_shared)


def _accuracy(analogies: Analogies, marks: np.ndarray) -> Score:
    """The three rows of `marks` say of each question whether it is right, covered, and covered alone."""

    def score(name: str, marks: np.ndarray, parts: tuple[Score, ...] = ()) -> Score:
        right, covered, alone = marks.sum(axis=1).tolist()
        return Score(name, "accuracy", right / covered if covered else None, covered, marks.shape[1], alone, parts)

    sections = np.array(analogies.sections)
    parts = tuple(score(name, marks[:, sections == name]) for name in dict.fromkeys(analogies.sections))
    return score(analogies.name, marks, parts)


def _answers(vectors: WordSpace, questions: np.ndarray, limit: int, barred: np.ndarray) -> np.ndarray:
    """The 3CosAdd answer to each row of ids (a, b, c), as its commonest casing.

    Questions reuse few words, so each word's cosines are computed once, and a question only adds three rows.
    """
    words, rows = np.unique(questions, return_inverse=True)
    if len(words) > 3 and len(words) * min(limit, len(vectors)) > COSINES_PER_BATCH:
        return np.concatenate([_answers(vectors, half, limit, barred) for half in np.array_split(questions, 2)])
    candidates = pc.utf8_lower(vectors.first_words(limit))
    commonest = index_in(candidates, candidates)
    cosines = vectors.cosines(words, limit)
    cosines[:, barred] = -np.inf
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
