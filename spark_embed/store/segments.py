"""The files of a segment: NAME.tokens holds it, and NAME.counts its words' counts, in buckets by hash."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from spark_embed.base import files
from spark_embed.base.arrow import bytes_and_offsets, take
from spark_embed.kernels.streams import tally
from spark_embed.kernels.tokens import hash_buckets
from spark_embed.store.arrays import Part, read_part, read_parts, write_parts
from spark_embed.text.segment import Segment

WORD_BUCKETS = 32


def write_segment(name: str, segment: Segment) -> np.ndarray:
    """Returns each document's number of tokens."""
    counts, doc_freqs, lengths = tally(segment.ids, len(segment.words))
    buckets = hash_buckets(*bytes_and_offsets(segment.words), WORD_BUCKETS)
    members = np.split(np.argsort(buckets, kind="stable"), np.cumsum(np.bincount(buckets, minlength=WORD_BUCKETS))[:-1])
    write_parts(f"{name}.tokens", [vars(segment)])
    write_parts(
        f"{name}.counts",
        ({"words": take(segment.words, ids), "counts": counts[ids], "doc_freqs": doc_freqs[ids]} for ids in members),
    )
    return lengths


def read_segment(name: str) -> Segment:
    return Segment(**read_part(f"{name}.tokens"))


def read_word_counts(names: Sequence[str], buckets: range) -> Iterator[Part]:
    """Some buckets of each of several segments."""
    found = files.fetch_each(lambda name: list(read_parts(f"{name}.counts", buckets)), names, names[0])
    return itertools.chain.from_iterable(found)
