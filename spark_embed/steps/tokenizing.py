"""Reads files and DataFrames in tasks, and writes their tokens as segments."""

import itertools
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import grouped, streamed
from spark_embed.engine.dataframes import partition_records, text_and_id, text_column_of, this_partition
from spark_embed.engine.operations import Engine
from spark_embed.steps.step import Job
from spark_embed.store.held import Corpus, HeldSegment, HeldShard
from spark_embed.store.segments import read_segment, write_segment
from spark_embed.text.encoder import SEGMENT_BYTES, Encoder
from spark_embed.text.events.event_encoder import EventEncoder
from spark_embed.text.listing import current_state
from spark_embed.text.pieces import combined_digest, split_shards
from spark_embed.text.reading import read_records
from spark_embed.text.records import Piece, Records, Shard
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer

MAX_SKIPPED = 1_000_000


@dataclass
class _Read:
    """What was read of one shard: by a task, or by all of them."""

    digests: list[int] = field(default_factory=list)  # of its pieces, in order
    tokens: int = 0
    documents: int = 0
    skipped: list[tuple[int, str]] = field(default_factory=list)
    column: str | None = None

    def add(self, later: _Read) -> None:
        self.digests += later.digests
        self.tokens += later.tokens
        self.documents += later.documents
        self.skipped += later.skipped
        self.column = self.column or later.column

    def held(self, name: str, shard: Shard, **more: Any) -> HeldShard:
        more.setdefault("column", self.column)
        counts = combined_digest(self.digests), self.tokens, self.documents, tuple(self.skipped)
        return HeldShard(name, shard.size, shard.stamp, *counts, table=shard.table, **more)


_Encoded = tuple[dict[str, _Read], list[HeldSegment]]


def tokenize_files(engine: Engine, work: Tokenizing, shards: Sequence[Shard], names: Mapping[str, str]) -> Corpus:
    """`names` gives some of them another name than their URL."""
    pieces = split_shards(shards, work.tokenizer.settings, engine.map)
    # The groups depend on the input alone, so that the same input gives the same segments on any cluster.
    group_bytes = min(max(sum(shard.size for shard in shards) // 8, 1 << 20), 32 << 20)
    groups = grouped(pieces, lambda piece: piece.size, group_bytes)
    read, segments = _together(engine.map(partial(work.files, names), groups))
    named = ((names.get(shard.url, shard.url), shard) for shard in shards)
    held = (read[name].held(name, shard, read_from=shard.url if shard.url in names else None) for name, shard in named)
    return Corpus(tuple(held), tuple(segments))


def tokenize_frame(engine: Engine, work: Tokenizing, frame: Any, location: str, name: str) -> Corpus:
    """Each partition is a shard."""
    chosen = text_and_id(frame, work.tokenizer.settings, location)
    hashed = chosen.selectExpr("*", f"xxhash64({', '.join(chosen.columns)}) AS hash")
    about = {"column": text_column_of(chosen), "read_from": None if name == location else location}
    return Corpus.joined(engine.map_partitions(partial(work.partition, name, about, engine.task_cores), hashed))


def without_other_shards(job: Job, segments: Sequence[HeldSegment], kept: frozenset[str]) -> list[HeldSegment]:
    """The segments that hold these shards, written anew if they hold others too."""
    segments = [held for held in segments if not kept.isdisjoint(held.shards)]
    mixed = [held for held in segments if not kept.issuperset(held.shards)]
    parts = [(held.name, kept.intersection(held.shards)) for held in mixed]
    rewritten = dict(zip(mixed, job.engine.map(Tokenizing.of(job).rewrite, parts), strict=True))
    return [rewritten.get(held, held) for held in segments]


def check_skipped(count: int, where: str) -> None:
    if count > MAX_SKIPPED:
        raise SparkEmbedError(f"{where} has over {MAX_SKIPPED:,} broken records; check --input-format and --encoding")


def _together(parts: Iterable[_Encoded]) -> _Encoded:
    read: dict[str, _Read] = {}
    segments = []
    for of_part, written in parts:
        segments += written
        for name, each in of_part.items():
            read.setdefault(name, _Read()).add(each)
    return read, segments


@dataclass(frozen=True)
class Tokenizing:
    tokenizer: Tokenizer
    root: str
    run: str

    @classmethod
    def of(cls, job: Job) -> Tokenizing:
        return cls(Tokenizer(job.settings), job.root, job.writer.run)

    def files(self, names: Mapping[str, str], pieces: Sequence[Piece]) -> _Encoded:
        return self._encode((names.get(piece.url, piece.url), self._records(piece)) for piece in pieces)

    def partition(self, name: str, about: dict[str, Any], threads: int, batches: Iterator[pa.RecordBatch]) -> Corpus:
        url, hashes, settings = this_partition(name)[1], [], self.tokenizer.settings

        def hashed(batch: pa.RecordBatch) -> pa.RecordBatch:
            hashes.append(int(to_numpy(batch["hash"]).sum()))
            return batch

        records = partition_records(map(hashed, batches), url, settings)
        pieces = [records] if settings.document == "file" else _in_pieces(records)
        read, segments = _together(streamed(lambda piece: self._encode([(url, piece)]), pieces, threads))
        shard = read.get(url, _Read()).held(url, Shard(url, 0, ""), rows_digest=sum(hashes) % 2**63, **about)
        return Corpus((shard,), tuple(segments))

    def rewrite(self, part: tuple[str, frozenset[str]]) -> HeldSegment:
        return self._write(read_segment(f"{self.root}/{part[0]}").only(part[1]), {})

    def _records(self, piece: Piece) -> Iterator[Records]:
        if piece.shard.table:  # a table's files never change
            yield from read_records(piece, self.tokenizer.settings)
            return
        try:
            yield from read_records(piece, self.tokenizer.settings)
        except SparkEmbedError:
            if current_state(piece.url) == piece.shard:
                raise
        if current_state(piece.url) != piece.shard:
            raise SparkEmbedError(f"{piece.url} changed while it was being read; run again when its writer is done")

    def _encode(self, pieces: Iterable[tuple[str, Iterable[Records]]]) -> _Encoded:
        encoder = EventEncoder() if self.tokenizer.settings.item_column else Encoder(self.tokenizer)
        segments: list[HeldSegment] = []
        read: dict[str, _Read] = {}
        write = partial(self._write, read=read)
        for name, batches in pieces:
            own = read.setdefault(name, _Read())
            for records in batches:
                own.add(_Read(skipped=records.skipped, column=records.column))
                check_skipped(len(own.skipped), name)
                segments += map(write, encoder.add(name, records))
            own.digests.append(encoder.end_shard())
        segments += map(write, encoder.flush())
        return read, segments

    def _write(self, segment: Segment, read: dict[str, _Read]) -> HeldSegment:
        name = f"segments/{self.run}-{uuid.uuid4().hex[:12]}"
        lengths, urls = write_segment(f"{self.root}/{name}", segment), segment.shards.to_pylist()
        sums = (np.bincount(segment.doc_shards, weights, len(urls)).astype(int).tolist() for weights in (lengths, None))
        for url, tokens, documents in zip(urls, *sums, strict=True):
            read.setdefault(url, _Read()).add(_Read(tokens=tokens, documents=documents))
        used = tuple(urls[number] for number in np.unique(segment.doc_shards))
        lone = np.count_nonzero(np.diff(np.flatnonzero(segment.ids < 0), prepend=-1) == 2)
        return HeldSegment(name, int(lengths.sum()), len(lengths), used, lone_tokens=int(lone))


def _in_pieces(batches: Iterable[Records]) -> Iterator[list[Records]]:
    """A partition in pieces of about one segment each, which threads can take side by side."""
    size = 0

    def number(records: Records) -> int:
        nonlocal size
        size += records.texts.nbytes
        return (size - records.texts.nbytes) // SEGMENT_BYTES

    for piece, run in itertools.groupby(batches, number):
        yield [replace(records, piece=piece) for records in run]
