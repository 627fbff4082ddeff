"""Finds the words of several lists in one table. A large table is met by exchange, so that no task holds it whole."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.parallel import even_ranges
from spark_embed.engine.operations import Block, Hop
from spark_embed.kernels.hashing import find_words
from spark_embed.steps.step import Job
from spark_embed.steps.word_blocks import cut_at, dealt_by_word, letters_of, piece_bytes, pieces_of, rows_at, stacked
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.manifest import fingerprint

WORD_BYTES = 48  # of a usual word with its numbers, for planning
ReadWords = Callable[[int, int], pa.Array]  # from one id to another


class WordSource(NamedTuple):
    size: int
    words: ReadWords


@dataclass(frozen=True)
class WordTable:
    """Blocks that have `words`. Each is read in a task, by one of `readers`."""

    readers: Sequence[Callable[[], Block]]
    size: float  # in bytes
    combine: Callable[[Sequence[Block]], Block] = stacked


class _Index:
    def __init__(self, table: Block) -> None:
        self._words, self._slots = letters_of(table["words"]), np.full(4 * len(table["words"]) + 1, -1, np.int32)
        codes = find_words(*self._words, *self._words, self._slots, True)
        self._columns = rows_at(
            {name: table[name] for name in table if name != "words"}, np.argsort(codes, kind="stable")
        )
        self._sizes = np.bincount(codes)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def matches(self, words: pa.Array) -> Block:
        codes = find_words(*letters_of(words), *self._words, self._slots, False)
        places = np.flatnonzero(codes >= 0)
        rows = self._starts[codes[places]]
        if self._sizes.max(initial=0) > 1:
            sizes = self._sizes[codes[places]]
            places, rows = (
                np.repeat(places, sizes),
                np.repeat(rows - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum()),
            )
        return {"places": places.astype(np.int32), **rows_at(self._columns, rows)}


@dataclass(frozen=True)
class Join:
    """What tasks need to get each list's matches: a small table, or the folder where an exchange left them."""

    source: WordTable | str

    def matches(self, name: str, words: Callable[[], pa.Array]) -> Block:
        """The table's rows for a list's words, with their `places` in the list. A word's rows keep their order."""
        if isinstance(self.source, str):
            return read_part(_matches_file(self.source, name))
        return self._index.matches(words())

    @cached_property
    def _index(self) -> _Index:
        assert isinstance(self.source, WordTable)
        return _Index(self.source.combine([read() for read in self.source.readers]))


def join(
    job: Job, lists: Mapping[str, Callable[[], pa.Array]], size: Callable[[], float], table: WordTable, folder: str
) -> Join:
    """`size` gives the bytes of all lists. If `folder` holds this join already, it is not made again."""
    if table.size <= piece_bytes(job.engine):
        return Join(table)
    if not files.exists(done := f"{folder}/done"):
        total = size() + table.size
        keys, targets = pieces_of(job.engine, total), [_matches_file(folder, name) for name in lists]
        senders = [*enumerate(lists.values()), *((None, read) for read in table.readers)]
        hops = Hop(keys, partial(_match, table.combine)), Hop(len(lists), partial(_write_matches, targets))
        job.engine.exchange(senders, partial(_send, keys), *hops, size=2 * total)
        files.write(done, b"")
    return Join(folder)


def _matches_file(folder: str, name: str) -> str:
    return f"{folder}/{fingerprint(name)}.arrow"


def _send(keys: int, sender: tuple[int | None, Callable]) -> Iterator[tuple[int, Block]]:
    number, read = sender
    if number is None:
        return dealt_by_word(read(), keys)
    blocks = dealt_by_word({"words": (words := read()), "places": np.arange(len(words), dtype=np.int32)}, keys)
    return ((key, block | {"list": np.array([number])}) for key, block in blocks)


def _match(combine: Callable[[Sequence[Block]], Block], _: int, blocks: list[Block]) -> Iterator[tuple[int, Block]]:
    lists, index = (
        [block for block in blocks if "list" in block],
        _Index(combine([b for b in blocks if "list" not in b])),
    )
    asked = stacked(lists, ("words", "places"))
    found = index.matches(asked["words"])
    stops = np.searchsorted(found["places"], np.cumsum([len(block["places"]) for block in lists]))
    found["places"] = asked["places"][found["places"]]
    return zip((block["list"][0] for block in lists), cut_at(found, stops), strict=True)


def _write_matches(targets: Sequence[str], number: int, blocks: list[Block]) -> None:
    write_parts(targets[number], [stacked(blocks)])


def ranges_of(job: Job, words: int) -> Sequence[tuple[int, int]]:
    """Ranges of ids whose words each make a piece."""
    return even_ranges(words, max(1, -(-words * WORD_BYTES // piece_bytes(job.engine))))


@dataclass(frozen=True)
class NumbersByWord:
    """A number for each word of a list, which tasks read by ranges of ids."""

    words: ReadWords
    ranges: Sequence[tuple[int, int]]
    joined: Join
    column: str
    absent: int

    @classmethod
    def of(cls, job: Job, words: WordSource, table: WordTable, column: str, absent: int) -> NumbersByWord:
        """From each word's first row in the table."""
        ranges, folder = ranges_of(job, words.size), job.scratch(f"joined-{uuid.uuid4().hex[:12]}")
        lists = {str(start): partial(words.words, start, stop) for start, stop in ranges}
        return cls(
            words.words, ranges, join(job, lists, lambda: words.size * WORD_BYTES, table, folder), column, absent
        )

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        stop = self.ranges[-1][1] if stop is None else stop
        pieces = [np.empty(0, np.int32)]
        for first, last in self.ranges:
            if first < stop and last > start:
                found = self.joined.matches(str(first), partial(self.words, first, last))
                numbers = np.full(last - first, self.absent, found[self.column].dtype)
                places, rows = np.unique(found["places"], return_index=True)
                numbers[places] = found[self.column][rows]
                pieces.append(numbers[max(0, start - first) : stop - first])
        return np.concatenate(pieces)


def numbered_table(job: Job, size: int, read: Callable[[int, int], Block]) -> WordTable:
    """What `read` gives for ranges of ids, with those `ids`."""

    def numbered(start: int, stop: int) -> Block:
        return read(start, stop) | {"ids": np.arange(start, stop, dtype=np.int32)}

    return WordTable([partial(numbered, *each) for each in ranges_of(job, size)], size * WORD_BYTES)


def ids_in(job: Job, words: WordSource, known: WordSource) -> NumbersByWord:
    """For each of `words`, the int32 id at which it first stands in `known`, or -1."""
    table = numbered_table(job, known.size, lambda start, stop: {"words": known.words(start, stop)})
    return NumbersByWord.of(job, words, table, "ids", -1)
