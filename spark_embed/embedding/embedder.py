"""Turns batches of documents and of words into vectors. It runs in tasks, and knows nothing of Spark."""

import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import booleans, strings, take, to_arrow, to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.embedding.word_weights import WordWeights
from spark_embed.kernels.pooling import pool_documents
from spark_embed.kernels.simd import aligned_rows
from spark_embed.kernels.streams import renumber
from spark_embed.steps.phrases import with_phrases
from spark_embed.store.manifest import Version
from spark_embed.store.store import Snapshot
from spark_embed.store.vector_table import norms_of
from spark_embed.text.encoder import Encoder
from spark_embed.text.lexicon import Lexicon
from spark_embed.text.records import Records
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer
from spark_embed.vectors.space import inverse
from spark_embed.vectors.word_vectors import KEPT_IN_TASKS, WordVectors

WEIGHTINGS = ("mean", "tfidf", "sif")
BATCH_VALUES = 1 << 23
REMEMBERED_VALUES = 1 << 26  # a lexicon starts anew when its words' vectors may pass this size
LEXICON_VALUES = 32  # what a word takes in a lexicon, beside its vector


@dataclass(frozen=True)
class EmbedderSpec:
    """All that a task is sent: which vectors of which version, and how to weight them."""

    root: str
    version: bytes
    method: str
    weighting: str
    dim: int
    normalise: bool

    @classmethod
    def of(cls, snapshot: Snapshot, method: str | None, weighting: str = "mean", normalise: bool = False) -> Self:
        method = snapshot.method(method)
        dim = snapshot.vectors(method).dim
        if weighting not in WEIGHTINGS:
            raise SparkEmbedError(f"the weighting cannot be {weighting!r}; use one of {', '.join(WEIGHTINGS)}")
        if weighting != "mean" and "vocabulary" not in snapshot.tables:
            raise SparkEmbedError(
                f"the weighting {weighting} needs word counts, and {snapshot.root} has none; "
                "use mean, or add a corpus with `spark-embed count`"
            )
        return cls(snapshot.root, msgspec.json.encode(snapshot.version), method, weighting, dim, normalise)

    @property
    def batch_rows(self) -> int:
        return max(1, BATCH_VALUES // self.dim)


class _WordRows:
    """The ids, vectors and weights of a list of words that only grows."""

    def __init__(self, dim: int) -> None:
        self.ids, self.vectors = np.empty(0, np.int64), aligned_rows(0, dim)
        self.is_used, self.weights = np.empty(0, bool), np.empty(0, np.float32)

    def reserve(self, size: int) -> None:
        if size > len(self.vectors):
            self.vectors, earlier = aligned_rows(3 * len(self.ids) + size, self.vectors.shape[1]), self.vectors
            self.vectors[: len(self.ids)] = earlier[: len(self.ids)]

    def extend(self, ids: np.ndarray, vectors: np.ndarray, is_used: np.ndarray, weights: np.ndarray) -> None:
        self.vectors[len(self.ids) : len(self.ids) + len(ids), : vectors.shape[1]] = vectors
        self.ids, self.is_used = np.concatenate([self.ids, ids]), np.concatenate([self.is_used, is_used])
        self.weights = np.concatenate([self.weights, np.where(is_used, weights, 0)], dtype=np.float32)

    def first_casings(self) -> np.ndarray:
        """For each word, the first that has the same id."""
        _, firsts, which = np.unique(self.ids, return_index=True, return_inverse=True)
        return np.where(self.ids >= 0, firsts[which], np.arange(len(self.ids))).astype(np.int32)


class Embedder:
    """Several threads may use it at once."""

    def __init__(self, spec: EmbedderSpec) -> None:
        snapshot = Snapshot(spec.root, msgspec.json.decode(spec.version, type=Version))
        self._spec, self._vectors = spec, WordVectors.of(snapshot, spec.method, KEPT_IN_TASKS)
        self.settings = msgspec.structs.replace(snapshot.settings, document="record", skip_bad_records=False)
        self._phrases = None
        # Imported vectors were not made with the store's lower case, stop words or phrases.
        self._is_foreign = snapshot.vectors(spec.method).is_foreign
        if self._is_foreign:
            self.settings = msgspec.structs.replace(self.settings, keep_case=True, stop_words=(), phrases=False)
        elif "phrases" in snapshot.tables:
            self._phrases = snapshot.read("phrases")
        self._tokenizer = Tokenizer(self.settings)
        # Most words of a batch were in an earlier one. A thread takes what is known out of here while it works.
        self._known: dict[bool, list[tuple[Lexicon, _WordRows]]] = {False: [], True: []}
        self._weights = None if spec.weighting == "mean" else WordWeights(snapshot, self._vectors, spec.weighting)
        self._common = self._weights.common_direction() if self._weights and spec.weighting == "sif" else None

    def of_records(self, records: Records, where: str, threads: int = 1) -> pa.ListArray:
        """A vector or null for each record. The `threads` that call this side by side share the memory for words."""
        count, dim, kind = len(records.texts), self._vectors.dim, records.are_tokens
        try:
            lexicon, rows = self._known[kind].pop()
        except IndexError:
            lexicon, rows = Lexicon(self._tokenizer, kind), _WordRows(dim)
        encoder = Encoder(self._tokenizer, lexicon=lexicon)
        # A record without words gives no document, so each is named by its row.
        numbered = replace(records, ids=to_arrow(np.arange(count)), are_lines=False)
        vectors, found = [np.empty(0, np.float32)], np.zeros(count, bool)
        for segment in [*encoder.add(where, numbered), *encoder.flush()]:
            pooled, found[to_numpy(segment.doc_names)] = self._pooled(segment, rows)
            vectors.append(pooled.ravel())
        if self._phrases is None and lexicon.pieces * (dim + LEXICON_VALUES) * threads < REMEMBERED_VALUES:
            self._known[kind].append((lexicon, rows))
        return self._column(np.concatenate(vectors), found)

    def of_documents(self, segment: Segment) -> pa.ListArray:
        """A vector or null for each document of a segment."""
        return self._column(*self._pooled(segment, _WordRows(self._vectors.dim)))

    def of_words(self, words: pa.Array) -> pa.ListArray:
        """A vector or null for each word, read as a user types it."""
        coded = pc.fill_null(strings(words), "").dictionary_encode()
        ids, codes = self._vectors.ids(coded.dictionary), to_numpy(coded.indices)
        is_unknown = ids < 0
        forms = list(map(self._vectors.spellings, take(coded.dictionary, np.flatnonzero(is_unknown)).to_pylist()))
        ids[is_unknown] = self._vectors.first_known(forms)
        # N-grams were learnt from tokens, and the last spelling is the word as the tokenizer leaves it.
        tokens = pc.replace_with_mask(
            coded.dictionary, booleans(is_unknown), strings(["", *each][-1] for each in forms)
        )
        vectors, found = self._vectors.vectors_at(ids, tokens)
        return self._column(self._finished(vectors)[codes[found[codes]]], found[codes])

    def _learn(self, words: pa.Array, rows: _WordRows) -> None:
        """Adds the words that `rows` lacks."""
        rows.reserve(len(words))
        for start in range(len(rows.ids), len(words), self._spec.batch_rows):
            some = words[start : start + self._spec.batch_rows]
            ids = self._vectors.closest_ids(some) if self._vectors.has_foreign_words else self._vectors.ids(some)
            vectors, has_vector = self._vectors.vectors_at(ids, some)
            weights = self._weights.of(some, ids) if self._weights else np.ones(len(ids))
            rows.extend(ids, vectors, has_vector & ~np.isnan(weights), weights)

    def _pooled(self, segment: Segment, rows: _WordRows) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of the documents that have one, and which those are. `rows` has the segment's first words."""
        if self._phrases is not None:
            segment, rows = with_phrases(segment, self._phrases), _WordRows(self._vectors.dim)
        self._learn(segment.words, rows)
        is_damped = self._spec.weighting == "tfidf"
        # `The` and `the` are one word twice, where they have one vector.
        ids = renumber(segment.ids, rows.first_casings(), False) if is_damped and self._is_foreign else segment.ids
        divisors = rows.weights if self._common is None else rows.is_used.astype(np.float32)
        vectors = np.empty((len(segment.doc_ids), self._vectors.dim), np.float32)
        found = pool_documents(ids, rows.vectors, rows.weights, divisors, is_damped, vectors)
        return self._finished(vectors[: found.sum()]), found

    def _finished(self, vectors: np.ndarray) -> np.ndarray:
        if self._common is not None:
            # Not a matrix product, whose rounding depends on the other rows.
            vectors -= (vectors * self._common).sum(axis=1, keepdims=True) * self._common
        if self._spec.normalise:
            vectors *= inverse(norms_of(vectors))[:, None]
        return vectors

    def _column(self, vectors: np.ndarray, found: np.ndarray) -> pa.ListArray:
        offsets = np.concatenate([[0], np.cumsum(found) * self._vectors.dim])
        return pa.ListArray.from_arrays(to_arrow(offsets).cast(pa.int32()), to_arrow(vectors), mask=booleans(~found))


_embedders, _making = lru_cache(maxsize=2)(Embedder), threading.Lock()


def embedder_of(spec: EmbedderSpec) -> Embedder:
    """Spark reuses its Python workers, so each reads the store once, for all its tasks and threads."""
    with _making:
        return _embedders(spec)
