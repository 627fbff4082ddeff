"""Turns batches of documents and of words into vectors. It runs in tasks, and knows nothing of Spark."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import booleans, index_in, strings, take, to_arrow, to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.kernels.pooling import pool_documents
from spark_embed.kernels.simd import aligned_rows
from spark_embed.steps.phrases import with_phrases
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.manifest import Version
from spark_embed.store.store import Snapshot
from spark_embed.text.encoder import Encoder
from spark_embed.text.lexicon import Lexicon
from spark_embed.text.records import Records
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer
from spark_embed.vectors.space import inverse
from spark_embed.vectors.weighting import idf
from spark_embed.vectors.word_vectors import WordVectors

WEIGHTINGS = ("mean", "tfidf", "sif")
SIF_SMOOTHING = 1e-3  # `a` in Arora, Liang and Ma (2017)
BATCH_VALUES = 1 << 23
REMEMBERED_VALUES = 1 << 26  # a lexicon starts anew when its words' vectors may pass this size


@dataclass(frozen=True)
class EmbedderSpec:
    """All that a task is sent: which vectors of which version, and how to weight them."""

    root: str
    version: bytes
    method: str
    weighting: str
    dim: int

    @classmethod
    def of(cls, snapshot: Snapshot, method: str | None, weighting: str = "mean") -> Self:
        method = snapshot.method(method)
        dim = snapshot.vectors(method).dim
        if weighting not in WEIGHTINGS:
            raise SparkEmbedError(f"the weighting cannot be {weighting!r}; use one of {', '.join(WEIGHTINGS)}")
        if weighting != "mean" and "vocabulary" not in snapshot.tables:
            raise SparkEmbedError(
                f"the weighting {weighting} needs word counts, and {snapshot.root} has none; "
                "use mean, or add a corpus with `spark-embed count`"
            )
        return cls(snapshot.root, msgspec.json.encode(snapshot.version), method, weighting, dim)

    @property
    def batch_rows(self) -> int:
        return max(1, BATCH_VALUES // self.dim)


class _WordRows:
    """The vectors and weights of a list of words that only grows."""

    def __init__(self, dim: int) -> None:
        self.vectors, self.has_vector, self.weights = aligned_rows(0, dim), np.empty(0, bool), np.empty(0, np.float32)

    def extend(self, vectors: np.ndarray, has_vector: np.ndarray, weights: np.ndarray) -> None:
        start, (count, dim) = len(self.weights), vectors.shape
        if start + count > len(self.vectors):
            self.vectors, earlier = aligned_rows(4 * start + count, dim), self.vectors
            self.vectors[:start] = earlier[:start]
        self.vectors[start : start + count, :dim] = vectors
        self.has_vector = np.concatenate([self.has_vector, has_vector])
        self.weights = np.concatenate([self.weights, weights], dtype=np.float32)


class Embedder:
    def __init__(self, snapshot: Snapshot, method: str, weighting: str) -> None:
        self.settings = msgspec.structs.replace(snapshot.settings, document="record", skip_bad_records=False)
        self._vectors, self._weighting = WordVectors.of(snapshot, method), weighting
        self._phrases = snapshot.read("phrases", ["first", "second"]) if "phrases" in snapshot.tables else None
        self._tokenizer = Tokenizer(self.settings)
        # Most words of a batch were in the last. A thread takes what is known out of here while it works.
        self._known: dict[bool, tuple[Lexicon, _WordRows]] = {}
        # A weight for each word, and a last one for id -1: a word that only its n-grams give a vector.
        self._weights = np.ones(len(self._vectors) + 1)
        if weighting == "mean":
            return
        known, totals = Vocabulary.of(snapshot).read(), snapshot.vocabulary
        places = np.append(index_in(self._vectors.words, known["words"]), -1)
        if weighting == "tfidf":
            self._weights = idf(np.append(known["doc_freqs"], 1)[places], totals.documents)
        else:
            shares = np.append(known["counts"], 0)[places] / totals.tokens
            self._weights = SIF_SMOOTHING / (SIF_SMOOTHING + shares)
            self._common = self._direction(shares * self._weights)

    def of_records(self, records: Records, where: str) -> pa.ListArray:
        """A vector or null for each record."""
        count, dim, kind = len(records.texts), self._vectors.dim, records.are_tokens
        try:
            lexicon, rows = self._known.pop(kind)
        except KeyError:
            lexicon, rows = Lexicon(self._tokenizer, kind), _WordRows(dim)
        encoder = Encoder(self._tokenizer, lexicon=lexicon)
        # A record without words gives no document, so each is named by its row.
        numbered = replace(records, ids=to_arrow(np.arange(count)), are_lines=False)
        vectors, found = [np.empty(0, np.float32)], np.zeros(count, bool)
        for segment in [*encoder.add(where, numbered), *encoder.flush()]:
            pooled, found[to_numpy(segment.doc_names)] = self._pooled(segment, rows)
            vectors.append(pooled.ravel())
        if self._phrases is None and lexicon.pieces * dim < REMEMBERED_VALUES:
            self._known[kind] = lexicon, rows
        return self._column(np.concatenate(vectors), found)

    def of_documents(self, segment: Segment) -> pa.ListArray:
        """A vector or null for each document of a segment."""
        return self._column(*self._pooled(segment, _WordRows(self._vectors.dim)))

    def of_words(self, words: pa.Array) -> pa.ListArray:
        """A vector or null for each word, read as a user types it."""
        coded = pc.fill_null(strings(words), "").dictionary_encode()
        distinct = coded.dictionary
        unknown = self._vectors.ids(distinct) < 0
        forms = [self._vectors.spellings(word) or [""] for word in take(distinct, np.flatnonzero(unknown)).to_pylist()]
        if forms:
            distinct = pc.replace_with_mask(distinct, booleans(unknown), self._best_spellings(forms))
        vectors, found = self._vectors.vectors_of(distinct)
        codes = to_numpy(coded.indices)
        return self._column(vectors[codes[found[codes]]], found[codes])

    def _best_spellings(self, forms: list[list[str]]) -> pa.Array:
        """For each word the first of its forms that is known, or else the last: the one that n-grams were learnt on."""
        flat, sizes = self._in_known_case(strings(form for each in forms for form in each)), list(map(len, forms))
        stops = np.cumsum(sizes)
        places = np.where(self._vectors.ids(flat) >= 0, np.arange(len(flat)), np.repeat(stops - 1, sizes))
        return take(flat, np.minimum.reduceat(places, stops - sizes))

    def _in_known_case(self, words: pa.Array) -> pa.Array:
        """Imported vectors never went through our tokenizer, and may know `Paris` but not `paris`."""
        if self._vectors.tokenizer is not None:
            return words
        ids = index_in(pc.utf8_lower(words), self._vectors.lower_words)
        respelled = (ids >= 0) & (self._vectors.ids(words) < 0)
        return pc.if_else(booleans(respelled), take(self._vectors.words, np.maximum(ids, 0)), words)

    def _pooled(self, segment: Segment, rows: _WordRows) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of the documents that have one, and which those are. `rows` has the segment's first words."""
        if self._phrases is not None:
            segment, rows = with_phrases(segment, self._phrases), _WordRows(self._vectors.dim)
        if len(words := segment.words[len(rows.weights) :]):
            words = self._in_known_case(words)
            vectors, has_vector = self._vectors.vectors_of(words)
            weights = has_vector if self._weighting == "mean" else has_vector * self._weights[self._vectors.ids(words)]
            rows.extend(vectors, has_vector, weights)
        shares = rows.has_vector.astype(np.float32) if self._weighting == "sif" else rows.weights
        vectors = np.empty((len(segment.doc_ids), self._vectors.dim), np.float32)
        found = pool_documents(segment.ids, rows.vectors, rows.weights, shares, self._weighting == "tfidf", vectors)
        vectors = vectors[: found.sum()]
        if self._weighting == "sif":
            # Not a matrix product, whose rounding depends on the other rows.
            vectors -= (vectors * self._common).sum(axis=1, keepdims=True) * self._common
        return vectors, found

    def _direction(self, weights: np.ndarray) -> np.ndarray:
        """The unit vector along a weighted sum of all words."""
        total = np.sum([weights[span] @ rows for span, rows in self._vectors.blocks(1 << 14)], axis=0)
        return (total * inverse(np.linalg.norm(total, axis=0, keepdims=True))).astype(np.float32)

    def _column(self, vectors: np.ndarray, found: np.ndarray) -> pa.ListArray:
        offsets = np.concatenate([[0], np.cumsum(found) * self._vectors.dim])
        return pa.ListArray.from_arrays(to_arrow(offsets).cast(pa.int32()), to_arrow(vectors), mask=booleans(~found))


@lru_cache(maxsize=2)
def embedder_of(spec: EmbedderSpec) -> Embedder:
    """Spark reuses its Python workers, so each reads the vectors once."""
    snapshot = Snapshot(spec.root, msgspec.json.decode(spec.version, type=Version))
    return Embedder(snapshot, spec.method, spec.weighting)
