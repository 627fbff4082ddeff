"""A float32 matrix in the store, as raw blocks of rows. Rows are dealt round-robin: row r is in block r % blocks."""

import uuid

import msgspec
import numpy as np

from spark_embed.base import files


class Matrix(msgspec.Struct, frozen=True):
    rows: int
    width: int
    blocks: tuple[str, ...]  # files; relative to the store in a manifest, absolute in use

    def under(self, root: str) -> "Matrix":
        return Matrix(self.rows, self.width, tuple(f"{root}/{block}" for block in self.blocks))

    def relative_to(self, root: str) -> "Matrix":
        return Matrix(self.rows, self.width, tuple(block.removeprefix(f"{root}/") for block in self.blocks))

    def block(self, number: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        """A block's rows, or a range of them; read-only."""
        row_bytes = 4 * self.width
        content = files.read(self.blocks[number], start * row_bytes, None if stop is None else stop * row_bytes)
        return np.frombuffer(content, np.float32).reshape(-1, self.width)

    def read(self, start: int = 0, stop: int | None = None, into: np.ndarray | None = None) -> np.ndarray:
        """Consecutive rows. They are a range of each block, so no more than they is fetched."""
        stop, count = self.rows if stop is None else stop, len(self.blocks)
        rows = np.empty((stop - start, self.width), np.float32) if into is None else into

        def fill(first: int) -> None:
            place = rows[first - start :: count, : self.width]
            place[:] = self.block(first % count, first // count, first // count + len(place))

        list(files.fetch_each(fill, range(start, min(stop, start + count)), self.blocks[0]))
        return rows

    def copy_rows(self, ids: np.ndarray, into: np.ndarray) -> None:
        """Sets into[i] to row ids[i], unless that is negative. Each block is read once."""
        wanted = np.flatnonzero(ids >= 0)
        places, numbers = np.divmod(ids[wanted], len(self.blocks))
        ends = np.cumsum(np.bincount(numbers, minlength=len(self.blocks)))
        blocks = files.fetch_each(self.block, range(len(self.blocks)), self.blocks[0])
        for block, inside in zip(blocks, np.split(np.argsort(numbers), ends[:-1]), strict=True):
            into[wanted[inside]] = block[places[inside]]


def write_block(folder: str, number: int, rows: np.ndarray) -> str:
    """Writes a block under a name of its own, since two attempts at one task may differ. Returns its URL."""
    url = f"{folder}/block-{number}-{uuid.uuid4().hex[:8]}.f32"
    files.write(url, np.ascontiguousarray(rows, np.float32).reshape(-1).data)
    return url
