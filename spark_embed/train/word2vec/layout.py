"""Which rows a word2vec model has, and the few facts about the whole vocabulary that a worker needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_embed.engine.operations import FAN_IN, Block, Engine, Hop
from spark_embed.kernels.id_sets import IdSet, members, numbers_in
from spark_embed.steps.attributes import Attributes
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.artifacts import Ngrams
from spark_embed.text.subwords import ngram_buckets
from spark_embed.train.trainer import Origin

WORDS_PER_RANGE = 1 << 17  # a task that works on the vocabulary takes this many words at a time


class Extras(NamedTuple):
    """What some words pool beside their own rows: word i has ids[starts[i] : starts[i + 1]], in ascending order."""

    starts: np.ndarray
    ids: np.ndarray

    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def without_repeats(self) -> tuple[np.ndarray, np.ndarray]:
        """(owners, ids), each pair once."""
        owners, is_first = self.owners(), np.ones(len(self.ids), bool)
        is_first[1:] = (self.ids[1:] != self.ids[:-1]) | (owners[1:] != owners[:-1])
        return owners[is_first], self.ids[is_first]


class Census(NamedTuple):
    """How many words, and how many buckets, occur how often. Counts are rounded up to a tenth of a doubling."""

    word_counts: np.ndarray
    words: np.ndarray
    bucket_counts: np.ndarray
    buckets: np.ndarray
    extras_per_word: float


@dataclass(frozen=True)
class Layout:
    """A model's rows: V outputs, V inputs, then one per bucket in use. A word's input pools the rows of its buckets."""

    vocabulary: Vocabulary
    ngrams: Ngrams | None
    data: str  # the folder of what is prepared for training
    attributes: Attributes | None = None

    @property
    def words(self) -> int:
        return self.vocabulary.size

    @property
    def ranges(self) -> list[tuple[int, int]]:
        return [(start, min(start + WORDS_PER_RANGE, self.words)) for start in range(0, self.words, WORDS_PER_RANGE)]

    @property
    def buckets(self) -> int:
        """How many there are, in use or not; 0 if no word has extra rows."""
        return max((each.buckets for each in (self.ngrams, self.attributes) if each), default=0)

    def buckets_of(self, words: pa.Array) -> Extras:
        kinds = [Extras(*self.attributes.buckets_of(words))] if self.attributes else []
        if shape := self.ngrams:
            kinds.append(Extras(*ngram_buckets(words, shape.shortest, shape.longest, shape.buckets)))
        cells = np.concatenate([each.owners().astype(np.int64) << 32 | each.ids for each in kinds])
        return Extras(np.sum([each.starts for each in kinds], axis=0), np.sort(cells).astype(np.int32))

    def bucket_table(self) -> Block:
        """The `buckets` in use, in the order of their rows, and how many words are the `holders` of each."""
        return read_part(f"{self.data}/buckets.arrow")

    def used_buckets(self) -> IdSet:
        return IdSet.of(self.bucket_table()["buckets"], self.buckets)

    def extra_rows(self, words: pa.Array, used: IdSet) -> Extras:
        starts, buckets = self.buckets_of(words)
        return Extras(starts, numbers_in(used, buckets) + np.int32(2 * self.words))

    def counts_of(self, ids: np.ndarray) -> np.ndarray:
        runs = read_part(f"{self.data}/counts.arrow")
        return runs["counts"][np.searchsorted(runs["firsts"], ids, "right") - 1]

    def write_tables(self, engine: Engine, inherited: Origin | None) -> Census:
        """The model gets a row for each bucket that `inherited` has, too."""
        keys = -(-len(self.ranges) // FAN_IN) if self.buckets else 1
        hops = Hop(keys, _add_up), Hop(1, self._write)
        items = [*self.ranges, *[inherited] * bool(inherited)]
        size = self.words * (600 if self.buckets else 16)
        return engine.exchange(items, partial(self._survey, keys), *hops, size=size)[0]

    def _survey(self, keys: int, item: tuple[int, int] | Origin) -> Iterator[tuple[int, Block]]:
        if isinstance(item, Origin):
            ngrams = item.vectors().ngrams
            assert ngrams
            buckets = np.concatenate([np.empty(0, np.int32), *(buckets for buckets, _ in ngrams.groups())])
            table = {"buckets": buckets, "holders": np.zeros(len(buckets)), "uses": np.zeros(len(buckets))}
        else:
            known = self.vocabulary.read(*item)
            # Words come commonest first, so that their counts are a few runs.
            firsts = np.flatnonzero(np.diff(known["counts"], prepend=-1))
            yield 0, {"firsts": firsts + item[0], "counts": known["counts"][firsts]}
            if not self.buckets:
                return
            owners, buckets = self.buckets_of(known["words"]).without_repeats()
            table = _by_bucket(buckets, np.ones(len(buckets)), known["counts"][owners])
        cuts = np.searchsorted(table["buckets"], np.arange(keys + 1) * self.buckets // keys)
        for key in range(keys):
            yield key, {name: values[cuts[key] : cuts[key + 1]] for name, values in table.items()}

    def _write(self, _: int, blocks: list[Block]) -> Census:
        runs, table = _joined(blocks, "firsts", "counts"), _joined(blocks, "buckets", "holders", "uses")
        write_parts(f"{self.data}/counts.arrow", [runs])
        holders, uses = table["holders"].astype(np.int32), table["uses"]
        write_parts(f"{self.data}/buckets.arrow", [{"buckets": table["buckets"].astype(np.int32), "holders": holders}])
        words = _histogram(runs["counts"], np.diff(runs["firsts"], append=self.words))
        return Census(*words, *_histogram(uses, np.ones(len(uses))), float(holders.sum()) / self.words)


def dealt(rows: np.ndarray, blocks: int) -> list[np.ndarray]:
    """For each block of a Matrix, where its rows stand among `rows`, in their order."""
    numbers = (rows % blocks).astype(np.min_scalar_type(blocks))  # narrow numbers are sorted by radix
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers, minlength=blocks))[:-1])


def to_blocks(rows: np.ndarray, blocks: int, /, **columns: np.ndarray) -> Iterator[tuple[int, Block]]:
    """Emits values to the blocks of their rows, with the rows' `places` in them."""
    for number, inside in enumerate(dealt(rows, blocks)):
        if len(inside):
            yield number, {"places": rows[inside] // blocks} | {name: each[inside] for name, each in columns.items()}


def _add_up(_: int, blocks: list[Block]) -> Iterator[tuple[int, Block]]:
    yield from ((0, block) for block in blocks if "firsts" in block)
    yield 0, _by_bucket(*_joined(blocks, "buckets", "holders", "uses").values())


def _joined(blocks: list[Block], *names: str) -> Block:
    having = [block for block in blocks if names[0] in block]
    return {name: np.concatenate([np.empty(0, np.int32), *(block[name] for block in having)]) for name in names}


def _by_bucket(buckets: np.ndarray, holders: np.ndarray, uses: np.ndarray) -> Block:
    used = IdSet.of(buckets, int(buckets.max(initial=0)) + 1)
    places = numbers_in(used, buckets)
    return {"buckets": members(used), "holders": np.bincount(places, holders), "uses": np.bincount(places, uses)}


def _histogram(counts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.bincount(np.ceil(10 * np.log2(np.maximum(counts, 1))).astype(np.int64), rows)
    return 2 ** (np.arange(len(sizes)) / 10), sizes
