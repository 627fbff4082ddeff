"""Relates the segments' own words to the vocabulary, at a cost per segment that does not grow with the vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import strings
from spark_embed.engine.operations import Block
from spark_embed.kernels.streams import renumber, tally
from spark_embed.steps.step import Job
from spark_embed.steps.vocabulary import Vocabulary, tokenized_corpus
from spark_embed.steps.word_blocks import stacked, summed
from spark_embed.steps.word_join import Join, NumbersByWord, WordSource, WordTable, join, numbered_table
from spark_embed.store.held import HeldSegment
from spark_embed.store.manifest import fingerprint
from spark_embed.store.segments import read_segment, read_word_counts, word_count_bytes
from spark_embed.text.segment import Segment


@dataclass(frozen=True)
class MappedSegment:
    """A segment, and for each of its own words what the vocabulary says: -1, 0 and 0 if it lacks the word."""

    segment: Segment
    ids: np.ndarray
    counts: np.ndarray
    doc_freqs: np.ndarray

    def stream(self, unknown_breaks: bool = False) -> np.ndarray:
        """In the vocabulary's ids. Other words take no place, or with `unknown_breaks` end their line."""
        return renumber(self.segment.ids, self.ids, unknown_breaks)

    def known(self) -> tuple[np.ndarray, np.ndarray]:
        """Which of its own words the vocabulary has, and each own word's place among those, or -1."""
        is_known = self.ids >= 0
        return np.flatnonzero(is_known), np.cumsum(is_known, dtype=np.int32) * is_known - 1


@dataclass(frozen=True)
class SegmentMaps:
    """Made on the driver, and read in tasks."""

    joined: Join

    @classmethod
    def of(cls, job: Job) -> SegmentMaps:
        """For the version's corpus and vocabulary. The first step of a run that asks makes them for all."""
        return cls.between(job, tokenized_corpus(job.made).segments, Vocabulary.of(job.made))

    @classmethod
    def between(cls, job: Job, segments: Sequence[HeldSegment], vocabulary: Vocabulary) -> SegmentMaps:
        table = numbered_table(job, vocabulary.size, vocabulary.read)
        return cls(join_segments(job, segments, table, vocabulary.folder))

    def read(self, held: HeldSegment) -> MappedSegment:
        segment = read_segment(held.name)
        found = self.joined.matches(held.name, lambda: segment.words)

        def spread(column: str, absent: int) -> np.ndarray:
            values = np.full(len(segment.words), absent, found[column].dtype)
            values[found["places"]] = found[column]
            return values

        return MappedSegment(segment, spread("ids", -1), spread("counts", 0), spread("doc_freqs", 0))


def join_segments(job: Job, segments: Sequence[HeldSegment], table: WordTable, table_folder: str) -> Join:
    """Each segment's words are a list, under its name. The matches last until the run ends."""
    names = [held.name for held in segments]
    folder = job.writer.new_folder(f"joined-{fingerprint([table_folder, names])}")
    lists = {name: partial(_words_of, name) for name in names}
    return join(job, lists, lambda: sum(word_count_bytes(names)), table, f"{job.root}/{folder}")


def _words_of(name: str) -> pa.Array:
    return read_segment(name).words


def counts_in_shards(job: Job, shards: frozenset[str]) -> NumbersByWord:
    """How often each word of the vocabulary occurs in some of the version's shards."""
    vocabulary = Vocabulary.of(job.made)
    segments = [held for held in tokenized_corpus(job.made).segments if not shards.isdisjoint(held.shards)]
    readers = [partial(_counts_of, held, shards.intersection(held.shards)) for held in segments]
    table = WordTable(readers or [_no_counts], sum(word_count_bytes([held.name for held in segments])), summed)
    return NumbersByWord.of(job, WordSource(vocabulary.size, vocabulary.words), table, "counts", 0)


def _counts_of(held: HeldSegment, shards: frozenset[str]) -> Block:
    if len(shards) == len(held.shards):
        return stacked(read_word_counts(held.name), ("words", "counts"))
    some = read_segment(held.name).only(shards)
    return {"words": some.words, "counts": tally(some.ids, len(some.words))[0]}


def _no_counts() -> Block:
    return {"words": strings([]), "counts": np.empty(0, np.int64)}
