"""The questions that every representation of words answers, dense or sparse."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import Words, index_in, strings, take, to_numpy, true_at
from spark_embed.base.errors import SparkEmbedError
lazy from spark_embed.text.tokenizer import Tokenizer

ANALOGY_RULES = ("3cosadd", "3cosmul")
COSMUL_EPSILON = 1e-6  # gensim's; Levy and Goldberg (2014) use 1e-3
SPELLING_CANDIDATES = 300
SPELLING_WORDS = 1_000_000  # near spellings come from the commonest words


class Neighbour(NamedTuple):
    word: str
    similarity: float


def top(scores: np.ndarray, k: int) -> np.ndarray:
    """The places of the k highest scores, best first and ties by place. A score of -inf is left out."""
    if k < 1:
        raise SparkEmbedError(f"cannot show {k} results; ask for at least 1")
    floor = np.partition(scores, -k)[-k] if k < len(scores) else -np.inf
    places = np.flatnonzero((scores >= floor) & (scores > -np.inf))
    return places[np.argsort(-scores[places], kind="stable")[:k]]


def inverse(norms: np.ndarray) -> np.ndarray:
    """1 / norm, and 0 for a zero vector, whose cosine with anything is thus 0."""
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)


class WordList:
    """Words by id, and the way from what a user types to one of them."""

    def __init__(self, words: Words, counts: np.ndarray | None = None, tokenizer: Tokenizer | None = None) -> None:
        self.words = strings(words)
        self.counts = np.zeros(len(self.words), np.int64) if counts is None else np.asarray(counts, np.int64)
        self.tokenizer = tokenizer

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return self.find(word) is not None

    @property
    def has_foreign_words(self) -> bool:
        """Whether some of its words never went through the tokenizer, and so may be in another letter case."""
        return self.tokenizer is None

    @cached_property
    def lower_words(self) -> pa.Array:
        return pc.utf8_lower(self.words)

    def ids(self, words: Words, any_case: bool = False) -> np.ndarray:
        """The id of each word as it is spelled, or with `any_case` of its commonest casing; -1 for an unknown one."""
        if any_case:
            return index_in(pc.utf8_lower(strings(words)), self.lower_words).astype(np.int64)
        return index_in(strings(words), self.words).astype(np.int64)

    def closest_ids(self, words: Words) -> np.ndarray:
        """The id of each word as it is spelled, or else in another letter case."""
        words = strings(words)
        ids = self.ids(words)
        if len(unknown := np.flatnonzero(ids < 0)):
            ids[unknown] = self.ids(take(words, unknown), any_case=True)
        return ids

    def take_words(self, ids: np.ndarray) -> pa.Array:
        return take(self.words, ids)

    def words_at(self, ids: np.ndarray) -> list[str]:
        return self.take_words(ids).to_pylist()

    def counts_at(self, ids: np.ndarray) -> np.ndarray:
        return self.counts[ids]

    def first_words(self, limit: int) -> pa.Array:
        return self.take_words(np.arange(min(limit, len(self))))

    def spellings(self, word: str) -> list[str]:
        """The forms that a typed word may have here, the likeliest first."""
        return list(self.tokenizer.spellings(word)) if self.tokenizer else [word, "_".join(word.split())]

    def find(self, word: str) -> int | None:
        """The id of a word as a user types it. Among foreign words, another letter case is the last resort."""
        found = int(self.first_known([self.spellings(word)])[0])
        return found if found >= 0 else None

    def first_known(self, spellings: Sequence[Sequence[str]]) -> np.ndarray:
        """For each word the id that `find` gives, or -1, from its `spellings`."""
        found = np.full(len(spellings), -1)
        for any_case in (False, True) if self.has_foreign_words else (False,):
            for rank in range(max(map(len, spellings), default=0)):
                if left := [place for place in np.flatnonzero(found < 0).tolist() if rank < len(spellings[place])]:
                    found[left] = self.ids([spellings[place][rank] for place in left], any_case)
        return found

    def require(self, word: str) -> int:
        found = self.find(word)
        if found is None:
            raise self.unknown(word)
        return found

    def unknown(self, word: str) -> SparkEmbedError:
        near = self.near_spellings(word)
        remedy = f"did you mean {' or '.join(map(repr, near))}?" if near else "it is absent or below --min-count"
        return SparkEmbedError(f"{word!r} is not among the {len(self):,} words; {remedy}")

    def near_spellings(self, word: str, k: int = 3) -> list[str]:
        """Known words that look like this one."""
        word = strings([word.lower()])[0].as_py()
        known = self.first_words(SPELLING_WORDS)
        length_gap = np.abs(to_numpy(pc.utf8_length(known)) - len(word))
        ids = np.flatnonzero(length_gap <= 2)
        candidates = pc.utf8_lower(take(known, ids))
        # Shared letter pairs narrow the vocabulary to the few words that difflib can compare one by one.
        shared = -0.5 * length_gap[ids]
        shared[true_at(pc.starts_with(candidates, word[:1]))] += 1
        shared[true_at(pc.ends_with(candidates, word[-1:]))] += 1
        for start in range(min(len(word) - 1, 24)):
            shared[true_at(pc.match_substring(candidates, word[start : start + 2]))] += 1
        near = self.words_at(ids[top(shared, SPELLING_CANDIDATES)])
        likeness = np.array([difflib.SequenceMatcher(None, word, other.lower()).ratio() for other in near])
        return [near[place] for place in top(likeness, k) if likeness[place] >= 0.7]


class WordSpace(WordList, ABC):
    """Words with a cosine between any two."""

    @abstractmethod
    def cosines(self, ids: np.ndarray, limit: int | None = None) -> np.ndarray:
        """A row for each id: its cosines with the first `limit` words, or with all."""

    @abstractmethod
    def pair_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The cosine of each pair of ids."""

    def similar(self, word: str, k: int = 10) -> list[Neighbour]:
        """The k words nearest to a word, itself excluded."""
        cosines, _, given = self._compare([word])
        return self._best(cosines[0], given, k)

    def similarity(self, first: str, second: str) -> float:
        return float(self._compare([first, second], limit=0)[1][0, 1])

    def analogy(self, a: str, b: str, c: str, k: int = 10, rule: str = "3cosadd") -> list[Neighbour]:
        """a is to b as c is to what? `analogy("man", "king", "woman")` is king - man + woman, the three excluded."""
        if rule.lower() not in ANALOGY_RULES:
            raise SparkEmbedError(f"there is no analogy rule {rule!r}; use {' or '.join(ANALOGY_RULES)}")
        cosines, mutual, given = self._compare([a, b, c])
        if rule.lower() == "3cosmul":
            to_a, to_b, to_c = (1 + cosines) / 2
            return self._best(to_b * to_c / (to_a + COSMUL_EPSILON), given, k)
        signs = np.array([-1, 1, 1], cosines.dtype)
        length = np.sqrt(max(signs @ mutual @ signs, 1e-12))
        return self._best(signs @ cosines / length, given, k)

    def _compare(self, words: Sequence[str], limit: int | None = None) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Typed words' cosines with the vocabulary and with each other, and the ids of those that are in it."""
        ids = np.array([self.require(word) for word in words])
        mutual = self.pair_cosines(np.repeat(ids, len(ids)), np.tile(ids, len(ids))).reshape(len(ids), -1)
        return self.cosines(ids, limit), mutual, ids.tolist()

    def _best(self, scores: np.ndarray, excluded: list[int], k: int) -> list[Neighbour]:
        scores[excluded] = -np.inf
        ids = top(scores, k)
        return list(map(Neighbour, self.words_at(ids), scores[ids].tolist(), strict=True))
