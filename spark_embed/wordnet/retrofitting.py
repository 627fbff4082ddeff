"""Pulls the vectors of synonyms together (Faruqui et al. 2015), and measures the effect."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from spark_embed.vectors.space import inverse
from spark_embed.vectors.word_vectors import WordVectors
from spark_embed.wordnet.recall import recall_of_links
from spark_embed.wordnet.synonyms import Thesaurus

STRENGTH, ITERATIONS = 1.0, 10  # the paper's
HELD_OUT_SHARE = 0.2


class Effect(NamedTuple):
    measure: str
    before: float | None
    after: float | None
    covered: int  # words, pairs or questions


def pulled_together(vectors: WordVectors, links: sparse.csr_array, strength: float, iterations: int) -> WordVectors:
    """Each step puts a word at (its first direction + strength x its synonyms' mean) / (1 + strength).

    All words step at once, where the paper takes them in turn; both converge on the same point. Lengths are kept.
    """
    degrees = np.diff(links.indptr)
    linked = np.flatnonzero(degrees)
    pull = strength / (1 + strength)
    means = sparse.diags_array(pull / degrees[linked], dtype=np.float32) @ links[linked][:, linked]
    rows = vectors.unit_rows(linked)
    anchors = rows * np.float32(1 - pull)
    for _ in range(iterations):
        rows = anchors + means @ rows
    matrix = vectors.rows(np.arange(len(vectors)))
    matrix[linked] = rows * (vectors.norms[linked] * inverse(np.linalg.norm(rows, axis=1)))[:, None]
    return WordVectors(vectors.words, matrix, vectors.counts, vectors.tokenizer, vectors.ngrams)


def held_out_effect(vectors: WordVectors, thesaurus: Thesaurus, strength: float, iterations: int) -> Effect:
    """A trial without some groups, scored on the pairs that only those groups hold."""
    is_taught = np.random.default_rng(0).random(thesaurus.members.shape[0]) >= HELD_OUT_SHARE
    taught = thesaurus.links(np.flatnonzero(is_taught))
    trial = pulled_together(vectors, taught, strength, iterations) if taught.nnz else vectors
    return recall_effect("synonym recall, held out", vectors, trial, thesaurus.links() > taught, taught)


def recall_effect(
    measure: str,
    before: WordVectors,
    after: WordVectors,
    links: sparse.csr_array,
    ignored: sparse.csr_array | None = None,
) -> Effect:
    old, new = (recall_of_links(vectors, links, ignored=ignored) for vectors in (before, after))
    return Effect(measure, old.recall, new.recall, old.words)
