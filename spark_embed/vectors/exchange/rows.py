"""What the formats share: the rows that readers yield, their limits, and parallel work on blocks."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import streamed

FORMATS = ("word2vec", "word2vec-bin", "glove", "fasttext", "spark-ml")
IMPORT_FORMATS = FORMATS[:4]
PRECISIONS = ("float32", "float16", "int8")

MAX_DIM = 1 << 16
MAX_WORD_BYTES = 1 << 16
BLOCK_BYTES = 1 << 22
BLOCK_VALUES = BLOCK_BYTES // 4

Spelling = Callable[[slice], pa.Array]  # the words of some ids, as an export writes them


class FileRows(NamedTuple):
    """Consecutive rows of a file, not yet checked."""

    words: list[bytes]  # in UTF-8, and invalid there if they did not decode
    vectors: np.ndarray
    places: np.ndarray  # each row's line or number, from 1
    counts: np.ndarray
    problems: dict[int, str]  # by row: why it could not be read

    def at(self, rows: np.ndarray) -> FileRows:
        """Some of the sound rows."""
        words = [self.words[row] for row in rows.tolist()]
        return FileRows(words, self.vectors[rows], self.places[rows], self.counts[rows], {})

    def cut(self, size: int) -> tuple[FileRows, FileRows]:
        """The first `size` rows, and the others."""

        def part(start: int, stop: int) -> FileRows:
            span = slice(start, stop)
            problems = {row - start: problem for row, problem in self.problems.items() if start <= row < stop}
            return FileRows(self.words[span], self.vectors[span], self.places[span], self.counts[span], problems)

        return part(0, size), part(size, len(self.words))


def as_utf8(word: bytes, encoding: str | None) -> bytes:
    """A word of a binary file. One that does not decode is made invalid in UTF-8 too."""
    try:
        return word if encoding is None else word.decode(encoding).encode()
    except UnicodeError:
        return word + b"\xff"


def check_shape(url: str, rows: int, dim: int) -> None:
    if not (0 <= rows < 2**31 and 1 <= dim <= MAX_DIM):
        raise SparkEmbedError(
            f"{url} seems to hold {rows} rows of {dim} numbers, and a row may have 1 to {MAX_DIM}; check --format"
        )


def miscounted(url: str, declared: int, found: int | str) -> SparkEmbedError:
    return SparkEmbedError(f"{url} declares {declared} rows but holds {found}; fetch it again, or correct its header")


def in_parallel[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    return streamed(function, items, min(pa.cpu_count(), 8))
