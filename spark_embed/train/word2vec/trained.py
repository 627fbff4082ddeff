"""Reads a trained model's vectors and n-gram rows, a range at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_embed.kernels.extra_rows import add_extra_rows
from spark_embed.store import schemas
from spark_embed.store.arrays import write_parts
from spark_embed.store.matrix import Matrix
from spark_embed.store.tables import write_part
from spark_embed.store.vector_table import NGRAMS_PER_GROUP
from spark_embed.train.word2vec.layout import Layout

BLENDED_WORDS = 30_000


class Blend(NamedTuple):
    """A word's vector is its input + weight * (its output - mean)."""

    weight: float = 1.0
    mean: np.ndarray | float = 0.0


@dataclass(frozen=True)
class TrainedModel:
    matrix: Matrix
    layout: Layout

    def vectors(self, blend: Blend | None, ranges: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
        for start, stop in ranges:
            vectors = self.inputs(start, stop)
            if blend:
                vectors += blend.weight * (self.matrix.read(start, stop) - blend.mean)
            yield vectors

    def even_blend(self) -> Blend:
        """Outputs count as much as inputs. They add nothing on average, since an unknown word has none."""
        words = min(self.layout.words, BLENDED_WORDS)
        inputs, outputs = self.inputs(0, words), self.matrix.read(0, words)
        of_inputs, of_outputs = (np.median(np.linalg.norm(rows, axis=1)) for rows in (inputs, outputs))
        return Blend(float(of_inputs / of_outputs) if of_outputs else 0.0, outputs.mean(axis=0))

    def inputs(self, start: int, stop: int) -> np.ndarray:
        """For each of these words, the mean of its rows."""
        layout, blocks = self.layout, len(self.matrix.blocks)
        sums = self.matrix.read(layout.words + start, layout.words + stop)
        if layout.buckets:
            extras, ids = layout.extra_rows(layout.vocabulary.words(start, stop), layout.used_buckets()), len(sums)
            firsts = range(2 * layout.words, min(2 * layout.words + blocks, self.matrix.rows))
            for first in firsts:
                table = self.matrix.block(first % blocks, first // blocks)
                add_extra_rows(sums, np.arange(ids), *extras, table, first, blocks)
            sums /= 1 + np.diff(extras.starts)[:, None]
        return sums

    def write_buckets(self, folder: str) -> None:
        """What the next refresh needs to find the buckets' rows."""
        write_parts(f"{folder}/buckets.arrow", [{"buckets": self.layout.bucket_table()["buckets"]}])

    def write_ngrams(
        self, folder: str, finish: Callable[[np.ndarray], np.ndarray], numbered: tuple[int, tuple[int, int]]
    ) -> None:
        (number, (start, stop)), first = numbered, 2 * self.layout.words
        buckets, rows = self.layout.bucket_table()["buckets"][start:stop], self.matrix.read(first + start, first + stop)
        write_part(folder, number, schemas.NGRAMS, buckets, finish(rows), group_rows=NGRAMS_PER_GROUP)
