"""Truncated SVD of a sparse table A, by shifted subspace iteration on AᵀA.

A round multiplies a thin orthonormal basis X with A, and the result with Aᵀ. Each worker computes its own rows of a
product, and reads the other factor one block at a time. Small square matrices, which tasks add up, then tell how to mix
the columns of AᵀAX into the next basis.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.engine.operations import Block, Engine
from spark_embed.kernels.random import fill_uniform, stream
from spark_embed.kernels.simd import aligned_rows, padded_width
from spark_embed.kernels.tile_cells import add_product
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store import schemas
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.artifacts import CellsArtifact, VectorsArtifact
from spark_embed.store.cells import TFIDF_COLUMNS, Cells, read_cells
from spark_embed.store.matrix import Matrix, write_block
from spark_embed.store.tables import write_part
from spark_embed.store.vector_table import PART_VALUES
from spark_embed.train.finishing import Finish
from spark_embed.train.tiled_matrix import TiledMatrix, group_count
from spark_embed.train.trainer import Checkpoint, Origin, Plan, Trainer, VectorRows
from spark_embed.vectors.weighting import Weighting

USUAL_ROUNDS, MOST_ROUNDS = 6, 100
CACHED_BYTES = 1 << 22  # of one group's rows; a tile's cells come by row, so a slower cache will do
CELLS_PER_WORKER = 50_000_000  # a product of fewer is mostly Spark's overhead
# Of the largest squared singular value. A shift of at least this keeps the basis whole where A lacks rank.
ROUNDING = 1e-6
NEGLIGIBLE = 1e-12  # of the largest squared singular value: float32 cannot tell less from zero


class Iteration(Plan, frozen=True):
    rows: int  # of A
    row_groups: int
    stripes: int  # into how many a product is cut: one for each worker, or more so that one fits its memory
    squares: float  # of all cells
    shift: float
    values: tuple[float, ...] = ()  # the singular values so far
    image: Matrix | None = None  # AX after the last round, relative to the checkpoint's data


class Svd(Trainer[Iteration]):
    uses = ("dim", "seed", "svd_matrix", "svd_exponent", "svd_tolerance", "ppmi_smoothing", "ppmi_shift")
    unit = "cells"
    plan_type = Iteration
    fine_tunes = False

    @staticmethod
    def trains_from(settings: Settings) -> str:
        return "tfidf" if settings.svd_matrix == "tfidf" else "cooccurrence"

    @property
    def cells(self) -> int:
        return self.job.made.result(self.source, CellsArtifact).cells

    def useful_workers(self) -> int:
        return self.cells // CELLS_PER_WORKER

    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint[Iteration]:
        settings, words, data = self.settings, self.vocabulary.size, self.job.scratch("data")
        # Spare directions speed up the last wanted ones.
        width = min(words, padded_width(settings.dim + max(16, settings.dim // 3)))
        rows, parts = self._parts()
        fewest = min(workers * self.threads(workers), words)
        tiles = TiledMatrix(
            data, *(group_count(side, width, self.cells, fewest, CACHED_BYTES) for side in (rows, words))
        )
        squares = tiles.write(self.engine, parts, self.cells, None)
        if not squares:
            raise SparkEmbedError(
                f"the {settings.svd_matrix} matrix is all zeros; give more text, or lower --min-count"
            )
        # The other half of a worker's memory is for the blocks and tiles that pass through it.
        turns = math.ceil(4 * max(rows, words) * padded_width(width) / workers / (self.worker_bytes(workers) / 2))
        first_rows = partial(_first_rows, self.vocabulary, width, settings.seed, origin)
        return Checkpoint(
            workers=workers,
            model=self.first_model(words, width, tiles.column_groups, workers, first_rows),
            data=data,
            plan=Iteration(
                USUAL_ROUNDS * self.cells, rows, tiles.row_groups, workers * turns, squares, -ROUNDING * squares
            ),
        )

    def _parts(self) -> tuple[int, list[Callable[[], Cells]]]:
        """The number of rows of A, and what reads each of its parts."""
        urls, settings = self.job.made.parts(self.source), self.settings
        if settings.svd_matrix == "tfidf":
            *firsts, rows = np.cumsum([0, *self.engine.map(_count_documents, urls)]).tolist()
            return rows, [partial(_read_documents, *each) for each in zip(urls, firsts, strict=True)]
        weighting = Weighting.of(self.job.made, self.source, settings, settings.svd_matrix)
        return self.vocabulary.size, [partial(_read_weighted, url, weighting) for url in urls]

    def run_round(self, checkpoint: Checkpoint[Iteration], folder: str) -> Checkpoint[Iteration]:
        threads = self.threads(checkpoint.workers)
        work = _Round(checkpoint, self.settings, threads, folder, f"{folder}-image", f"{folder}-product")
        # A lone worker takes one of Spark's stages for a round, instead of four.
        is_alone = checkpoint.workers == 1
        following = self.engine.once(work.run, InProcessEngine(threads)) if is_alone else work.run(self.engine)
        files.remove_all({work.image_folder, work.product_folder} - {following.data})
        return following

    def vector_rows(self, checkpoint: Checkpoint[Iteration]) -> VectorRows:
        if self.settings.svd_matrix == "tfidf":  # words are the columns
            return _singular_rows(checkpoint, checkpoint.model, self.settings.svd_exponent)
        assert checkpoint.plan.image
        return _singular_rows(checkpoint, checkpoint.plan.image.under(checkpoint.data), self.settings.svd_exponent - 1)

    def write_other_tables(
        self, checkpoint: Checkpoint[Iteration], finish: Finish, artifact: VectorsArtifact
    ) -> VectorsArtifact:
        """A new row of the matrix, times the table `projection`, is its vector. So `finish` must not centre."""
        rows, words = _singular_rows(checkpoint, checkpoint.model, self.settings.svd_exponent - 1), self.vocabulary.size
        ranges = even_ranges(words, 2 + words * checkpoint.model.width // PART_VALUES)
        table = f"projection/{self.model}"
        self.engine.map(partial(_write_projection, f"{self.job.folder}/{table}", rows, finish), enumerate(ranges))
        return msgspec.structs.replace(
            artifact, tables=(*artifact.tables, table), singular_values=checkpoint.plan.values
        )


@dataclass(frozen=True)
class _Round:
    checkpoint: Checkpoint[Iteration]
    settings: Settings
    threads: int
    folder: str
    image_folder: str
    product_folder: str

    def run(self, engine: Engine) -> Checkpoint[Iteration]:
        checkpoint, dim = self.checkpoint, self.settings.dim
        basis, plan = checkpoint.model, checkpoint.plan
        image = self._product(engine, basis, False, self.image_folder)
        product = self._product(engine, image, True, self.product_folder)
        numbers = range(len(basis.blocks))
        spans = even_ranges(len(numbers), min(len(numbers), checkpoint.workers * self.threads))
        overlap, projected, next_overlap = engine.reduce(partial(self._grams, product), spans, _added)["grams"]
        squares, mixing = _rayleigh_ritz(overlap, projected)
        values = np.sqrt(np.pad(squares, (0, dim))[:dim])
        change = np.max(np.abs(values - (plan.values or 0)) / np.maximum(values, 1e-4 * values[0]))
        rounds = checkpoint.rounds_done + 1
        curve = [(rounds, max(0, 1 - (values**2).sum() / plan.squares))]
        if change < self.settings.svd_tolerance or rounds == MOST_ROUNDS:
            data, singular = self.image_folder, np.pad(mixing, ((0, 0), (0, dim)))[:, :dim]
            write_parts(f"{data}/singular.arrow", [{"mixing": singular}])
            last = checkpoint.after_round(basis, 1, curve, values=tuple(values.tolist()), image=image.relative_to(data))
            return msgspec.structs.replace(last, data=data)
        mixing = mixing @ _whitening(mixing.T @ next_overlap @ mixing, floor=1e-13, drop=False)
        blocks = engine.map(partial(self._write_next_block, product, mixing), numbers)
        # Half the smallest value found: the unwanted directions then shrink fastest.
        has_spare_rank = len(squares) > dim and squares[-1] > 2 * ROUNDING * squares[0]
        shift = float(squares[-1] / 2 if has_spare_rank else -ROUNDING * squares[0])
        following, progress = Matrix(basis.rows, len(squares), tuple(blocks)), rounds / max(USUAL_ROUNDS, rounds + 1)
        return checkpoint.after_round(following, progress, curve, values=tuple(values.tolist()), shift=shift)

    def _product(self, engine: Engine, dense: Matrix, is_transposed: bool, folder: str) -> Matrix:
        """A @ dense, or Aᵀ @ dense."""
        plan, basis = self.checkpoint.plan, self.checkpoint.model
        rows, groups = (basis.rows, len(basis.blocks)) if is_transposed else (plan.rows, plan.row_groups)
        tiles = TiledMatrix(self.checkpoint.data, plan.row_groups, len(basis.blocks))

        def write_stripe(stripe: tuple[int, int]) -> list[str]:
            own = range(*stripe)
            sums = {group: aligned_rows(len(range(group, rows, groups)), dense.width) for group in own}

            def add_tile(other: int, block: np.ndarray, group: int) -> None:
                cells = tiles.tile(other, group) if is_transposed else tiles.tile(group, other)
                add_product(cells, is_transposed, block, sums[group])

            blocks = files.fetch_each(dense.block, range(len(dense.blocks)), dense.blocks[0])
            with ThreadPoolExecutor(self.threads) as pool:
                for other, block in enumerate(map(_aligned, blocks)):
                    list(pool.map(partial(add_tile, other, block), own))
                return list(pool.map(lambda group: write_block(folder, group, sums[group][:, : dense.width]), own))

        stripes = even_ranges(groups, min(groups, plan.stripes))
        written = engine.map_batches(lambda batch: list(map(write_stripe, batch)), stripes)
        return Matrix(rows, dense.width, tuple(url for urls in written for url in urls))

    def _shifted(self, product: Matrix, number: int) -> tuple[np.ndarray, np.ndarray]:
        """A block of X and of B = (AᵀA - shift) X. In float64: where A lacks rank, B's columns nearly cancel."""
        current = self.checkpoint.model.block(number).astype(np.float64)
        return current, product.block(number) - self.checkpoint.plan.shift * current

    def _grams(self, product: Matrix, span: tuple[int, int]) -> Block:
        """Some blocks' terms of XᵀX, XᵀAᵀAX and BᵀB."""
        grams = np.zeros((3, product.width, product.width))
        for number in range(*span):
            current, shifted = self._shifted(product, number)
            overlap, cross = current.T @ current, current.T @ shifted
            grams += overlap, (cross + cross.T) / 2 + self.checkpoint.plan.shift * overlap, shifted.T @ shifted
        return {"grams": grams}

    def _write_next_block(self, product: Matrix, mixing: np.ndarray, number: int) -> str:
        return write_block(self.folder, number, self._shifted(product, number)[1] @ mixing)


def _added(blocks: list[Block]) -> Block:
    return {"grams": sum(block["grams"] for block in blocks)}


def _aligned(block: np.ndarray) -> np.ndarray:
    rows = aligned_rows(*block.shape)
    rows[:, : block.shape[1]] = block
    return rows


def _rayleigh_ritz(overlap: np.ndarray, projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best squared singular values within the basis, and the mixing of its columns that gives their vectors."""
    whitening = _whitening(overlap, floor=1e-6, drop=True)
    squares, mixing = np.linalg.eigh(whitening.T @ projected @ whitening)
    squares[squares < NEGLIGIBLE * squares[-1]] = 0
    return squares[::-1], whitening @ mixing[:, ::-1]


def _whitening(gram: np.ndarray, floor: float, drop: bool) -> np.ndarray:
    """W with Wᵀ gram W = 1. Directions weaker than `floor` are dropped, or else left short."""
    lengths = np.sqrt(np.diag(gram))
    scale = np.divide(1, lengths, out=np.zeros(len(gram)), where=lengths > 0)
    strengths, directions = np.linalg.eigh(gram * scale * scale[:, None])
    scaled = scale[:, None] * directions / np.sqrt(np.maximum(strengths, floor))
    # Turning back keeps each column near what it was, so that weak ones do not drown in strong ones' rounding.
    return scaled[:, strengths > floor] if drop else scaled @ directions.T


def _read_weighted(url: str, weighting: Weighting) -> Cells:
    cells = weighting(read_cells(url))
    return cells._replace(values=cells.values.astype(np.float32, copy=False))


def _read_documents(url: str, first_row: int) -> Cells:
    """A part of `tfidf`, with its documents numbered in order."""
    documents, words, weights = read_cells(url, TFIDF_COLUMNS)
    return Cells(first_row + np.cumsum(np.diff(documents, prepend=documents[:1]) != 0), words, weights)


def _count_documents(url: str) -> int:
    return int(_read_documents(url, 1).rows.max(initial=0))


def _first_rows(vocabulary: Vocabulary, width: int, seed: int, origin: Origin | None, ids: np.ndarray) -> np.ndarray:
    rows = np.empty((len(ids), width), np.float32)
    fill_uniform(rows, ids, vocabulary.size**-0.5, stream(seed))
    if origin and origin.model and origin.model.width <= width:
        before = np.zeros((len(ids), origin.model.width), np.float32)
        origin.model.copy_rows(origin.ids_at(vocabulary, ids), before)
        # Format 1 stored a basis unmixed, with its mixing beside it.
        if files.exists(url := f"{origin.model.blocks[0].rpartition('/')[0]}/basis.arrow"):
            before = before @ read_part(url)["mixing"].reshape(origin.model.width, -1)
        rows *= 1e-3  # keeps the basis whole if words have gone
        rows[:, : before.shape[1]] += before
    return rows


def _singular_rows(checkpoint: Checkpoint[Iteration], matrix: Matrix, exponent: float) -> VectorRows:
    """V from X, or U S from AX; times the singular values to a power."""
    values, url = np.array(checkpoint.plan.values), f"{checkpoint.data}/singular.arrow"
    powers = np.power(values, exponent, out=np.zeros(len(values)), where=values > 0)

    def rows(ranges: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
        mixing = (read_part(url)["mixing"].reshape(matrix.width, -1) * powers).astype(np.float32)
        return (matrix.read(*each) @ mixing for each in ranges)

    return rows


def _write_projection(folder: str, rows: VectorRows, finish: Finish, numbered: tuple[int, tuple[int, int]]) -> None:
    number, ids = numbered
    write_part(folder, number, schemas.PROJECTION, np.arange(*ids), finish(next(rows([ids]))))
