"""A sparse table laid out for products with dense matrices, in chunks of rows that tasks read one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_embed.kernels.simd import aligned_rows
from spark_embed.kernels.sparse_product import add_product, by_panel
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.cells import TFIDF_COLUMNS, Cells, read_cells
from spark_embed.vectors.weighting import Weighting

CHUNK_ROWS = 4096


class Chunk(NamedTuple):
    """Consecutive rows, in a part of a numbered file."""

    file: int
    part: int
    start: int
    stop: int
    cells: int
    squares: float


@dataclass(frozen=True)
class ChunkedMatrix:
    """The matrix A."""

    folder: str

    def write_chunks(self, weighting: Weighting | None, numbered: tuple[int, str]) -> list[Chunk]:
        """Lays out one part of `cooccurrence`, or without a weighting of `tfidf`."""
        rows, columns, values = _read_matrix(weighting, numbered[1])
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
            write_parts(f"{self.folder}/{numbered[0]}.arrow", map(panels, range(rows[0], rows[-1] + 1, CHUNK_ROWS)))
        return chunks

    def write_index(self, chunks: Sequence[Chunk]) -> None:
        columns = map(np.array, zip(*chunks, strict=True))
        write_parts(f"{self.folder}/chunks.arrow", [dict(zip(Chunk._fields, columns, strict=True))])

    def chunks(self) -> list[Chunk]:
        return list(map(Chunk, *(column.tolist() for column in read_part(f"{self.folder}/chunks.arrow").values())))

    def shares(self, count: int) -> list[list[Chunk]]:
        """The chunks, dealt so that the shares have about as many cells."""
        shares: list[list[Chunk]] = [[] for _ in range(count)]
        cells = np.zeros(count)
        for chunk in sorted(self.chunks(), key=lambda chunk: -chunk.cells):
            lightest = cells.argmin()
            shares[lightest].append(chunk)
            cells[lightest] += chunk.cells
        return shares

    def gram_product(self, dense: np.ndarray, chunks: Sequence[Chunk]) -> np.ndarray:
        """These chunks' share of AᵀA @ dense."""
        result = aligned_rows(*dense.shape)
        for chunk in chunks:
            cells, product = self._product(chunk, dense)
            add_product(cells.columns, cells.rows, cells.values, product, result)
        return result

    def product_rows(self, dense: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Some rows of A @ dense."""
        rows = np.zeros((stop - start, dense.shape[1]), np.float32)
        for chunk in self.chunks():
            first, last = max(start, chunk.start), min(stop, chunk.stop)
            if first < last:
                product = self._product(chunk, dense)[1]
                rows[first - start : last - start] = product[first - chunk.start : last - chunk.start]
        return rows

    def _product(self, chunk: Chunk, dense: np.ndarray) -> tuple[Cells, np.ndarray]:
        cells = Cells(**read_part(f"{self.folder}/{chunk.file}.arrow", chunk.part))
        product = aligned_rows(chunk.stop - chunk.start, dense.shape[1])
        add_product(*cells, dense, product)
        return cells, product


def _read_matrix(weighting: Weighting | None, url: str) -> Cells:
    if weighting:
        return weighting(read_cells(url))
    documents, words, weights = read_cells(url, TFIDF_COLUMNS)
    return Cells(np.cumsum(np.diff(documents, prepend=documents[:1]) != 0, dtype=np.int32), words, weights)
