"""A sparse table laid out in tiles for GloVe and SVD: a file for each group of rows, with a part for each tile."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from spark_embed.engine.operations import Block, Engine, Hop
from spark_embed.kernels.random import shuffle, stream
from spark_embed.kernels.simd import padded_width
from spark_embed.kernels.tile_cells import GROUP_ROWS, deal_cells
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.cells import Cells

MOST_GROUPS = 1024  # unless there are more rows than they can hold
MOST_BYTES = 1 << 24  # of one group's dense rows
CELLS_PER_TILE = 40_000  # with much fewer, handing tiles out costs more than the cache saves
CELLS_PER_GROUP = 16_000_000  # what one thread gathers


def group_count(rows: int, width: int, cells: int, fewest: int, cached_bytes: int) -> int:
    """Into how many groups one side of a matrix is dealt, if each of its rows has a dense row of this width."""
    size = 4 * rows * padded_width(width)
    fastest = min(size / cached_bytes, math.sqrt(cells / CELLS_PER_TILE))
    wanted = min(max(fewest, fastest, size / MOST_BYTES, cells / CELLS_PER_GROUP), MOST_GROUPS)
    return power_of_two(max(wanted, rows / GROUP_ROWS))


def power_of_two(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()


class TiledMatrix(NamedTuple):
    folder: str
    row_groups: int
    column_groups: int

    def tile(self, row_group: int, column_group: int) -> np.ndarray:
        return read_part(f"{self.folder}/{row_group}.arrow", column_group)["cells"]

    def write(self, engine: Engine, parts: Sequence[Callable[[], Cells]], most_cells: int, seed: int | None) -> float:
        """Lays out the cells that `parts` read; with a seed, in random order. Returns the sum of their squares."""
        hop = Hop(self.row_groups, partial(self._write_group, seed))
        return sum(engine.exchange(parts, self._deal, hop, size=8 * most_cells))

    def _deal(self, read: Callable[[], Cells]) -> Iterator[tuple[int, Block]]:
        bits = self.row_groups.bit_length() - 1, self.column_groups.bit_length() - 1
        cells, starts = deal_cells(*read(), *bits)
        for group in range(self.row_groups):
            tiles = starts[group * self.column_groups :][: self.column_groups + 1]
            yield group, {"cells": cells[tiles[0] : tiles[-1]], "starts": tiles - tiles[0]}

    def _write_group(self, seed: int | None, group: int, blocks: list[Block]) -> float:
        def tile(other: int) -> dict[str, np.ndarray]:
            cells = np.concatenate([each["cells"][slice(*each["starts"][other : other + 2])] for each in blocks])
            if seed is not None:
                shuffle(cells, stream(seed, group, other))
            return {"cells": cells}

        write_parts(f"{self.folder}/{group}.arrow", map(tile, range(self.column_groups)))
        return float(sum(np.square(each["cells"].view(np.float32)[1::2]).sum(dtype=np.float64) for each in blocks))
