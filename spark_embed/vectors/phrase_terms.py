"""Tf-idf in which a phrase counts as itself and as each of its words, so that `mach` finds `mach_number`."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from spark_embed.base.arrow import index_in, take, to_numpy
from spark_embed.store.cells import Cells
from spark_embed.text.phrase_book import PhraseBook, joined_words
from spark_embed.vectors.weighting import idf, tfidf

# Gives the cells (document, word, count) of the given documents, or of all.
Scan = Callable[[np.ndarray | None], Iterator[Cells]]


class PhraseTerms:
    """The terms are the vocabulary's words, under their ids, and then the other phrases and words of phrases."""

    def __init__(self, words: pa.Array, phrases: pa.Table, counts: Scan, documents: int) -> None:
        self._counts, self._documents = counts, documents
        lists = PhraseBook.of(phrases).words
        joined, members = joined_words(lists), lists.flatten()
        others = pa.concat_arrays([joined, members]).unique()
        self.words = pa.concat_arrays([words, take(others, np.flatnonzero(index_in(others, words) < 0))])
        own, wholes = np.arange(len(self.words)), index_in(joined, self.words)[to_numpy(pc.list_parent_indices(lists))]
        rows, columns = np.concatenate([own, wholes]), np.concatenate([own, index_in(members, self.words)])
        self._unfolding = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(own), len(own)))

    def weigh(self, counts: np.ndarray) -> np.ndarray:
        """The tf-idf vector of a text, from its tokens' counts by term."""
        return tfidf(counts @ self._unfolding, self._idf)

    def cells(self, documents: np.ndarray | None = None) -> Iterator[Cells]:
        for cells in self._unfolded(documents):
            yield cells._replace(values=tfidf(cells.values, self._idf[cells.columns]))

    @cached_property
    def _idf(self) -> np.ndarray:
        doc_freqs = np.zeros(len(self.words), np.int64)
        for cells in self._unfolded(None):
            np.add.at(doc_freqs, cells.columns, 1)
        return np.where(doc_freqs, idf(np.maximum(doc_freqs, 1), self._documents), 0)

    def _unfolded(self, documents: np.ndarray | None) -> Iterator[Cells]:
        for rows, columns, counts in _whole_rows(self._counts(documents)):
            offsets = np.flatnonzero(np.concatenate([[True], rows[1:] != rows[:-1], [True]]))
            terms = sparse.csr_array((counts, columns, offsets), (len(offsets) - 1, len(self.words))) @ self._unfolding
            yield Cells(np.repeat(rows[offsets[:-1]], np.diff(terms.indptr)), terms.indices, terms.data)


def _whole_rows(blocks: Iterable[Cells]) -> Iterator[Cells]:
    """The same cells, cut only between rows."""
    last = None
    for block in blocks:
        cells = block if last is None else Cells(*map(np.concatenate, zip(last, block, strict=True)))
        start = int(np.argmax(cells.rows == cells.rows[-1]))
        if start:
            yield Cells(*(column[:start] for column in cells))
        last = Cells(*(column[start:] for column in cells))
    if last is not None:
        yield last
