"""The files of a segment: NAME.tokens holds it, and NAME.counts its words' counts."""

from collections.abc import Sequence

import numpy as np

from spark_embed.base import files
from spark_embed.kernels.streams import tally
from spark_embed.store.arrays import Part, read_part, read_parts, write_parts
from spark_embed.text.segment import Segment


def write_segment(name: str, segment: Segment) -> np.ndarray:
    """Returns each document's number of tokens."""
    counts, doc_freqs, lengths = tally(segment.ids, len(segment.words))
    write_parts(f"{name}.tokens", [vars(segment)])
    write_parts(f"{name}.counts", [{"words": segment.words, "counts": counts, "doc_freqs": doc_freqs}])
    return lengths


def read_segment(name: str) -> Segment:
    return Segment(**read_part(f"{name}.tokens"))


def read_word_counts(name: str) -> list[Part]:
    """`words`, `counts` and `doc_freqs`. Format 1 has them in several parts, and in another order than the segment."""
    return list(read_parts(f"{name}.counts"))


def word_count_bytes(names: Sequence[str]) -> list[int]:
    """The size of each segment's word counts, from a listing."""
    folders = {name.rpartition("/")[0] for name in names}
    sizes = {f"{folder}/{path}": size for folder in folders for path, size in files.sizes(folder).items()}
    return [sizes.get(f"{name}.counts", 0) for name in names]
