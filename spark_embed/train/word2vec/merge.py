"""Combines a round's deltas block by block, and hands out the rows for the next. docs/merge.md derives the rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from spark_embed.base.parallel import even_ranges, in_threads, streamed
from spark_embed.kernels.deltas import add_deltas, halved_rows, weigh_directions
from spark_embed.store.arrays import Part, part_of_each, read_part, write_parts
from spark_embed.store.matrix import Matrix, write_block

ROWS_AT_ONCE = 2048  # they stay in cache from one product to the next
# Both rows of a score correct its error, and each may undo 1 / DAMPING of it. From twice the error, rounds overshoot.
DAMPING = 1.15


class Curvature(NamedTuple):
    """The second moments of the vectors that some rows are multiplied with, as U diag(e) Uᵀ."""

    directions: np.ndarray
    strengths: np.ndarray

    @classmethod
    def of(cls, samples: np.ndarray) -> Curvature:
        samples = np.nan_to_num(samples).astype(np.float64)
        strengths, directions = np.linalg.eigh(samples.T @ samples / len(samples))
        with np.errstate(over="ignore"):  # a run that diverges is stopped by its loss
            return cls(directions.astype(np.float32), np.maximum(strengths, 0).astype(np.float32))


def handout_of(block: str) -> str:
    """A file with a part per share of the next round: its rows' `places` in the block, their `halves` and `paces`."""
    return f"{block}.handout"


@dataclass(frozen=True)
class BlockWriter:
    folder: str
    routes: Sequence[str]  # of the next round's shares
    paces: str | None  # a folder with a file per block
    threads: int = 1

    def write(self, number: int, rows: np.ndarray) -> str:
        url = write_block(self.folder, number, rows)
        if self.routes:
            paces = read_part(f"{self.paces}/{number}.arrow")["paces"] if self.paces else None

            def part(route: Part) -> Part:
                places = route["places"]
                own_paces = np.empty(0, np.float32) if paces is None else paces[places]
                return {"places": places, "halves": halved_rows(rows, places), "paces": own_paces}

            write_parts(handout_of(url), streamed(part, part_of_each(self.routes, number), self.threads))
        return url


@dataclass(frozen=True)
class Merge:
    model: Matrix
    deltas: Sequence[str]  # per share, a file with a part per block
    rate: float
    output_rows: int
    curvatures: str | None  # a file; None takes the plain mean
    writer: BlockWriter

    def blocks(self, numbers: list[int]) -> list[str]:
        return [self.writer.write(number, self._merged(number)) for number in numbers]

    def _merged(self, number: int) -> np.ndarray:
        size, width, threads = len(self.model.ids_in(number)), self.model.width, self.writer.threads
        sums, (slopes, shares) = np.zeros((size, width), np.float32), np.zeros((2, size), np.float32)

        # Threads divide the rows, not the shares, so that the sums do not depend on their number.
        def add(part: Part, span: tuple[int, int]) -> None:
            own = slice(*span)
            deltas = part["deltas"].reshape(-1, width)
            add_deltas(part["places"][own], part["slopes"][own], deltas[own], sums, slopes, shares)

        def weigh(curvature: Curvature, rows: np.ndarray) -> None:
            sums[rows] = weighted(sums[rows], np.float32(DAMPING * self.rate) * slopes[rows], shares[rows], curvature)

        for part in part_of_each(self.deltas, number):
            in_threads(partial(add, part), even_ranges(len(part["places"]), threads), threads)
        if self.curvatures:
            common = np.flatnonzero(shares > 1)
            is_output = common * len(self.model.blocks) + number < self.output_rows
            for side, rows in enumerate((common[is_output], common[~is_output])):
                directions, strengths = read_part(self.curvatures, side).values()
                pieces = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
                in_threads(partial(weigh, Curvature(directions.reshape(width, width), strengths)), pieces, threads)
        elif len(self.deltas) > 1:
            sums /= len(self.deltas)
        sums += self.model.block(number)
        return sums


def weighted(sums: np.ndarray, exposures: np.ndarray, shares: np.ndarray, curvature: Curvature) -> np.ndarray:
    """What the shares would have done in sequence: their sum where the loss is flat, their mean where it is steep."""
    turned = sums @ curvature.directions
    weigh_directions(turned, exposures, shares, curvature.strengths)
    return turned @ curvature.directions.T
