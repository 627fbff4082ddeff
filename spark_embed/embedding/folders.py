"""Embeds a corpus of files, or a table of Spark's catalog, into a folder of Parquet."""

import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.arrow import strings, take
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import grouped, streamed
from spark_embed.base.progress import Reporter
from spark_embed.base.settings import Settings, overridden
from spark_embed.embedding.embedder import EmbedderSpec, embedder_of
from spark_embed.embedding.sequence_vectors import embed_sequences
from spark_embed.engine.dataframes import TABLE_PREFIX, catalog_table, partition_records, text_and_id, this_partition
from spark_embed.engine.executors import check_access
from spark_embed.engine.operations import Engine
from spark_embed.engine.spark import engine_for
from spark_embed.steps.corpus import EVENT_SETTINGS
from spark_embed.steps.event_options import checked_for_events
from spark_embed.store import schemas
from spark_embed.store.store import Snapshot, Store
from spark_embed.store.tables import part_writer, write_part
from spark_embed.text.encoder import Encoder
from spark_embed.text.listing import as_list, list_shards
from spark_embed.text.pieces import split_shards
from spark_embed.text.reading import read_records
from spark_embed.text.records import Piece, Records
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer
from spark_embed.vectors.word_vectors import StoreLike, snapshot_of

# How files are read is the caller's choice. How text becomes words is the store's.
INPUT_OPTIONS = (
    *("input_format", "encoding", "text_column", "id_column", "document", "skip_bad_records", "exclude"),
    *(*EVENT_SETTINGS, "session_gap"),
)
STAGING_PREFIX = ".embedding-"
SEGMENT_BYTES = 4 << 20
TASK_BYTES = 128 << 20

Rows = tuple[pa.Array, np.ndarray, pa.Array]  # ids, places and vectors


class Embedded(NamedTuple):
    documents: int
    nulls: int  # of the documents
    skipped: int  # broken records, under skip_bad_records


def embed_files(
    inputs: Any,
    store: StoreLike,
    out: str | os.PathLike[str],
    *,
    method: str | None = None,
    weighting: str = "mean",
    normalise: bool = False,
    version: int | None = None,
    spark: Any = None,
    master: str | None = None,
    verbose: bool = False,
    **reading: Any,
) -> Embedded:
    """Writes a vector for each document of files, folders, globs or "table:NAME" to the new or empty folder `out`."""
    if unknown := sorted(set(reading) - set(INPUT_OPTIONS)):
        raise SparkEmbedError(f"embed has no option {unknown[0]!r}; those for reading are {', '.join(INPUT_OPTIONS)}")
    paths, folder, engine = as_list(inputs), files.absolute(out), engine_for(spark, (), master, verbose)
    root = store.root if isinstance(store, Snapshot) else files.absolute(store)
    # A folder that is there already may be a mount point, which nothing can be renamed to.
    is_renamed = files.is_local(folder) and not files.exists(folder)
    staging = f"{folder.rpartition('/')[0] if is_renamed else folder}/{STAGING_PREFIX}{uuid.uuid4().hex}"
    try:
        engine.apply_storage_settings([root, folder, *paths])
        snapshot = snapshot_of(store) if version is None else Store(root, version)
        # What the training corpus could do without says nothing about this input.
        settings = overridden(snapshot.settings, {"exclude": (), "skip_bad_records": False} | reading)
        work = _Embedding(EmbedderSpec.of(snapshot, method, weighting, normalise), settings, _schema(settings), staging)
        _check_free(folder)
        has_table = any(isinstance(path, str) and path.startswith(TABLE_PREFIX) for path in paths)
        try:
            counts = (
                embed_sequences(engine, work.spec, checked_for_events(settings), paths, staging)
                if settings.item_column
                else (_embed_table if has_table else _embed_shards)(engine, work, paths)
            )
            files.write(f"{staging}/{files.RESULT_MARKER}", b"")
            _publish(staging, folder)
        finally:
            files.remove(staging)
        return Embedded(*map(sum, zip(*counts, strict=True)))
    finally:
        engine.close()


def _embed_shards(engine: Engine, work: "_Embedding", paths: Sequence[str]) -> list[Embedded]:
    if not (shards := list_shards(paths, work.settings)):
        raise SparkEmbedError("there is no shard to read; check the input and --exclude")
    check_access(engine, [shards[0].url], f"{work.folder}/probe", Reporter().say)
    limit = min(sum(shard.size for shard in shards) / (4 * engine.width), TASK_BYTES)
    groups = grouped(split_shards(shards, work.settings, engine.map), lambda piece: piece.size, limit)
    # A task gives each of its groups a core. Where there are too few groups for that, each takes several.
    threads = max(1, engine.threads_per_worker(1) // -(-len(groups) // engine.executors))
    work = replace(work, threads=threads, task_threads=max(threads, engine.task_cores))
    return engine.map(work.pieces, enumerate(groups))


def _embed_table(engine: Engine, work: "_Embedding", sources: Sequence[str]) -> list[Embedded]:
    if len(sources) > 1:
        raise SparkEmbedError(f"embed takes a table as its only input; run it once for each of {', '.join(sources)}")
    frame = text_and_id(catalog_table(engine.session, sources[0]), work.settings, sources[0])
    check_access(engine, [], f"{work.folder}/probe", Reporter().say)
    work = replace(work, threads=engine.task_cores, task_threads=engine.task_cores)
    # An empty table may have no partition, and its result must still have columns.
    return engine.map_partitions(partial(work.partition, sources[0]), frame) or [work.pieces((0, []))]


def _schema(settings: Settings) -> pa.Schema:
    name = settings.id_column or "id"
    if name.lower() in schemas.EMBEDDED.names[1:]:
        raise SparkEmbedError(f"--id-column {name} has the name of a column of the result; rename it, or use another")
    return schemas.EMBEDDED.set(0, schemas.EMBEDDED.field(0).with_name(name))


def _check_free(folder: str) -> None:
    fs, path = files.locate(folder)
    if fs.isfile(path) or not all(name.startswith(STAGING_PREFIX) for name in files.names(folder)):
        raise SparkEmbedError(f"{folder} exists and is not an empty folder; remove it, or give --out a new one")


def _publish(staging: str, folder: str) -> None:
    """One rename where that can be done. Elsewhere `_SUCCESS` comes last, and marks a whole table."""
    _check_free(folder)
    if not staging.startswith(f"{folder}/"):
        files.write(f"{staging}/_SUCCESS", b"")
        os.rename(staging, os.path.realpath(folder))
        return
    names = files.names(staging)
    try:
        for name in names:
            files.move(f"{staging}/{name}", f"{folder}/{name}")
        files.write(f"{folder}/_SUCCESS", b"")
    except BaseException:
        for name in names:
            files.remove(f"{folder}/{name}")
        raise


@dataclass(frozen=True)
class _Embedding:
    spec: EmbedderSpec
    settings: Settings
    schema: pa.Schema
    folder: str
    threads: int = 1  # for one part of the result
    task_threads: int = 1  # for all the parts that a task writes at once

    def pieces(self, numbered: tuple[int, Sequence[Piece]]) -> Embedded:
        number, pieces = numbered
        return self._write(number, ((piece.url, read_records(piece, self.settings)) for piece in pieces))

    def partition(self, name: str, batches: Iterator[pa.RecordBatch]) -> Embedded:
        number, url = this_partition(name)
        return self._write(number, [(url, partition_records(batches, url, self.settings))])

    def _write(self, number: int, shards: Iterable[tuple[str, Iterator[Records]]]) -> Embedded:
        rows = self._by_record if self.settings.document == "record" else self._by_document
        documents = nulls = 0
        skipped: list[tuple[str, int, str]] = []
        with part_writer(self.folder, number, self.schema) as append:
            for url, batches in shards:
                for ids, places, vectors in rows(url, _noting_skipped(url, batches, skipped)):
                    append(ids, take(strings([url]), np.zeros(len(places))), places, vectors)
                    documents, nulls = documents + len(vectors), nulls + vectors.null_count
        if skipped:
            write_part(f"{self.folder}/_skipped", number, schemas.SKIPPED, *zip(*skipped, strict=True))
        return Embedded(documents, nulls, len(skipped))

    def _by_record(self, url: str, batches: Iterator[Records]) -> Iterator[Rows]:
        def rows(records: Records) -> Rows:
            return records.ids, records.places, embedder_of(self.spec).of_records(records, url, self.task_threads)

        return streamed(rows, _slices(batches, self.spec.batch_rows), self.threads)

    def _by_document(self, url: str, batches: Iterator[Records]) -> Iterator[Rows]:
        def rows(segment: Segment) -> Rows:
            return segment.doc_names, segment.doc_places, embedder_of(self.spec).of_documents(segment)

        return streamed(rows, self._segments(url, batches), self.threads)

    def _segments(self, url: str, batches: Iterator[Records]) -> Iterator[Segment]:
        settings = msgspec.structs.replace(embedder_of(self.spec).settings, document=self.settings.document)
        encoder = Encoder(Tokenizer(settings), SEGMENT_BYTES)
        for records in batches:
            yield from encoder.add(url, records)
        encoder.end_shard()
        yield from encoder.flush()


def _slices(batches: Iterator[Records], size: int) -> Iterator[Records]:
    for records in batches:
        ids = pa.nulls(len(records.places), pa.large_string()) if records.ids is None else records.ids
        for start in range(0, len(ids), size):
            rows = slice(start, start + size)
            yield replace(records, texts=records.texts[rows], places=records.places[rows], ids=ids[rows])


def _noting_skipped(url: str, batches: Iterator[Records], skipped: list[tuple[str, int, str]]) -> Iterator[Records]:
    for records in batches:
        skipped += ((url, *record) for record in records.skipped)
        yield records
