"""Scores any representation of words by how many synonyms it puts among a word's nearest neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors.evaluation import COSINES_PER_BATCH
from spark_embed.vectors.space import WordSpace, top
from spark_embed.wordnet.synonyms import Synonyms, Thesaurus

NEIGHBOURS, ASKED_WORDS = 10, 2000


class Recall(NamedTuple):
    recall: float | None  # None if no word has a synonym in the vocabulary
    words: int  # that were asked about


def synonym_recall(
    vectors: WordSpace, synonyms: Synonyms = None, k: int = NEIGHBOURS, words: int = ASKED_WORDS
) -> Recall:
    """The mean share of a word's known synonyms among its k neighbours, over the commonest words that have any."""
    for flag, value in (("--top", k), ("--words", words)):
        if value < 1:
            raise SparkEmbedError(f"{flag} cannot be {value}: expected at least 1")
    return recall_of_links(vectors, Thesaurus(vectors, synonyms).links(), k, words)


def recall_of_links(
    vectors: WordSpace,
    links: sparse.csr_array,
    k: int = NEIGHBOURS,
    words: int = ASKED_WORDS,
    ignored: sparse.csr_array | None = None,
) -> Recall:
    """A word's `ignored` links take none of its k places."""
    asked = np.flatnonzero(np.diff(links.indptr))[:words]
    shares, step = [], max(1, COSINES_PER_BATCH // len(vectors))
    for start in range(0, len(asked), step):
        batch = asked[start : start + step]
        for word, cosines in zip(batch, vectors.cosines(batch), strict=True):
            cosines[word] = -np.inf
            if ignored is not None:
                cosines[_row(ignored, word)] = -np.inf
            near = top(cosines, k)
            # In a sparse representation most words tie at 0, and none of those is a neighbour.
            shares.append(np.isin(_row(links, word), near[cosines[near] > 0]).mean())
    return Recall(float(np.mean(shares)) if shares else None, len(asked))


def _row(links: sparse.csr_array, word: int) -> np.ndarray:
    return links.indices[links.indptr[word] : links.indptr[word + 1]]
