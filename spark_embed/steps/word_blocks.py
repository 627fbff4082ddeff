"""Blocks with a row for each word: the column `words`, and any others beside it."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import bytes_and_offsets, take, to_numpy
from spark_embed.engine.operations import Block, Engine
from spark_embed.kernels.hashing import hash_keys

# A task's memory holds this many pieces: it works on one for each core, and makes copies and a hash table of each.
PIECES_PER_TASK = 32
SMALLEST_PIECE = 4 << 20  # bytes that are worth a thread


def piece_bytes(engine: Engine) -> int:
    return engine.task_bytes // PIECES_PER_TASK


def pieces_of(engine: Engine, size: float) -> int:
    """Into how many pieces this many bytes of words are cut."""
    return max(1, math.ceil(size / piece_bytes(engine)), min(engine.width, int(size // SMALLEST_PIECE)))


def rows_at(block: Block, rows: np.ndarray | slice) -> Block:
    is_taken = isinstance(rows, np.ndarray)
    return {
        name: take(column, rows) if is_taken and isinstance(column, pa.Array) else column[rows]  # type: ignore[arg-type]
        for name, column in block.items()
    }


def stacked(blocks: Sequence[Block], names: Iterable[str] = ()) -> Block:
    """The blocks' rows, one after the other: in the named columns, or in all."""

    def column(arrays: list) -> pa.Array | np.ndarray:
        if len(arrays) == 1:
            return arrays[0]
        return pa.concat_arrays(arrays) if isinstance(arrays[0], pa.Array) else np.concatenate(arrays)

    return {name: column([block[name] for block in blocks]) for name in names or blocks[0]}


def summed(blocks: Sequence[Block]) -> Block:
    """Each word once, with the sums of its whole numbers."""
    rows = stacked(blocks)
    coded = rows.pop("words").dictionary_encode()
    totals = {name: np.zeros(len(coded.dictionary), np.int64) for name in rows}
    for name, total in totals.items():
        np.add.at(total, to_numpy(coded.indices), rows[name])
    return {"words": coded.dictionary, **totals}


def letters_of(words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Read-only wherever the words come from, so that a kernel is compiled once."""
    letters, offsets = bytes_and_offsets(words.cast(pa.large_binary()))
    letters.flags.writeable = offsets.flags.writeable = False
    return letters, offsets


def dealt_by_word(block: Block, keys: int) -> Iterator[tuple[int, Block]]:
    """A block for every key. A word always gets the same key, and rows keep their order."""
    if keys == 1:
        return iter([(0, block)])
    found = hash_keys(*letters_of(block["words"]), keys)
    order = np.argsort(found.astype(np.min_scalar_type(keys)), kind="stable")  # short numbers are sorted by radix
    return enumerate(cut_at(rows_at(block, order), np.cumsum(np.bincount(found, minlength=keys))))


def cut_at(block: Block, stops: Iterable[int]) -> Iterator[Block]:
    return (rows_at(block, slice(start, stop)) for start, stop in itertools.pairwise([0, *stops]))
