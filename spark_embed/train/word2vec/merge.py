"""Combines the workers' changes to a model, block by block. docs/merge.md derives the rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_embed.base.parallel import in_threads
from spark_embed.kernels.deltas import add_changes, weigh_directions
from spark_embed.store.arrays import part_of_each, read_part
from spark_embed.store.matrix import Matrix
from spark_embed.train.word2vec.halves import write_round_block

ROWS_AT_ONCE = 2048  # they stay in cache from one product to the next


class Damping(NamedTuple):
    """The curvature that one score adds to its output row and to its input row.

    The usual σ(1 - σ) of a score is 0.12, so the two rows undo 0.12 / output + 0.12 / input of an error between them.
    Well past 1, rounds overshoot. The split should leave both kinds of rows as long as one worker makes them.
    """

    output: float
    input: float


class Curvature(NamedTuple):
    """The second moments of the vectors that some rows are multiplied with, as U diag(e) Uᵀ."""

    directions: np.ndarray
    strengths: np.ndarray

    @classmethod
    def of(cls, samples: np.ndarray) -> "Curvature":
        samples = np.nan_to_num(samples).astype(np.float64)
        strengths, directions = np.linalg.eigh(samples.T @ samples / len(samples))
        return cls(directions.astype(np.float32), np.maximum(strengths, 0).astype(np.float32))


@dataclass(frozen=True)
class Merge:
    model: Matrix
    changes: Sequence[Sequence[str]]  # per worker, files that have a part per block; blocks are dealt to them in turn
    folder: str
    threads: int
    rate: float
    damping: Damping
    output_rows: int
    curvatures: str | None  # a file; None takes the plain mean
    is_next_shared: bool

    def blocks(self, numbers: list[int]) -> list[str]:
        return in_threads(self._block, numbers, self.threads)

    def _block(self, number: int) -> str:
        base = self.model.block(number)
        sums = np.zeros(base.shape, np.float32)
        updates, workers = np.zeros((2, len(base)), np.float32)
        index, file = divmod(number, len(self.changes[0]))
        for part in part_of_each([urls[file] for urls in self.changes], index):
            add_changes(*part.values(), sums, updates, workers)
        if self.curvatures is None:
            sums /= len(self.changes)
        else:
            shared = np.flatnonzero(workers > 1)
            is_output = shared * len(self.model.blocks) + number < self.output_rows
            for side, rows in enumerate((shared[is_output], shared[~is_output])):
                directions, strengths = read_part(self.curvatures, side).values()
                curvature = Curvature(directions.reshape(len(strengths), -1), strengths * self.damping[side])
                for start in range(0, len(rows), ROWS_AT_ONCE):
                    some = rows[start : start + ROWS_AT_ONCE]
                    sums[some] = weighted(sums[some], self.rate * updates[some], workers[some], curvature)
        sums += base
        return write_round_block(self.folder, number, sums, self.is_next_shared)


def weighted(sums: np.ndarray, rate_sums: np.ndarray, workers: np.ndarray, curvature: Curvature) -> np.ndarray:
    """What the workers would have done in sequence: their sum where the loss is flat, their mean where it is steep."""
    turned = sums @ curvature.directions
    weigh_directions(turned, rate_sums, workers, curvature.strengths)
    return turned @ curvature.directions.T
