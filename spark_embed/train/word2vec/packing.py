"""Packs the corpus for training: one long sequence of its lines in random order.

Any stretch of that sequence is a fair sample of the whole corpus, however the shards were sorted. So a worker's share
of a round is just a range, read with one request.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from spark_embed.base import files
from spark_embed.base.parallel import grouped
from spark_embed.kernels.lines import gather_lines, line_spans, spans_around
from spark_embed.kernels.random import stream
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import Vocabulary, tokenized_corpus
from spark_embed.store.arrays import part_of_each, write_parts
from spark_embed.store.held import HeldSegment
from spark_embed.store.segments import read_segment
from spark_embed.text.segment import Segment, document_sizes

TOKENS_PER_TASK = 32_000_000
# Mixing all slices with each other would take their number squared in requests. So they are dealt into cohorts of at
# most this many, from all over the corpus, and the cohorts' files take turns in the sequence.
MOST_SOURCES = 64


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
    is_new_word: Callable[[], np.ndarray]
    reach: int

    def choose(self, segment: Segment, ids: np.ndarray, is_new_word: np.ndarray, seed: int) -> np.ndarray:
        spans = line_spans(ids)
        documents = np.searchsorted(np.cumsum(document_sizes(ids)), spans[:, 0], "right")
        is_new = segment.is_from(self.new_shards)[documents]
        around = spans_around(ids, is_new_word, spans[~is_new], self.reach)
        wanted = np.concatenate(
            [
                np.where(is_new, self.new_copies, self.old_copies),
                np.full(len(around), self.new_copies - self.old_copies),
            ]
        )
        copies = (wanted + np.random.default_rng(seed).random(len(wanted))).astype(np.int64)
        return np.repeat(np.concatenate([spans, around]), copies, axis=0)


def pack(job: Job, folder: str, replay: Replay | None = None) -> Packed:
    corpus, scratch, seed = tokenized_corpus(job.made), job.scratch("dealt"), job.settings.seed
    slices = grouped(corpus.segments, lambda held: held.tokens, min(TOKENS_PER_TASK, corpus.tokens / 3))
    cohorts = -(-len(slices) // MOST_SOURCES)
    groups = max(2, -(-corpus.tokens // (TOKENS_PER_TASK * cohorts)))  # of each cohort
    urls = job.engine.map(partial(_deal, Vocabulary.of(job.made), replay, groups, seed, scratch), enumerate(slices))
    mix = partial(_mix, urls, cohorts, seed, folder)
    sizes, lines = zip(*job.engine.map(mix, range(groups * cohorts)), strict=True)
    files.remove(scratch)
    return Packed(tuple(np.cumsum(sizes).tolist()), sum(lines))


def _deal(
    vocabulary: Vocabulary,
    replay: Replay | None,
    groups: int,
    seed: int,
    folder: str,
    numbered: tuple[int, Sequence[HeldSegment]],
) -> str:
    number, segments = numbered
    known, dealt = vocabulary.words(), []
    is_new_word = replay.is_new_word() if replay else np.empty(0, bool)
    for index, held in enumerate(segments):
        segment, own_seed = read_segment(held.name), stream(seed, number, index)
        ids = segment.ids_in(known)
        spans = replay.choose(segment, ids, is_new_word, own_seed) if replay else line_spans(ids)
        lines, starts = gather_lines(ids, spans, groups, own_seed)
        dealt.append(np.split(lines, starts[1:-1]))
    write_parts(
        url := f"{folder}/{number}.arrow", ({"ids": np.concatenate(group)} for group in zip(*dealt, strict=True))
    )
    return url


def _mix(urls: Sequence[str], cohorts: int, seed: int, folder: str, group: int) -> tuple[int, int]:
    ids = np.concatenate([part["ids"] for part in part_of_each(urls[group % cohorts :: cohorts], group // cohorts)])
    spans = line_spans(ids)
    files.write(f"{folder}/{group}.i32", gather_lines(ids, spans, 1, stream(seed, group))[0].data)
    return len(ids), len(spans)
