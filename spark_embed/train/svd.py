"""Truncated SVD of a sparse table, by shifted subspace iteration on AᵀA.

Each round, tasks multiply their rows of A with a thin orthonormal basis X, and other tasks add up AᵀAX by row blocks.
The driver sees only small square matrices. It chooses the square matrix that makes the next basis orthonormal, which is
applied as that basis is read.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges, in_threads
from spark_embed.base.settings import Settings
from spark_embed.engine.executors import check_memory
from spark_embed.kernels.random import fill_uniform, stream
from spark_embed.kernels.simd import aligned_rows, padded_width
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store import schemas
from spark_embed.store.arrays import part_of_each, read_part, write_parts
from spark_embed.store.artifacts import VectorsArtifact
from spark_embed.store.matrix import Matrix, write_block
from spark_embed.store.tables import write_part
from spark_embed.store.vector_table import PART_VALUES
from spark_embed.train.chunked_matrix import ChunkedMatrix
from spark_embed.train.trainer import Checkpoint, Origin, Plan, Trainer, VectorRows, rotated
from spark_embed.vectors.weighting import Weighting

USUAL_ROUNDS, MOST_ROUNDS = 6, 100
BLOCK_VALUES = 1 << 20
# Of the largest squared singular value. A shift of at least this keeps the basis whole where A lacks rank.
ROUNDING = 1e-6
NEGLIGIBLE = 1e-12  # of the largest squared singular value: float32 cannot tell less from zero


@dataclass(frozen=True)
class _Basis:
    """The columns of `stored @ mixing`. The mixing matrix is a file beside the blocks.

    It is float64: where A lacks rank, it cancels large columns against each other to leave small ones.
    """

    stored: Matrix
    name: str

    @property
    def url(self) -> str:
        return f"{self.stored.blocks[0].rpartition('/')[0]}/{self.name}.arrow"

    def save(self, mixing: np.ndarray) -> None:
        write_parts(self.url, [{"mixing": mixing}])

    def mixing(self) -> np.ndarray:
        return read_part(self.url)["mixing"].reshape(self.stored.width, -1)

    def rows(self, start: int, stop: int) -> np.ndarray:
        return (self.stored.read(start, stop) @ self.mixing()).astype(np.float32)

    def aligned(self, threads: int = 1) -> np.ndarray:
        mixing, count = self.mixing(), len(self.stored.blocks)
        dense = aligned_rows(self.stored.rows, mixing.shape[1])

        def fill(number: int) -> None:
            dense[number::count, : mixing.shape[1]] = self.stored.block(number) @ mixing

        in_threads(fill, range(count), threads)
        return dense


class Iteration(Plan, frozen=True):
    squares: float  # of all cells
    shift: float
    values: list[float]  # the singular values so far


class Svd(Trainer[Iteration]):
    uses = ("dim", "seed", "svd_matrix", "svd_exponent", "svd_tolerance", "ppmi_smoothing", "ppmi_shift")
    unit = "cells"
    plan_type = Iteration

    @staticmethod
    def trains_from(settings: Settings) -> str:
        return "tfidf" if settings.svd_matrix == "tfidf" else "cooccurrence"

    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint[Iteration]:
        settings, words, data = self.settings, self.vocabulary.size, self.job.scratch("data")
        # Spare directions speed up the last wanted ones.
        width = min(words, padded_width(settings.dim + max(16, settings.dim // 3)))
        threads = self.threads(workers)
        check_memory(self.engine, "svd", 4 * words * width * (2 + threads), workers, "--dim or --max-vocab")
        weighting = (
            None
            if settings.svd_matrix == "tfidf"
            else Weighting.of(self.job.made, self.source, settings, settings.svd_matrix)
        )
        sources = enumerate(self.job.made.parts(self.source))
        matrix = ChunkedMatrix(data)
        written = self.engine.map(partial(matrix.write_chunks, weighting), sources)
        chunks = [chunk for part in written for chunk in part]
        squares = sum(chunk.squares for chunk in chunks)
        if not squares:
            raise SparkEmbedError(
                f"the {settings.svd_matrix} matrix is all zeros; give more text, or lower --min-count"
            )
        blocks = min(words, 2 * -(-words * width // (2 * BLOCK_VALUES)))
        model = self.first_model(
            words, width, blocks, workers, partial(_first_rows, self.vocabulary, width, settings.seed, origin)
        )
        _Basis(model, "basis").save(np.eye(width))
        matrix.write_index(chunks)
        plan = Iteration(USUAL_ROUNDS * sum(chunk.cells for chunk in chunks), squares, -ROUNDING * squares, [])
        return Checkpoint(workers=workers, model=model, data=data, plan=plan)

    def run_round(self, checkpoint: Checkpoint[Iteration], folder: str) -> Checkpoint[Iteration]:
        model, plan, workers, dim = checkpoint.model, checkpoint.plan, checkpoint.workers, self.settings.dim
        basis, scratch = _Basis(model, "basis"), f"{folder}-products"
        multiply = partial(_multiply, basis, ChunkedMatrix(checkpoint.data), workers, self.threads(workers), scratch)
        add_up = partial(_add_up, basis, self.engine.map_batches(multiply, range(workers)), plan.shift, folder)
        blocks, grams = zip(*self.engine.map(add_up, range(len(model.blocks))), strict=True)
        files.remove(scratch)
        overlap, projected, next_overlap = np.sum(grams, axis=0)
        # Rayleigh-Ritz: the best singular values and vectors within the basis.
        whitening = _whitening(overlap, floor=1e-6, drop=True)
        squares, mixing = np.linalg.eigh(whitening.T @ projected @ whitening)
        squares, mixing = np.maximum(squares[::-1], 0), whitening @ mixing[:, ::-1]
        squares[squares < NEGLIGIBLE * squares[0]] = 0
        values = np.sqrt(np.pad(squares, (0, dim))[:dim])
        change = np.max(np.abs(values - (plan.values or 0)) / np.maximum(values, 1e-4 * values[0]))
        rounds, loss = checkpoint.rounds_done + 1, max(0, 1 - (values**2).sum() / plan.squares)
        if change < self.settings.svd_tolerance or rounds == MOST_ROUNDS:
            _Basis(model, "singular").save(basis.mixing() @ np.pad(mixing, ((0, 0), (0, dim)))[:, :dim])
            return checkpoint.after_round(model, 1, [(rounds, loss)], values=values.tolist())
        following = Matrix(model.rows, len(overlap), blocks)
        _Basis(following, "basis").save(mixing @ _whitening(mixing.T @ next_overlap @ mixing, floor=1e-13, drop=False))
        # Half the smallest value found: the unwanted directions then shrink fastest.
        shift = (
            squares[-1] / 2
            if len(squares) > dim and squares[-1] > 2 * ROUNDING * squares[0]
            else -ROUNDING * squares[0]
        )
        progress = rounds / max(USUAL_ROUNDS, rounds + 1)
        return checkpoint.after_round(following, progress, [(rounds, loss)], values=values.tolist(), shift=float(shift))

    def vector_rows(self, checkpoint: Checkpoint[Iteration]) -> VectorRows:
        singular, exponent = _Basis(checkpoint.model, "singular"), self.settings.svd_exponent
        if self.settings.svd_matrix == "tfidf":  # words are the columns
            return partial(_scaled_rows, singular, _powers(checkpoint, exponent))
        return partial(_projected_rows, singular, ChunkedMatrix(checkpoint.data), _powers(checkpoint, exponent - 1))

    def write_other_tables(
        self, checkpoint: Checkpoint[Iteration], rotation: np.ndarray | None, artifact: VectorsArtifact
    ) -> VectorsArtifact:
        """A new row of the matrix, times the table `projection`, is its vector."""
        scales = _powers(checkpoint, self.settings.svd_exponent - 1)
        rows, words = partial(_scaled_rows, _Basis(checkpoint.model, "singular"), scales), self.vocabulary.size
        ranges = even_ranges(words, 2 + words * self.settings.dim // PART_VALUES)
        table = f"projection/{self.model}"
        self.engine.map(partial(_write_projection, f"{self.job.folder}/{table}", rows, rotation), enumerate(ranges))
        return msgspec.structs.replace(
            artifact, tables=(*artifact.tables, table), singular_values=tuple(checkpoint.plan.values)
        )


def _whitening(gram: np.ndarray, floor: float, drop: bool) -> np.ndarray:
    """W with Wᵀ gram W = 1. Directions weaker than `floor` are dropped, or else left short."""
    lengths = np.sqrt(np.diag(gram))
    scale = np.divide(1, lengths, out=np.zeros(len(gram)), where=lengths > 0)
    strengths, directions = np.linalg.eigh(gram * scale * scale[:, None])
    scaled = scale[:, None] * directions / np.sqrt(np.maximum(strengths, floor))
    # Turning back keeps each column near what it was, so that weak ones do not drown in strong ones' rounding.
    return scaled[:, strengths > floor] if drop else scaled @ directions.T


def _powers(checkpoint: Checkpoint[Iteration], exponent: float) -> np.ndarray:
    values = np.array(checkpoint.plan.values)
    return np.power(values, exponent, out=np.zeros(len(values)), where=values > 0).astype(np.float32)


def _multiply(
    basis: _Basis, matrix: ChunkedMatrix, workers: int, threads: int, folder: str, numbers: list[int]
) -> list[str]:
    """Each worker's share of AᵀAX, as a file with a part per block."""
    dense, width, blocks = basis.aligned(threads), basis.mixing().shape[1], len(basis.stored.blocks)
    shares, multiply = matrix.shares(workers * threads), partial(matrix.gram_product, dense)
    urls = []
    for worker in numbers:
        first, *others = in_threads(multiply, shares[worker::workers], threads)
        urls.append(f"{folder}/{worker}-{uuid.uuid4().hex[:8]}.arrow")
        sums = (sum((other[b::blocks, :width] for other in others), first[b::blocks, :width]) for b in range(blocks))
        write_parts(urls[-1], ({"rows": rows} for rows in sums))
    return urls


def _add_up(basis: _Basis, urls: Sequence[str], shift: float, folder: str, number: int) -> tuple[str, np.ndarray]:
    """Writes a block of B = (AᵀA - shift) X. Returns its share of XᵀX, XᵀAᵀAX and BᵀB."""
    current = basis.stored.block(number) @ basis.mixing()
    products = (part["rows"].reshape(current.shape) for part in part_of_each(urls, number))
    following = sum(products, -shift * current).astype(np.float32)
    written = following.astype(np.float64)
    overlap, cross = current.T @ current, current.T @ written
    grams = np.array([overlap, (cross + cross.T) / 2 + shift * overlap, written.T @ written])
    return write_block(folder, number, following), grams


def _first_rows(vocabulary: Vocabulary, width: int, seed: int, origin: Origin | None, ids: np.ndarray) -> np.ndarray:
    rows = np.empty((len(ids), width), np.float32)
    fill_uniform(rows, ids, vocabulary.size**-0.5, stream(seed))
    if origin and origin.model and origin.model.width <= width:
        earlier, mixing = origin.ids_of(vocabulary)[ids], _Basis(origin.model, "basis").mixing()
        rows *= 1e-3  # keeps the basis whole if words have gone
        origin.model.copy_rows(earlier, before := np.zeros((len(ids), origin.model.width), np.float32))
        for start in range(0, len(ids), step := BLOCK_VALUES // width):
            rows[start : start + step, : mixing.shape[1]] += before[start : start + step] @ mixing
    return rows


def _scaled_rows(basis: _Basis, scales: np.ndarray, ranges: Sequence[tuple[int, int]]) -> Iterator[np.ndarray]:
    return (basis.rows(*each) * scales for each in ranges)


def _projected_rows(
    basis: _Basis, matrix: ChunkedMatrix, scales: np.ndarray, ranges: Sequence[tuple[int, int]]
) -> Iterator[np.ndarray]:
    """Rows of A V, scaled. A V is U S."""
    dense = basis.aligned()
    return (matrix.product_rows(dense, *each)[:, : len(scales)] * scales for each in ranges)


def _write_projection(folder: str, rows: VectorRows, rotation: np.ndarray | None, numbered: tuple[int, Any]) -> None:
    number, (start, stop) = numbered
    write_part(
        folder, number, schemas.PROJECTION, np.arange(start, stop), rotated(next(rows([(start, stop)])), rotation)
    )
