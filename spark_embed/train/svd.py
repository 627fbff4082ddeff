"""Truncated SVD of a sparse table, by shifted subspace iteration on AᵀA.

Each round, tasks multiply their rows of A with a thin orthonormal basis X, and other tasks add up AᵀAX by row blocks.
The driver sees only small square matrices. It chooses the square matrix that makes the next basis orthonormal, which is
applied as that basis is read.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spark_embed import files
from spark_embed.cluster.executors import check_memory
from spark_embed.cluster.tasks import in_threads
from spark_embed.counts.cooccurrence import Cells, Ppmi, read_cells
from spark_embed.counts.vocabulary import Vocabulary
from spark_embed.errors import SparkEmbedError
from spark_embed.kernels.random import fill_uniform, stream
from spark_embed.kernels.simd import aligned_rows, padded_width
from spark_embed.kernels.sparse import add_product, by_panel
from spark_embed.settings import Settings
from spark_embed.store import schemas
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.matrix import Matrix, even_ranges, write_block
from spark_embed.store.tables import parts, write_part
from spark_embed.store.vector_table import PART_VALUES
from spark_embed.train.trainer import Checkpoint, Origin, Trainer, VectorRows, rotated

CHUNK_ROWS = 4096
MOST_ROUNDS = 100
BLOCK_VALUES = 1 << 20
# Of the largest squared singular value. A shift of at least this keeps the basis whole where A lacks rank.
ROUNDING = 1e-6
NEGLIGIBLE = 1e-12  # of the largest squared singular value: float32 cannot tell less from zero


class Chunk(NamedTuple):
    """Consecutive rows of A, in a part of a file in the data folder."""

    file: int
    part: int
    start: int
    stop: int
    cells: int
    squares: float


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


class Svd(Trainer):
    uses = ("dim", "seed", "svd_matrix", "svd_exponent", "svd_tolerance", "ppmi_smoothing", "ppmi_shift")
    unit = "cells"

    @staticmethod
    def needs(settings: Settings) -> Sequence[str]:
        return ["tfidf" if settings.svd_matrix == "tfidf" else "cooccurrence"]

    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint:
        settings, words, data = self.settings, self.vocabulary.size, self.job.scratch("data")
        # Spare directions speed up the last wanted ones.
        width = min(words, padded_width(settings.dim + max(16, settings.dim // 3)))
        threads = self.threads(workers)
        check_memory(self.cluster, "svd", 4 * words * width * (2 + threads), workers, "--dim or --max-vocab")
        ppmi = Ppmi.of(self.job) if settings.svd_matrix == "ppmi" else None
        sources = enumerate(parts(self.job.made.path(self.needs(settings)[0])))
        chunks = [
            c
            for part in self.cluster.map(partial(_write_chunks, settings.svd_matrix, ppmi, data), sources)
            for c in part
        ]
        if not sum(chunk.squares for chunk in chunks):
            raise SparkEmbedError(
                f"the {settings.svd_matrix} matrix is all zeros; give more text, or lower --min-count"
            )
        blocks = min(words, 2 * -(-words * width // (2 * BLOCK_VALUES)))
        model = self.first_model(
            words, width, blocks, partial(_first_rows, self.vocabulary, width, settings.seed, origin)
        )
        _Basis(model, "basis").save(np.eye(width))
        write_parts(
            f"{data}/chunks.arrow", [dict(zip(Chunk._fields, map(np.array, zip(*chunks, strict=True)), strict=True))]
        )
        squares = sum(chunk.squares for chunk in chunks)
        plan = {"shift": -ROUNDING * squares, "values": [], "squares": squares}
        return Checkpoint(
            workers=workers, model=model, data=data, plan=plan | {"work": 6 * sum(c.cells for c in chunks)}
        )

    def run_round(self, checkpoint: Checkpoint, folder: str) -> Checkpoint:
        model, plan, workers, dim = checkpoint.model, checkpoint.plan, checkpoint.workers, self.settings.dim
        basis, scratch = _Basis(model, "basis"), f"{folder}-products"
        multiply = partial(_multiply, basis, checkpoint.data, workers, self.threads(workers), scratch)
        add_up = partial(_add_up, basis, self.cluster.map_shares(multiply, range(workers)), plan["shift"], folder)
        blocks, grams = zip(*self.cluster.map(add_up, range(len(model.blocks))), strict=True)
        files.remove(scratch)
        overlap, projected, next_overlap = np.sum(grams, axis=0)
        # Rayleigh-Ritz: the best singular values and vectors within the basis.
        whitening = _whitening(overlap, floor=1e-6, drop=True)
        squares, mixing = np.linalg.eigh(whitening.T @ projected @ whitening)
        squares, mixing = np.maximum(squares[::-1], 0), whitening @ mixing[:, ::-1]
        squares[squares < NEGLIGIBLE * squares[0]] = 0
        values = np.sqrt(np.pad(squares, (0, dim))[:dim])
        change = np.max(np.abs(values - (plan["values"] or 0)) / np.maximum(values, 1e-4 * values[0]))
        rounds, loss = checkpoint.rounds_done + 1, max(0, 1 - (values**2).sum() / plan["squares"])
        if change < self.settings.svd_tolerance or rounds == MOST_ROUNDS:
            _Basis(model, "singular").save(basis.mixing() @ np.pad(mixing, ((0, 0), (0, dim)))[:, :dim])
            return checkpoint.after_round(model, 1, rounds, loss, values=values.tolist())
        following = Matrix(model.rows, len(overlap), blocks)
        _Basis(following, "basis").save(mixing @ _whitening(mixing.T @ next_overlap @ mixing, floor=1e-13, drop=False))
        # Half the smallest value found: the unwanted directions then shrink fastest.
        shift = (
            squares[-1] / 2
            if len(squares) > dim and squares[-1] > 2 * ROUNDING * squares[0]
            else -ROUNDING * squares[0]
        )
        plan = {"values": values.tolist(), "shift": float(shift)}
        return checkpoint.after_round(following, rounds / max(6, rounds + 1), rounds, loss, **plan)

    def vector_rows(self, checkpoint: Checkpoint) -> VectorRows:
        singular, exponent = _Basis(checkpoint.model, "singular"), self.settings.svd_exponent
        if self.settings.svd_matrix == "tfidf":  # words are the columns
            return partial(_scaled_rows, singular, _powers(checkpoint, exponent))
        return partial(_projected_rows, singular, checkpoint.data, _powers(checkpoint, exponent - 1))

    def write_other_tables(
        self, checkpoint: Checkpoint, rotation: np.ndarray | None
    ) -> tuple[list[str], dict[str, Any]]:
        """A new row of the matrix, times the table `projection`, is its vector."""
        scales = _powers(checkpoint, self.settings.svd_exponent - 1)
        rows, words = partial(_scaled_rows, _Basis(checkpoint.model, "singular"), scales), self.vocabulary.size
        ranges = even_ranges(words, 2 + words * self.settings.dim // PART_VALUES)
        table = f"projection/{self.method}"
        self.cluster.map(partial(_write_projection, f"{self.job.folder}/{table}", rows, rotation), enumerate(ranges))
        return [table], {"singular_values": checkpoint.plan["values"]}


def _whitening(gram: np.ndarray, floor: float, drop: bool) -> np.ndarray:
    """W with Wᵀ gram W = 1. Directions weaker than `floor` are dropped, or else left short."""
    lengths = np.sqrt(np.diag(gram))
    scale = np.divide(1, lengths, out=np.zeros(len(gram)), where=lengths > 0)
    strengths, directions = np.linalg.eigh(gram * scale * scale[:, None])
    scaled = scale[:, None] * directions / np.sqrt(np.maximum(strengths, floor))
    # Turning back keeps each column near what it was, so that weak ones do not drown in strong ones' rounding.
    return scaled[:, strengths > floor] if drop else scaled @ directions.T


def _powers(checkpoint: Checkpoint, exponent: float) -> np.ndarray:
    values = np.array(checkpoint.plan["values"])
    return np.power(values, exponent, out=np.zeros(len(values)), where=values > 0).astype(np.float32)


def _read_matrix(kind: str, ppmi: Ppmi | None, url: str) -> Cells:
    if kind == "tfidf":
        documents, words, weights = read_cells(url, ("doc_id", "word_id", "tfidf"))
        return Cells(np.cumsum(np.diff(documents, prepend=documents[:1]) != 0, dtype=np.int32), words, weights)
    cells = read_cells(url)
    return ppmi(cells) if ppmi else cells._replace(values=np.log1p(cells.values)) if kind == "log" else cells


def _write_chunks(kind: str, ppmi: Ppmi | None, folder: str, numbered: tuple[int, str]) -> list[Chunk]:
    rows, columns, values = _read_matrix(kind, ppmi, numbered[1])
    values = values.astype(np.float32, copy=False)
    chunks: list[Chunk] = []

    def panels(start: int) -> dict[str, np.ndarray]:
        stop = min(start + CHUNK_ROWS, int(rows[-1]) + 1)
        cells = slice(*np.searchsorted(rows, np.array([start, stop], rows.dtype)))
        part = by_panel(rows[cells], columns[cells], values[cells], start, int(columns[cells].max(initial=0)))
        squares = float(np.square(part[2]).sum(dtype=np.float64))
        chunks.append(Chunk(numbered[0], len(chunks), start, stop, len(part[0]), squares))
        return dict(zip(Cells._fields, part, strict=True))

    if len(rows):
        write_parts(f"{folder}/{numbered[0]}.arrow", map(panels, range(rows[0], rows[-1] + 1, CHUNK_ROWS)))
    return chunks


def _chunks(data: str) -> list[Chunk]:
    return list(map(Chunk, *(column.tolist() for column in read_part(f"{data}/chunks.arrow").values())))


def _product(data: str, chunk: Chunk, dense: np.ndarray) -> tuple[Cells, np.ndarray]:
    cells = Cells(**read_part(f"{data}/{chunk.file}.arrow", chunk.part))
    product = aligned_rows(chunk.stop - chunk.start, dense.shape[1])
    add_product(*cells, dense, product)
    return cells, product


def _multiply(basis: _Basis, data: str, workers: int, threads: int, folder: str, numbers: list[int]) -> list[str]:
    """Each worker's share of AᵀAX, as a file with a part per block."""
    dense, width, blocks = basis.aligned(threads), basis.mixing().shape[1], len(basis.stored.blocks)
    shares: list[list[Chunk]] = [[] for _ in range(workers * threads)]
    for chunk in sorted(_chunks(data), key=lambda chunk: -chunk.cells):
        min(shares, key=lambda share: sum(held.cells for held in share)).append(chunk)

    def multiply(share: list[Chunk]) -> np.ndarray:
        result = aligned_rows(*dense.shape)
        for chunk in share:
            cells, product = _product(data, chunk, dense)
            add_product(cells.columns, cells.rows, cells.values, product, result)
        return result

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
    following = sum((read_part(url, number)["rows"].reshape(current.shape) for url in urls), -shift * current).astype(
        np.float32
    )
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
        rows[earlier >= 0, : mixing.shape[1]] += origin.model.take(earlier[earlier >= 0]) @ mixing
    return rows


def _scaled_rows(basis: _Basis, scales: np.ndarray, start: int, stop: int) -> np.ndarray:
    return basis.rows(start, stop) * scales


def _projected_rows(basis: _Basis, data: str, scales: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Rows of A V, scaled. A V is U S."""
    dense, rows = basis.aligned(), np.zeros((stop - start, len(scales)), np.float32)
    for chunk in _chunks(data):
        first, last = max(start, chunk.start), min(stop, chunk.stop)
        if first < last:
            product = _product(data, chunk, dense)[1]
            rows[first - start : last - start] = product[first - chunk.start : last - chunk.start, : len(scales)]
    return rows * scales


def _write_projection(folder: str, rows: VectorRows, rotation: np.ndarray | None, numbered: tuple[int, Any]) -> None:
    number, (start, stop) = numbered
    write_part(folder, number, schemas.PROJECTION, np.arange(start, stop), rotated(rows(start, stop), rotation))
