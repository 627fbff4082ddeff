"""The tables that negative sampling draws from, and the rows of a word2vec model before training."""

from dataclasses import dataclass

import numpy as np

from spark_embed.base.settings import Settings
from spark_embed.kernels.random import alias_table, fill_uniform, stream
from spark_embed.steps.vocabulary import Vocabulary, counts_in
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.store import Snapshot
from spark_embed.text.subwords import ngram_buckets
from spark_embed.train.trainer import Origin

NOISE_EXPONENT = 0.75  # Mikolov et al. 2013
# Factors on the rate, where training starts from earlier vectors.
FOREIGN_PACE, FRESH_GAIN, SETTLED_COUNT, SETTLING = 0.45, 2.0, 60, 0.45


def keep_probabilities(counts: np.ndarray, threshold: float) -> np.ndarray:
    if not threshold:
        return np.ones(len(counts))
    shares = counts / counts.sum()
    return np.minimum(1, (np.sqrt(shares / threshold) + 1) * threshold / shares)


def noise_probabilities(counts: np.ndarray, sampled: np.ndarray | float = 1.0) -> np.ndarray:
    """If only the share `sampled` of a word's tokens is trained on, it must be drawn that much less as noise too."""
    weights = counts**NOISE_EXPONENT * sampled
    return weights / weights.sum()


def refresh_paces(counts: np.ndarray, new_counts: np.ndarray) -> np.ndarray:
    """A row moves by how much of its text is new. A common word's many steps add up, so each is shorter."""
    return np.minimum(1, FRESH_GAIN * np.sqrt(new_counts / counts)) * np.minimum(1, SETTLED_COUNT / counts) ** SETTLING


@dataclass(frozen=True)
class Layout:
    """A model's rows: V outputs, V inputs, then one per bucket that an n-gram of the vocabulary falls in."""

    made: Snapshot
    settings: Settings
    has_ngrams: bool
    origin: Origin | None
    data: str
    replayed: float  # how often a refresh reads an old token, for each time that it reads a new one

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.made)

    def write_tables(self) -> int:
        """Returns the number of rows."""
        known, words, settings = self.vocabulary.read(), self.vocabulary.size, self.settings
        starts, buckets, rows = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.int32)
        if self.has_ngrams:
            assert settings.min_ngram and settings.max_ngram
            starts, hashed = ngram_buckets(known["words"], settings.min_ngram, settings.max_ngram, settings.buckets)
            buckets, places = np.unique(hashed, return_inverse=True)
            rows = (places + 2 * words).astype(np.int32)
        earlier_rows = self._earlier_rows(buckets)
        counts = known["counts"]
        if self.origin and self.origin.model:
            added = counts_in(self.origin.new_shards, self.made, known["words"])
            new = np.where(earlier_rows[:words] < 0, counts, added)  # a new word's old text is new to the model too
            noise = noise_probabilities(counts, self.replayed + (1 - self.replayed) * new / counts)
            paces = refresh_paces(*(_sums_by_row(each, starts, rows) for each in (counts, new)))
            paces = np.maximum(paces, self.origin.new_fraction**2)  # where most text is new, the sample is the corpus
        else:
            noise, paces = noise_probabilities(counts), np.where(earlier_rows < 0, 1, FOREIGN_PACE)
        keep = keep_probabilities(counts, settings.sample)
        tables = {
            # Words come commonest first, and all but the first few thousand are always kept.
            "keep": (keep[: np.count_nonzero(keep < 1) + 1] * (2**32 - 1)).astype(np.uint32),
            "noise": alias_table(noise),
            "ngram_starts": starts,
            "ngram_rows": rows,
            "paces": paces.astype(np.float32),
        }
        write_parts(f"{self.data}/objective.arrow", [tables])
        write_parts(f"{self.data}/rows.arrow", [{"buckets": buckets, "earlier_rows": earlier_rows}])
        return 2 * words + len(buckets)

    def _earlier_rows(self, buckets: np.ndarray) -> np.ndarray:
        """Each row's place in the origin, or -1; empty without an origin."""
        if self.origin is None:
            return np.empty(0, np.int64)
        ids = self.origin.ids_of(self.vocabulary).astype(np.int64)
        if self.origin.model is None:
            return np.concatenate([np.full(len(ids), -1), ids, np.full(len(buckets), -1)])
        words = self.origin.artifact.words
        ngram_rows = np.empty(0, np.int64)
        if self.has_ngrams:
            known = read_part(f"{self.origin.folder}/buckets.arrow")["buckets"]
            ngram_rows = np.where(np.isin(buckets, known), 2 * words + np.searchsorted(known, buckets), -1)
        return np.concatenate([ids, np.where(ids < 0, -1, words + ids), ngram_rows])

    def first_rows(self, ids: np.ndarray) -> np.ndarray:
        words, dim = self.vocabulary.size, self.settings.dim
        rows = np.empty((len(ids), dim), np.float32)
        fill_uniform(rows, ids, 1 / dim, stream(self.settings.seed))
        rows[ids < words] = 0
        if self.origin:
            earlier = read_part(f"{self.data}/rows.arrow")["earlier_rows"][ids]
            if self.origin.model:
                self.origin.model.copy_rows(earlier, rows)
            else:
                known = np.flatnonzero(earlier >= 0)
                starts = read_part(f"{self.data}/objective.arrow")["ngram_starts"]
                pooled_rows = 1 + np.diff(starts)[ids[known] - words, None] if self.has_ngrams else 1
                rows[known] = self.origin.starting_rows(earlier[known]) * pooled_rows
        return rows


def _sums_by_row(by_word: np.ndarray, ngram_starts: np.ndarray, ngram_rows: np.ndarray) -> np.ndarray:
    """For each row of the model, the sum over the words that use it."""
    sums = np.tile(by_word, 2)
    if not len(ngram_starts):
        return sums
    return np.append(sums, np.bincount(ngram_rows - len(sums), np.repeat(by_word, np.diff(ngram_starts))))
