"""Adds up the segments' word counts and sorts them, in one exchange in which no task holds more than a piece.

Words meet by hash, and are added up. The words of any one key are a fair sample, so the first key chooses the words at
which the order is cut into ranges. Each range is sorted, and learns from its senders how many words come before it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base import files
from spark_embed.base.arrow import to_arrow, to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges, grouped
from spark_embed.engine.operations import Block, Engine, Hop
from spark_embed.steps.word_blocks import cut_at, dealt_by_word, piece_bytes, pieces_of, rows_at, stacked, summed
from spark_embed.store import schemas
from spark_embed.store.held import Corpus
from spark_embed.store.segments import read_word_counts, word_count_bytes
from spark_embed.store.tables import write_part
from spark_embed.vectors.weighting import idf

COLUMNS = ("words", "counts", "doc_freqs")
WORDS_PER_GROUP = 1 << 16  # the least that a reader of the table decodes

Emitted = Iterator[tuple[int, Block]]


def write_ranked(
    engine: Engine, corpus: Corpus, table: str, min_count: int, max_vocab: int | None
) -> list[tuple[int, int]]:
    """Writes a vocabulary table in parts of even length. Returns each part's number of words and of tokens."""
    names = [held.name for held in corpus.segments]
    sizes = dict(zip(names, word_count_bytes(names), strict=True))
    size = sum(sizes.values())
    keys = pieces_of(engine, size)
    work = _Ranking(keys, piece_bytes(engine), min_count, max_vocab, corpus.documents, table)
    senders = grouped(names, sizes.__getitem__, min(work.piece_bytes, size / (4 * engine.width)))
    hops = (Hop(keys, gather) for gather in (work.add_up, work.deal_by_rank, work.sort, work.write))
    return [part for part in engine.exchange(senders, work.send, *hops, size=2 * size) if part]


def ranked(block: Block, max_vocab: int | None = None) -> Block:
    return rows_at(block, _order(block)[:max_vocab])


def _order(block: Block) -> np.ndarray:
    keys = pa.RecordBatch.from_arrays([to_arrow(block["counts"]), block["words"]], ["count", "word"])
    return to_numpy(pc.sort_indices(keys, [("count", "descending"), ("word", "ascending")]))


@dataclass(frozen=True)
class _Ranking:
    keys: int
    piece_bytes: int
    min_count: int
    max_vocab: int | None
    documents: int
    table: str

    def send(self, segments: Sequence[str]) -> Emitted:
        parts = [part for found in files.fetch_each(read_word_counts, segments, segments[0]) for part in found]
        return dealt_by_word(summed(parts) if len(segments) > 1 else stacked(parts), self.keys)

    def add_up(self, key: int, blocks: list[Block]) -> Emitted:
        totals = summed(blocks)
        frequent = rows_at(totals, np.flatnonzero(totals["counts"] >= self.min_count))
        if len(frequent["words"]) > (self.max_vocab or math.inf):
            frequent = ranked(frequent, self.max_vocab)
        if key == 0:
            cuts = self._cuts(frequent)
            yield from ((other, cuts) for other in range(self.keys))
        yield key, frequent | {"commonest": totals["counts"].max(initial=0, keepdims=True)}

    def _cuts(self, sample: Block) -> Block:
        """The first word of each range but the first."""
        size = sum(column.nbytes for column in sample.values()) * self.keys
        ranges = min(math.ceil(size / self.piece_bytes), self.keys, words := len(sample["words"]))
        return (
            rows_at(ranked(sample), np.arange(1, ranges) * words // ranges) if ranges > 1 else rows_at(sample, slice(0))
        )

    def deal_by_rank(self, _: int, blocks: list[Block]) -> Emitted:
        cuts, own = (stacked([block], COLUMNS) for block in blocks)
        words, ranges = len(own["words"]), len(cuts["words"]) + 1
        starts = np.zeros(ranges, np.int64)
        if ranges > 1:
            order = _order(stacked([cuts, own])).astype(np.int64) - (ranges - 1)  # the cuts are negative
            starts[1:] = np.flatnonzero(order < 0) - np.arange(ranges - 1)
            own = rows_at(own, order[order >= 0])
        for key, block in enumerate(cut_at(own, [*starts[1:], words])):
            yield key, block | {"about": np.array([starts[key], words, ranges, blocks[1]["commonest"][0]])}

    def sort(self, _: int, blocks: list[Block]) -> Emitted:
        if not blocks:
            return
        before, words, ranges, commonest = np.transpose([block["about"] for block in blocks])
        if not words.any():
            raise SparkEmbedError(
                f"no word occurs {self.min_count} times (the commonest: {commonest.max()}); "
                "lower --min-count or give more text"
            )
        size, first, own = (
            min(words.sum(), self.max_vocab or words.sum()),
            before.sum(),
            ranked(stacked(blocks, COLUMNS)),
        )
        own["ids"] = np.arange(first, first + len(own["words"]), dtype=np.int32)
        stops = [stop for _, stop in even_ranges(size, math.ceil(ranges[0] * size / words.sum()))]
        parts = enumerate(cut_at(own, np.searchsorted(own["ids"], stops)))
        yield from ((number, part) for number, part in parts if len(part["ids"]))

    def write(self, number: int, blocks: list[Block]) -> tuple[int, int] | None:
        if not blocks:
            return None
        ids, words, counts, doc_freqs = stacked(blocks, ("ids", *COLUMNS)).values()
        columns = ids, words, counts, doc_freqs, idf(doc_freqs, self.documents)
        write_part(self.table, number, schemas.VOCABULARY, *columns, group_rows=WORDS_PER_GROUP)
        return len(ids), int(counts.sum())
