"""A float32 matrix in the store, as raw blocks of rows. Rows are dealt round-robin: row r is in block r % blocks."""

import re

import msgspec
import numpy as np
import xxhash

from spark_embed.base import files
from spark_embed.store.damage import noticing_damage

_CHECKSUM_IN_NAME = re.compile(r"-([0-9a-f]{16})\.f32$")  # format 1 has none


class Matrix(msgspec.Struct, frozen=True):
    rows: int
    width: int
    blocks: tuple[str, ...]  # files; relative to the store in a manifest, absolute in use

    def under(self, root: str) -> Matrix:
        return Matrix(self.rows, self.width, tuple(f"{root}/{block}" for block in self.blocks))

    def relative_to(self, root: str) -> Matrix:
        return Matrix(self.rows, self.width, tuple(block.removeprefix(f"{root}/") for block in self.blocks))

    def ids_in(self, number: int) -> range:
        return range(number, self.rows, len(self.blocks))

    def block(self, number: int, start: int = 0, stop: int | None = None) -> np.ndarray:
        """A block's rows, or a range of them; read-only."""
        row_bytes = 4 * self.width
        url, size = self.blocks[number], len(self.ids_in(number))
        stop = size if stop is None else stop
        with noticing_damage(url):
            content = (
                read_checked(url)
                if (start, stop) == (0, size)
                else files.read(url, start * row_bytes, stop * row_bytes)
            )
            return np.frombuffer(content, np.float32).reshape(stop - start, self.width)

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
    """Returns the block's URL. Its checksum is in its name, which also parts two attempts at a task that differ."""
    content = np.ascontiguousarray(rows, np.float32).reshape(-1).data
    url = f"{folder}/block-{number}-{xxhash.xxh3_64_hexdigest(content)}.f32"
    files.write(url, content)
    return url


def read_checked(url: str) -> memoryview:
    with noticing_damage(url):
        content, named = files.read(url), _CHECKSUM_IN_NAME.search(url)
        if named and named[1] != xxhash.xxh3_64_hexdigest(content):
            raise ValueError("its checksum differs")
        return content
