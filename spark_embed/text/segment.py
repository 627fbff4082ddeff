"""Tokenized text: the form in which a store holds its corpus."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import index_in, take
from spark_embed.kernels.streams import DOCUMENT, renumber, tally


@dataclass(frozen=True)
class Segment:
    """Whole documents from one or more shards, as ids into a word list of their own."""

    words: pa.Array
    ids: np.ndarray  # int32 word ids and breaks; see kernels.streams
    shards: pa.Array  # URLs
    # One entry per document:
    doc_ids: np.ndarray
    doc_shards: np.ndarray  # index into `shards`
    doc_places: np.ndarray  # line or row of its record
    doc_names: pa.Array  # its record's own id, or null
    # Of an event log, one entry per line:
    line_times: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def ids_in(self, vocabulary: pa.Array, unknown_breaks: bool = False) -> np.ndarray:
        """The stream in a vocabulary's ids. Other words take no place, or with `unknown_breaks` end their line."""
        return renumber(self.ids, index_in(self.words, vocabulary), unknown_breaks)

    def is_from(self, urls: frozenset[str]) -> np.ndarray:
        """Per document, whether its shard is one of `urls`."""
        return np.array([url in urls for url in self.shards.to_pylist()], bool)[self.doc_shards]

    def only(self, urls: frozenset[str]) -> Segment:
        """The documents of these shards, with no trace of the others."""
        kept = np.flatnonzero(is_kept := self.is_from(urls))
        shards, doc_shards = np.unique(self.doc_shards[kept], return_inverse=True)
        stays = np.repeat(is_kept, document_sizes(self.ids))
        return Segment(
            self.words,
            self.ids[stays],
            take(self.shards, shards),
            self.doc_ids[kept],
            doc_shards,
            self.doc_places[kept],
            take(self.doc_names, kept),
            self.line_times[stays[self.ids < 0]] if len(self.line_times) else self.line_times,
        ).without_unused_words()

    def without_unused_words(self) -> Segment:
        is_used = tally(self.ids, len(self.words))[0] > 0
        new_ids = np.cumsum(is_used, dtype=np.int32) - np.int32(1)
        return replace(self, words=take(self.words, np.flatnonzero(is_used)), ids=renumber(self.ids, new_ids, False))


def document_sizes(ids: np.ndarray) -> np.ndarray:
    """How many entries of a stream each document takes, breaks included."""
    breaks = np.flatnonzero(ids < 0)
    return np.diff(breaks[-ids[breaks] & DOCUMENT > 0], prepend=-1)
