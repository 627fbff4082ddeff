"""Documents as tf-idf vectors: those nearest to a text, or to another document."""

import os
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from spark_embed.base.arrow import index_in, strings, take, to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.cells import Cells, scan_cells
from spark_embed.store.store import Snapshot
from spark_embed.vectors.space import inverse, top
from spark_embed.vectors.sparse import count_table
from spark_embed.vectors.weighting import tfidf
from spark_embed.vectors.word_vectors import StoreLike, snapshot_of
lazy from spark_embed.vectors import phrase_terms
lazy from spark_embed.vectors.phrase_terms import PhraseTerms


class Match(NamedTuple):
    doc_id: int
    source: str
    similarity: float


class WordTerms:
    """Tf-idf as the table holds it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._tfidf = count_table(snapshot, "tfidf")
        vocabulary = snapshot.read("vocabulary", ["word", "idf"])
        self.words, self._idf = strings(vocabulary["word"]), to_numpy(vocabulary["idf"])

    def weigh(self, counts: np.ndarray) -> np.ndarray:
        return tfidf(counts, self._idf)

    def cells(self, documents: np.ndarray | None = None, value: str = "tfidf") -> Iterator[Cells]:
        return scan_cells(self._tfidf, ("doc_id", "word_id", value), documents)


class Documents:
    """The tables `documents` and `tfidf` of a store. A query is one pass over `tfidf`."""

    def __init__(self, store: StoreLike) -> None:
        self._snapshot = snapshot = snapshot_of(store)
        terms = WordTerms(snapshot)
        count_table(snapshot, "documents")
        table = snapshot.read("documents", ["doc_id", "source"])
        self._ids, self._sources = to_numpy(table["doc_id"]), strings(table["source"])
        self._terms: WordTerms | PhraseTerms = terms
        if "phrases" in snapshot.tables:
            phrases, counts = snapshot.read("phrases"), partial(terms.cells, value="count")
            self._terms = phrase_terms.PhraseTerms(terms.words, phrases, counts, len(self._ids))

    def near_text(self, text: str, k: int = 10) -> list[Match]:
        """The k documents with the highest cosine to a text, among those that share a word with it."""
        ids = index_in(strings(self._snapshot.tokenizer(text)), self._terms.words)
        if not (ids >= 0).any():
            raise SparkEmbedError(f"no word of {text[:60]!r} is in the vocabulary; try other words")
        return self._nearest(self._terms.weigh(np.bincount(ids[ids >= 0], minlength=len(self._terms.words))), k, [])

    def near_document(self, document: int | str, k: int = 10) -> list[Match]:
        """The k other documents nearest to one, given by its `source` or its `doc_id`."""
        place = self._place(str(document))
        query = np.zeros(len(self._terms.words))
        for cells in self._terms.cells(self._ids[[place]]):
            query[cells.columns] = cells.values
        return self._nearest(query, k, [place])

    def _place(self, name: str) -> int:
        # Sources hold absolute paths, and a user types `notes.txt:7`.
        places = index_in(strings([name, os.path.abspath(name)]), self._sources)
        if re.fullmatch(r"-?[0-9]{1,19}", name):
            places = np.append(places, np.flatnonzero(self._ids == int(name)))
        if not (places >= 0).any():
            example = self._sources[0].as_py()
            raise SparkEmbedError(f"there is no document {name!r}; give a doc_id or a source like {example!r}")
        return int(places[places >= 0][0])

    def _nearest(self, query: np.ndarray, k: int, excluded: list[int]) -> list[Match]:
        if not query.any():
            raise SparkEmbedError("the query has no known word that some documents lack, so its tf-idf is all zero")
        order = np.argsort(self._ids)
        ascending = self._ids[order]
        dots, squares = np.zeros((2, len(order)))
        for documents, words, values in self._terms.cells():
            runs = np.flatnonzero(np.append(True, documents[1:] != documents[:-1]))
            places = order[np.searchsorted(ascending, documents[runs])]
            np.add.at(dots, places, np.add.reduceat(values * query[words], runs))
            np.add.at(squares, places, np.add.reduceat(values * values, runs))
        cosines = dots * inverse(np.sqrt(squares)) / np.linalg.norm(query)
        cosines[excluded] = 0
        best = top(np.where(cosines > 0, cosines, -np.inf), k)
        return list(
            map(
                Match,
                self._ids[best].tolist(),
                take(self._sources, best).to_pylist(),
                cosines[best].tolist(),
                strict=True,
            )
        )
