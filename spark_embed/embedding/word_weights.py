"""What a word weighs in a document under tf-idf and SIF, going by the store's corpus."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import index_in, strings
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.store import Snapshot
from spark_embed.vectors.space import inverse
from spark_embed.vectors.weighting import idf
from spark_embed.vectors.word_vectors import WordVectors

SIF_SMOOTHING = 1e-3  # `a` in Arora, Liang and Ma (2017)
WORDS_AT_ONCE = 1 << 18


class WordWeights:
    """Reads the vocabulary once, and keeps four bytes for each word of the vectors."""

    def __init__(self, snapshot: Snapshot, vectors: WordVectors, weighting: str) -> None:
        self._vectors, self._is_sif, self._tokenizer = vectors, weighting == "sif", snapshot.tokenizer
        self._is_foreign = vectors.tokenizer is None
        vocabulary, self._documents = Vocabulary.of(snapshot), snapshot.vocabulary.documents
        column, total = ("counts", vocabulary.tokens) if self._is_sif else ("doc_freqs", self._documents)
        # Of all tokens or of all documents, by id. The last is for id -1, and stays 0.
        self._fractions = np.zeros(len(vectors) + 1, np.float32)
        for start in range(0, vocabulary.size, WORDS_AT_ONCE):
            known = vocabulary.read(start, start + WORDS_AT_ONCE)
            ids = self._ids(known["words"], start)
            np.add.at(self._fractions, ids[ids >= 0], (known[column][ids >= 0] / total).astype(np.float32))

    def of(self, words: pa.Array, ids: np.ndarray) -> np.ndarray:
        """The weights of words, which have these ids in the vectors. A stop word of the corpus has none: NaN."""
        if not self._is_foreign:
            return self._weights(self._fractions[ids])
        if not self._tokenizer.settings.keep_case:  # the corpus counted `US` as `us`
            words = pc.utf8_lower(words)
            ids = self._vectors.closest_ids(words)
        # Stop words were never counted, and would pass for the rarest of all.
        is_stop_word = index_in(words, strings(self._tokenizer.stop_words | self._tokenizer.whole_stop_words)) >= 0
        return np.where(is_stop_word, np.nan, self._weights(self._fractions[ids]))

    def common_direction(self) -> np.ndarray:
        """The unit vector along the weighted sum of all tokens in the corpus."""
        total = np.zeros(self._vectors.dim)
        for span, rows in self._vectors.blocks(1 << 14):
            total += (self._fractions[span] * self._weights(self._fractions[span])) @ rows
        return (total * inverse(np.linalg.norm(total, axis=0, keepdims=True))).astype(np.float32)

    def _weights(self, fractions: np.ndarray) -> np.ndarray:
        fractions = fractions.astype(np.float64)
        if self._is_sif:
            return SIF_SMOOTHING / (SIF_SMOOTHING + fractions)
        return idf(np.clip(fractions, 1 / self._documents, 1), 1)

    def _ids(self, words: pa.Array, start: int) -> np.ndarray:
        """Vectors that were trained on the vocabulary have its ids, and need no search."""
        if self._is_foreign:
            return self._vectors.closest_ids(words)
        same = np.arange(start, min(start + len(words), len(self._vectors)))
        return same if self._vectors.take_words(same).equals(words) else self._vectors.ids(words)
