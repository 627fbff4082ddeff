"""Tokenizes the shards that a store does not hold yet."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import grouped
from spark_embed.engine.dataframes import partition_records, text_and_id, this_partition
from spark_embed.steps.step import Job, values_of
from spark_embed.store import schemas
from spark_embed.store.artifacts import CorpusArtifact
from spark_embed.store.held import Corpus, HeldSegment, HeldShard, save_corpus
from spark_embed.store.manifest import fingerprint
from spark_embed.store.segments import read_segment, write_segment
from spark_embed.store.tables import write_part
from spark_embed.text.encoder import Encoder
from spark_embed.text.listing import current_state
from spark_embed.text.reading import read_records
from spark_embed.text.records import Records, Shard
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer

# The settings that decide a shard's tokens; those that decide its segments; and all that the step depends on.
TOKEN_SETTINGS = ("input_format", "encoding", "text_column", "document", "tokenizer", "keep_case", "stop_words")
SEGMENT_SETTINGS = (*TOKEN_SETTINGS, "id_column")
CORPUS_SETTINGS = (*SEGMENT_SETTINGS, "skip_bad_records")
# A step that needs `corpus` depends on the text alone. One that needs this depends on the files' names too.
SOURCES = "sources"
MAX_SKIPPED = 1_000_000


@dataclass(frozen=True)
class InputDiff:
    """How the input differs from the corpus that a store holds."""

    held: Corpus
    kept: frozenset[str]
    to_read: tuple[Shard, ...]
    frames: dict[str, Callable[[], Any]]  # DataFrames by name; they have no stamp, so they are read every time
    is_repair: bool = False
    idle_patterns: tuple[str, ...] = ()  # new ones of --exclude that leave nothing out


@dataclass(frozen=True)
class _Tokenizing:
    tokenizer: Tokenizer
    root: str
    run: str

    def files(self, shards: Sequence[Shard]) -> Corpus:
        return self._encode((shard, self._records(shard)) for shard in shards)

    def partition(self, name: str, batches: Iterator[pa.RecordBatch]) -> Corpus:
        url, hashes = this_partition(name)[1], []

        def hashed(batch: pa.RecordBatch) -> pa.RecordBatch:
            hashes.append(int(to_numpy(batch["hash"]).sum()))
            return batch

        records = partition_records(map(hashed, batches), url, self.tokenizer.settings)
        read = self._encode([(Shard(url, 0, ""), records)])
        return Corpus((msgspec.structs.replace(read.shards[0], rows_digest=sum(hashes) % 2**63),), read.segments)

    def rewrite(self, kept: frozenset[str], held: HeldSegment) -> HeldSegment:
        return self._write(read_segment(f"{self.root}/{held.name}").only(kept), Counter(), Counter())

    def _records(self, shard: Shard) -> Iterator[Records]:
        changed = SparkEmbedError(f"{shard.url} changed while it was being read; run again when its writer is done")
        try:
            yield from read_records(shard, self.tokenizer.settings)
        except SparkEmbedError:
            if current_state(shard.url) == shard:
                raise
        if current_state(shard.url) != shard:
            raise changed

    def _encode(self, shards: Iterable[tuple[Shard, Iterator[Records]]]) -> Corpus:
        encoder, read = Encoder(self.tokenizer), []
        tokens, documents = Counter[str](), Counter[str]()
        write = partial(self._write, tokens=tokens, documents=documents)
        segments: list[HeldSegment] = []
        for shard, batches in shards:
            skipped = []
            for records in batches:
                skipped += records.skipped
                _check_skipped(len(skipped), shard.url)
                segments += map(write, encoder.add(shard.url, records))
            read.append((shard, encoder.end_shard(), tuple(skipped)))
        segments += map(write, encoder.flush())
        held = (
            HeldShard(shard.url, shard.size, shard.stamp, digest, tokens[shard.url], documents[shard.url], skipped)
            for shard, digest, skipped in read
        )
        return Corpus(tuple(held), tuple(segments))

    def _write(self, segment: Segment, tokens: Counter[str], documents: Counter[str]) -> HeldSegment:
        name = f"segments/{self.run}-{uuid.uuid4().hex[:12]}"
        lengths = write_segment(f"{self.root}/{name}", segment)
        urls = segment.shards.to_pylist()
        for totals, weights in ((tokens, lengths), (documents, None)):
            sums = np.bincount(segment.doc_shards, weights, len(urls)).astype(np.int64)
            totals.update(dict(zip(urls, sums.tolist(), strict=True)))
        used = tuple(urls[number] for number in np.unique(segment.doc_shards))
        return HeldSegment(name, int(lengths.sum()), len(lengths), used)


def make_corpus(job: Job, diff: InputDiff) -> CorpusArtifact:
    work = _Tokenizing(Tokenizer(job.settings), job.root, job.writer.run)
    # The groups depend on the input alone, so that the same input gives the same segments on any engine.
    group_bytes = min(max(sum(shard.size for shard in diff.to_read) // 8, 1 << 20), 32 << 20)
    fresh = job.engine.map(work.files, grouped(diff.to_read, lambda shard: shard.size, group_bytes))
    shards = [shard for shard in diff.held.shards if shard.url in diff.kept]
    for name, frame in diff.frames.items():
        parts = _read_frame(job, work, name, frame())
        # Appending the same DataFrame again, as a retried job does, must not count it twice.
        if _frame_digests(shard for part in parts for shard in part.shards).isdisjoint(_frame_digests(shards)):
            fresh += parts
    mixed = [held for held in diff.held.segments if 0 < len(diff.kept.intersection(held.shards)) < len(held.shards)]
    rewritten = dict(zip(mixed, job.engine.map(partial(work.rewrite, diff.kept), mixed), strict=True))
    segments = [rewritten.get(held, held) for held in diff.held.segments if not diff.kept.isdisjoint(held.shards)]
    corpus = Corpus(
        tuple(sorted([*shards, *(shard for part in fresh for shard in part.shards)], key=lambda shard: shard.url)),
        tuple(
            sorted([*segments, *(held for part in fresh for held in part.segments)], key=lambda held: held.shards[0])
        ),
    )
    skipped = [(shard.url, *record) for shard in corpus.shards for record in shard.skipped]
    _check_skipped(len(skipped), "the input")
    if not corpus.tokens:
        raise SparkEmbedError(
            f"the corpus is empty: no words in its {len(corpus.shards)} shard(s); check the input and --text-column"
        )
    sources, earlier = fingerprint([values_of(job.settings, CORPUS_SETTINGS), corpus.shards]), job.previous.corpus
    if earlier and earlier.sources == sources and not diff.is_repair:  # a DataFrame was read, and is the same
        return earlier
    save_corpus(job.folder, corpus)
    tables = ["skipped"] if job.settings.skip_bad_records else []
    if tables:
        write_part(f"{job.folder}/skipped", 0, schemas.SKIPPED, *(zip(*skipped, strict=True) if skipped else [[]] * 3))
    digests = sorted(shard.digest for shard in corpus.shards if shard.tokens)
    return CorpusArtifact(
        tables=tuple(tables),
        shards=len(corpus.shards),
        documents=corpus.documents,
        tokens=corpus.tokens,
        skipped=len(skipped),
        identity=fingerprint([values_of(job.settings, TOKEN_SETTINGS), digests]),
        sources=sources,
    )


def _read_frame(job: Job, work: _Tokenizing, name: str, frame: Any) -> list[Corpus]:
    chosen = text_and_id(frame, job.settings, name)
    hashed = chosen.selectExpr("*", f"xxhash64({', '.join(chosen.columns)}) AS hash")
    return job.engine.map_partitions(partial(work.partition, name), hashed)


def _frame_digests(shards: Iterable[HeldShard]) -> set[int]:
    """One per DataFrame, whatever the order and the partitions of its rows."""
    sums = Counter[str]()
    for shard in shards:
        if shard.is_partition:
            sums[shard.source] += shard.rows_digest
    return {total % 2**63 for total in sums.values()}


def _check_skipped(count: int, where: str) -> None:
    if count > MAX_SKIPPED:
        raise SparkEmbedError(f"{where} has over {MAX_SKIPPED:,} broken records; check --input-format and --encoding")
