"""Packs the corpus for training: one long sequence of its lines in random order.

Any stretch of that sequence is a fair sample of the whole corpus, however the shards were sorted. So a worker's share
of a round is just a range, read with one request.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from spark_embed.base import files
from spark_embed.base.parallel import grouped
from spark_embed.engine.operations import Block, Hop
from spark_embed.kernels.lines import gather_lines, line_spans, spans_around
from spark_embed.kernels.random import stream
from spark_embed.steps.segment_words import SegmentMaps
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import tokenized_corpus
from spark_embed.store.arrays import read_part
from spark_embed.store.held import HeldSegment
from spark_embed.text.segment import Segment, document_sizes

TOKENS_PER_TASK = 32_000_000
BYTES_PER_TOKEN = 12  # while its line is dealt and mixed


class Packed(msgspec.Struct, frozen=True):
    """The sequence lies in the raw int32 files 0.i32, 1.i32, ... of a folder."""

    ends: tuple[int, ...]
    lines: int

    @property
    def size(self) -> int:
        return self.ends[-1]

    def read(self, folder: str, start: int, stop: int) -> np.ndarray:
        """A range of the sequence, which repeats without end."""
        if stop - start > 2 * self.size:
            return np.resize(self.read(folder, start, start + self.size), stop - start)
        pieces = [np.empty(0, np.int32)]
        while start < stop:
            at = start % self.size
            number = int(np.searchsorted(self.ends, at, "right"))
            offset, length = at - (0, *self.ends)[number], min(stop - start, self.ends[number] - at)
            pieces.append(
                np.frombuffer(files.read(f"{folder}/{number}.i32", 4 * offset, 4 * (offset + length)), np.int32)
            )
            start += length
        return np.concatenate(pieces)


@dataclass(frozen=True)
class Replay:
    """What a refresh trains on: the new shards, a sample of the old, and all old text around a new word."""

    new_shards: frozenset[str]
    new_copies: float
    old_copies: float
    new_words: str  # a file whose `marks` have a bit per word
    reach: int

    def choose(self, segment: Segment, ids: np.ndarray, marks: np.ndarray, seed: int) -> np.ndarray:
        spans = line_spans(ids)
        documents = np.searchsorted(np.cumsum(document_sizes(ids)), spans[:, 0], "right")
        is_new = segment.is_from(self.new_shards)[documents]
        around = spans_around(ids, marks, spans[~is_new], self.reach)
        wanted = np.concatenate(
            [
                np.where(is_new, self.new_copies, self.old_copies),
                np.full(len(around), self.new_copies - self.old_copies),
            ]
        )
        copies = (wanted + np.random.default_rng(seed).random(len(wanted))).astype(np.int64)
        return np.repeat(np.concatenate([spans, around]), copies, axis=0)


def pack(job: Job, folder: str, replay: Replay | None = None) -> Packed:
    corpus, seed = tokenized_corpus(job.made), job.settings.seed
    slices = grouped(corpus.segments, lambda held: held.tokens, min(TOKENS_PER_TASK, corpus.tokens / 3))
    groups = max(2, -(-corpus.tokens // TOKENS_PER_TASK))
    deal, mix = partial(_deal, SegmentMaps.of(job), replay, groups, seed), Hop(groups, partial(_mix, seed, folder))
    mixed = job.engine.exchange(enumerate(slices), deal, mix, size=BYTES_PER_TOKEN * corpus.tokens)
    sizes, lines = zip(*mixed, strict=True)
    return Packed(tuple(np.cumsum(sizes).tolist()), sum(lines))


def _deal(
    maps: SegmentMaps, replay: Replay | None, groups: int, seed: int, numbered: tuple[int, Sequence[HeldSegment]]
) -> Iterator[tuple[int, Block]]:
    (number, segments), dealt = numbered, []
    marks = read_part(replay.new_words)["marks"] if replay else np.empty(0, np.uint8)
    for index, held in enumerate(segments):
        mapped, own_seed = maps.read(held), stream(seed, number, index)
        ids = mapped.stream()
        spans = replay.choose(mapped.segment, ids, marks, own_seed) if replay else line_spans(ids)
        lines, starts = gather_lines(ids, spans, groups, own_seed)
        dealt.append(np.split(lines, starts[1:-1]))
    return enumerate({"ids": np.concatenate(group)} for group in zip(*dealt, strict=True))


def _mix(seed: int, folder: str, group: int, blocks: list[Block]) -> tuple[int, int]:
    ids = np.concatenate([block["ids"] for block in blocks])
    spans = line_spans(ids)
    files.write(f"{folder}/{group}.i32", gather_lines(ids, spans, 1, stream(seed, group))[0].data)
    return len(ids), len(spans)
