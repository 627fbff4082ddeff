"""A share's working set: the rows of its words and of their buckets, numbered from 0 as a small model of their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_embed.base.arrow import take
from spark_embed.kernels.id_sets import IdSet, add_ids, count_ids, members, no_ids, numbered, numbers_in
from spark_embed.kernels.random import alias_table
from spark_embed.kernels.simd import padded_width
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.train.word2vec.layout import Census, Extras, Layout, dealt
from spark_embed.train.word2vec.packing import Packed
from spark_embed.train.word2vec.schedule import Share
from spark_embed.train.word2vec.sharing import related_pairs

TOKENS_PER_READ = 1 << 20
BYTES_PER_ROW = 36  # in a worker's tables, beside the row itself and each thread's slope for it


class WorkingSet(NamedTuple):
    words: np.ndarray  # their ids in the vocabulary, ascending
    order: np.ndarray  # its rows, block after block of the whole model
    keep: np.ndarray  # these four as in an Objective
    noise: np.ndarray
    extra_starts: np.ndarray
    extra_rows: np.ndarray
    holders: np.ndarray  # of each row, in the whole vocabulary; empty without extra rows
    pairs: np.ndarray  # flat; see sharing.py

    @classmethod
    def read(cls, data: str, share: Share) -> WorkingSet:
        return cls(**read_part(f"{data}/{share.name}.arrow"))


def route_of(data: str, share: Share) -> str:
    """A file with a part per block: the `places` in it of the share's rows."""
    return f"{data}/{share.name}-route.arrow"


def keep_probabilities(counts: np.ndarray, sample: float, tokens: int, words: int) -> np.ndarray:
    if not sample:
        return np.ones(len(counts))
    # In a small vocabulary every word passes the usual threshold, but one of average count is not a frequent word.
    threshold, fractions = max(sample, 1 / words), counts / tokens
    return np.minimum(1, (np.sqrt(fractions / threshold) + 1) * threshold / fractions)


def noise_weights(in_share: np.ndarray, in_corpus: np.ndarray, exponent: float) -> np.ndarray:
    """Over all shares, these add up to in_corpus ** exponent."""
    return in_share * in_corpus.astype(np.float64) ** (exponent - 1)


def held_bytes(rows: float, extras: float, dim: int, threads: int) -> float:
    """A worker holds each row to train it, and once more in half precision to take its delta."""
    return rows * (4 * padded_width(dim) + 2 * dim + BYTES_PER_ROW + 4 * threads) + 4 * extras


def expected_bytes(census: Census, fraction: float, dim: int, threads: int) -> float:
    """Of a share with this fraction of the corpus. Words that come in bursts make it smaller."""
    words = census.words @ -np.expm1(-fraction * census.word_counts)
    buckets = census.buckets @ -np.expm1(-fraction * census.bucket_counts)
    return held_bytes(2 * words + buckets, words * census.extras_per_word, dim, threads)


@dataclass(frozen=True)
class WorkingSets:
    layout: Layout
    packed: Packed
    blocks: int
    dim: int
    threads: int
    sample: float
    noise_exponent: float

    def write(self, share: Share) -> float:
        """Returns the bytes that a worker will hold for the share."""
        layout, (words, in_share) = self.layout, self._words(share)
        counts = layout.counts_of(words)
        keep = keep_probabilities(counts, self.sample, layout.vocabulary.tokens, layout.words)
        rows = np.concatenate([words, words + np.int32(layout.words)])
        extras, holders, pairs = Extras(np.empty(0, np.int64), words[:0]), words[:0], words[:0]
        if layout.buckets:
            starts, buckets = self._buckets(words)
            own = IdSet.of(buckets, layout.buckets)
            extras = Extras(starts, numbers_in(own, buckets) + np.int32(len(rows)))
            used = numbers_in(layout.used_buckets(), members(own))
            holders = np.concatenate([np.ones(len(rows), np.int32), layout.bucket_table()["holders"][used]])
            rows = np.concatenate([rows, used + np.int32(2 * layout.words)])
            pairs = related_pairs(extras, holders, np.random.default_rng(share))
        by_block = dealt(rows, self.blocks)
        tables = WorkingSet(
            words,
            np.concatenate(by_block).astype(np.int32),
            # Words come commonest first, and all but the first few thousand are always kept.
            (keep[: np.count_nonzero(keep < 1) + 1] * (2**32 - 1)).astype(np.uint32),
            alias_table(noise_weights(in_share, counts, self.noise_exponent)),
            *extras,
            holders,
            pairs,
        )
        write_parts(f"{layout.data}/{share.name}.arrow", [tables._asdict()])
        write_parts(route_of(layout.data, share), ({"places": rows[inside] // self.blocks} for inside in by_block))
        return held_bytes(len(rows), len(extras.ids), self.dim, self.threads)

    def _words(self, share: Share) -> tuple[np.ndarray, np.ndarray]:
        """Their ids, and their counts in the share."""
        bits = no_ids(self.layout.words)
        for tokens in self._pieces(share):
            add_ids(bits, tokens)
        own = numbered(bits)
        counts = np.zeros(own.before[-1], np.int64)
        for tokens in self._pieces(share):
            count_ids(counts, numbers_in(own, tokens))
        return members(own), counts

    def _pieces(self, share: Share) -> Iterator[np.ndarray]:
        for start in range(share.start, share.stop, TOKENS_PER_READ):
            yield self.packed.read(self.layout.data, start, min(start + TOKENS_PER_READ, share.stop))

    def _buckets(self, words: np.ndarray) -> Extras:
        sizes, buckets = [np.zeros(1, np.int64)], [words[:0]]
        for start, stop in self.layout.ranges:
            if len(ids := words[slice(*np.searchsorted(words, [start, stop]))]):
                some = self.layout.buckets_of(take(self.layout.vocabulary.words(start, stop), ids - start))
                sizes.append(np.diff(some.starts))
                buckets.append(some.ids)
        return Extras(np.cumsum(np.concatenate(sizes)), np.concatenate(buckets))
