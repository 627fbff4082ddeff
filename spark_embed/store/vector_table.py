"""The table vectors/MODEL, with private files under `lookup` that a reader can map instead of decoding Parquet.

| File of part N | Holds |
| N.index.arrow | the number of words, and their index |
| N.arrow | words, counts, norms, the name of the block, and a checksum for each stretch of its rows |
| block-N-... | the rows |

Format 1 has only N.arrow, with the rows in it.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from spark_embed.base import files
from spark_embed.base.arrow import strings, take
from spark_embed.base.errors import DamageError, SparkEmbedError
from spark_embed.store import schemas
from spark_embed.store.arrays import Part, read_part, write_parts
from spark_embed.store.damage import noticing_damage
from spark_embed.store.local_copies import LocalCopies
from spark_embed.store.matrix import write_block
from spark_embed.store.tables import write_part
from spark_embed.store.word_index import Search, index_of

# Values per part: a part fits a small task, and Arrow's 32-bit list offsets.
PART_VALUES = 1 << 24
NGRAMS_PER_GROUP = 2048  # a query for an unknown word reads a few small row groups
STRETCH_VALUES = 1 << 17  # rows that share a checksum; stored tables depend on it


def norms_of(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def stretch_rows(dim: int) -> int:
    return max(1, STRETCH_VALUES // dim)


def write_vector_part(
    folder: str, model: str, number: int, first_id: int, words: pa.Array, counts: np.ndarray, vectors: np.ndarray
) -> None:
    """Writes one part into an artifact's folder. Parts are numbered in the order of their ids."""
    words, vectors = strings(words), np.ascontiguousarray(vectors, np.float32)
    norms = norms_of(vectors)
    if not np.isfinite(norms).all():
        word = words[int(np.argmin(np.isfinite(norms)))].as_py()
        raise SparkEmbedError(f"the {model} vector of {word!r} is not finite; nothing was published")
    ids = np.arange(first_id, first_id + len(words), dtype=np.int32)
    write_part(f"{folder}/vectors/{model}", number, schemas.VECTORS, ids, words, counts, vectors)
    block = strings([write_block(f"{folder}/lookup", number, vectors).rpartition("/")[2]])
    step = stretch_rows(vectors.shape[1])
    checksums = np.array([_checksum(vectors[start : start + step]) for start in range(0, len(ids), step)], np.uint64)
    head = {"words": words, "counts": counts, "norms": norms, "block": block, "checksums": checksums}
    write_parts(f"{folder}/lookup/{number:05d}.arrow", [head])
    write_parts(f"{folder}/lookup/{number:05d}.index.arrow", [{"size": np.array([len(ids)]), "index": index_of(words)}])


def _checksum(rows: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(rows.data)


class VectorTable:
    """Reads a table by parts. The first `kept_values` stay mapped or in memory, and the rest only while in use."""

    def __init__(self, folder: str, dim: int, size: int, kept_values: int) -> None:
        self.folder, self.dim, self.size, self.kept_values = f"{folder}/lookup", dim, size, kept_values
        self.copies, self._lock = LocalCopies(), threading.Lock()
        self._parts: list[VectorPart] = []
        if files.is_local(folder):  # what is mapped outlives the pruning of its version
            for part in itertools.takewhile(lambda part: part.is_kept, self.parts()):
                part.open()

    def parts(self, limit: int | None = None) -> Iterator[VectorPart]:
        """Those that hold the first `limit` words, or all."""
        number = start = 0
        while start < (self.size if limit is None else min(limit, self.size)):
            with self._lock:
                if number == len(self._parts):
                    self._parts.append(VectorPart(self, number, start, self._parts[0].is_old if number else None))
            yield self._parts[number]
            number, start = number + 1, self._parts[number].stop

    def matches(self, search: Search) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Part by part, the pairs (which of the words, its id)."""
        for part in self.parts():
            which, places = search.candidates(part.index())
            if len(which):
                is_same = search.confirmed(which, take(part.words(), places))
                yield which[is_same], part.start + places[is_same]
            if not len(search):
                return

    def ids(self, words: pa.Array, any_case: bool) -> np.ndarray:
        """The first id of each word, or -1."""
        search, found = Search(words, any_case), np.full(len(words), -1)
        for which, ids in self.matches(search):
            which, firsts = np.unique(which, return_index=True)
            found[which] = ids[firsts]
            search.keep(found < 0)
        return found

    def located(self, ids: np.ndarray) -> Iterator[tuple[VectorPart, np.ndarray, np.ndarray]]:
        """Each part that holds some of the ids, which of them those are, and their places in it."""
        order = np.argsort(ids, kind="stable")
        ascending = ids[order]
        for part in self.parts(ids.max(initial=-1) + 1):
            inside = slice(*np.searchsorted(ascending, [part.start, part.stop]))
            if inside.stop > inside.start:
                yield part, order[inside], ascending[inside] - part.start


class VectorPart:
    """Consecutive rows of a vector table. A stretch of them is checked when it is first used."""

    def __init__(self, table: VectorTable, number: int, start: int, is_old: bool | None) -> None:
        self._stem, self._dim, self._copies = f"{table.folder}/{number:05d}", table.dim, table.copies
        self.start, self.is_kept = start, start * table.dim < table.kept_values
        self._kept: dict[str, Any] = {}
        self._old_index: np.ndarray | None = None
        self._block: tuple[str, list[int]] | None = None
        self.is_old: bool = "vectors" in self.head() if is_old is None else is_old
        size = len(self.words()) if self.is_old else int(self._read(f"{self._stem}.index.arrow", read_part)["size"][0])
        self.stop, self._step = start + size, stretch_rows(table.dim)
        self._is_checked = np.full(-(-size // self._step), self.is_old)

    def open(self) -> None:
        self._unchecked_rows()

    def head(self) -> Part:
        """`words`, `counts` and `norms`."""
        return self._read(f"{self._stem}.arrow", read_part)

    def words(self) -> pa.Array:
        return strings(self.head()["words"])

    def index(self) -> np.ndarray:
        if not self.is_old:
            return self._read(f"{self._stem}.index.arrow", read_part)["index"]
        if self._old_index is None:
            self._old_index = index_of(self.words())
        return self._old_index

    def rows(self, places: np.ndarray) -> np.ndarray:
        rows = self._unchecked_rows()
        self._check(rows, np.flatnonzero(np.bincount(places // self._step)))
        return rows[places]

    def blocks(self, size: int, limit: int) -> Iterator[tuple[slice, np.ndarray]]:
        """(places, rows) below the id `limit`, at most `size` at a time. One pass needs no copy on the disk."""
        rows, stop = self._unchecked_rows(copies=False), min(limit, self.stop) - self.start
        for start in range(0, stop, size):
            places = slice(start, min(start + size, stop))
            self._check(rows, np.arange(start // self._step, -(-places.stop // self._step)))
            yield places, rows[places]

    def _unchecked_rows(self, copies: bool = True) -> np.ndarray:
        if self.is_old:
            return self.head()["vectors"].reshape(-1, self._dim)
        if self._block is None:
            head = self.head()
            self._block = f"{self._stem.rpartition('/')[0]}/{head['block'][0].as_py()}", head["checksums"].tolist()
        url = self._block[0]
        with noticing_damage(url):
            content = self._read(url, files.read, copies)
            return np.frombuffer(content, np.float32).reshape(self.stop - self.start, self._dim)

    def _check(self, rows: np.ndarray, stretches: np.ndarray) -> None:
        for stretch in stretches[~self._is_checked[stretches]].tolist():
            url, checksums = self._block  # type: ignore[misc]
            if _checksum(rows[stretch * self._step : (stretch + 1) * self._step]) != checksums[stretch]:
                raise DamageError.at(url, "its checksum differs")
            self._is_checked[stretch] = True

    def _read[Result](self, url: str, read: Callable[[str], Result], copies: bool = True) -> Result:
        if not self.is_kept:
            return self._copies.read(url, read) if copies else read(url)
        if url not in self._kept:
            self._kept[url] = read(url)
        return self._kept[url]
