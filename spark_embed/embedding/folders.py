"""Embeds a corpus of files, or a table of Spark's catalog, into a folder of Parquet."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import grouped
from spark_embed.base.progress import Reporter
from spark_embed.base.settings import overridden
from spark_embed.embedding import result_folder
from spark_embed.embedding.embedder import EmbedderSpec
from spark_embed.embedding.frames import arrow_types, text_and_carried
from spark_embed.embedding.result_columns import Names, ResultColumns, names_of
from spark_embed.embedding.result_folder import GONE_FILES, STAGING_PREFIX, Contents
from spark_embed.embedding.result_parts import Embedded, PartMaker, copy_rows
from spark_embed.embedding.sequence_vectors import embed_sequences
from spark_embed.engine.dataframes import TABLE_PREFIX, catalog_table
from spark_embed.engine.executors import check_access
from spark_embed.engine.operations import Engine
from spark_embed.engine.spark import engine_for
from spark_embed.steps.corpus import EVENT_SETTINGS
from spark_embed.steps.event_options import checked_for_events
from spark_embed.store.manifest import fingerprint
from spark_embed.store.store import Snapshot, Store
from spark_embed.text.formats.carried import OWN_ID
from spark_embed.text.listing import as_list, list_shards
from spark_embed.text.pieces import split_shards
from spark_embed.text.records import Piece, Shard
from spark_embed.vectors.word_vectors import StoreLike, snapshot_of

# How files are read is the caller's choice. How text becomes words is the store's.
INPUT_OPTIONS = (
    *("input_format", "encoding", "id_column", "document", "skip_bad_records", "exclude"),
    *(*EVENT_SETTINGS, "session_gap"),
)
TASK_BYTES = 128 << 20


def embed_files(
    inputs: Any,
    store: StoreLike,
    out: str | os.PathLike[str],
    *,
    method: str | None = None,
    weighting: str = "mean",
    normalise: bool = False,
    keep_columns: Names = None,
    update: bool = False,
    gone_files: str | None = None,
    version: int | None = None,
    spark: Any = None,
    master: str | None = None,
    verbose: bool = False,
    **reading: Any,
) -> Embedded:
    """Writes a vector for each document of files, folders, globs or "table:NAME" to the new or empty folder `out`.

    With `update`, `out` may hold an earlier result. Only new and changed files are then read, and counted.
    """
    if unknown := sorted(set(reading) - set(known := (*INPUT_OPTIONS, "text_column"))):
        raise SparkEmbedError(f"embed has no option {unknown[0]!r}; those for reading are {', '.join(known)}")
    if gone_files not in (None, *GONE_FILES):
        raise SparkEmbedError(f"--gone-files cannot be {gone_files!r}: expected {' or '.join(GONE_FILES)}")
    if texts := names_of(reading.get("text_column")):
        reading["text_column"] = texts[0]
    paths, folder, engine = as_list(inputs), files.absolute(out), engine_for(spark, (), master, verbose)
    has_table = any(isinstance(path, str) and path.startswith(TABLE_PREFIX) for path in paths)
    if has_table and update:
        raise SparkEmbedError("--update goes by files, and cannot tell a table's new rows; give --out a new folder")
    root = store.root if isinstance(store, Snapshot) else files.absolute(store)
    # A folder that is there already may be a mount point, which nothing can be renamed to.
    is_renamed = files.is_local(folder) and not files.exists(folder)
    staging = f"{folder.rpartition('/')[0] if is_renamed else folder}/{STAGING_PREFIX}{uuid.uuid4().hex}"
    try:
        engine.apply_storage_settings([root, folder, *paths])
        snapshot = snapshot_of(store) if version is None else Store(root, version)
        # What the training corpus could do without says nothing about this input.
        settings = overridden(snapshot.settings, {"exclude": (), "skip_bad_records": False} | reading)
        if settings.item_column and (update or keep_columns):
            raise SparkEmbedError("a sequence of events may span rows and files; leave out --update and --keep-columns")
        columns = ResultColumns.of(settings, names_of(keep_columns), texts[1:])
        maker = PartMaker(EmbedderSpec.of(snapshot, method, weighting, normalise), settings, columns, staging)
        earlier = result_folder.contents_of(folder, update)
        try:
            if settings.item_column:
                counts = embed_sequences(engine, maker.spec, checked_for_events(settings), paths, staging)
                contents = Contents()
            elif has_table:
                counts, contents = _embed_table(engine, maker, paths)
            else:
                shards = _Shards(engine, folder, earlier or Contents(), _recipe(snapshot, maker), gone_files)
                counts, contents = shards.embed(maker, paths)
            result_folder.publish(staging, folder, contents, earlier)
        finally:
            files.remove(staging)
        return Embedded(*map(sum, zip(Embedded(0, 0, 0), *counts, strict=True)))
    finally:
        engine.close()


def _recipe(snapshot: Snapshot, maker: PartMaker) -> str:
    spec, columns = maker.spec, maker.columns
    tables = [f"vectors/{spec.method}", *["vocabulary"] * (spec.weighting != "mean")]
    used = ("input_format", "encoding", "text_column", "id_column", "document", "tokenizer")
    sources = [snapshot.artifact(table).folder for table in tables], [getattr(maker.settings, name) for name in used]
    return fingerprint([*sources, spec.weighting, spec.normalise, columns.kept, columns.more_texts])


def _embed_table(engine: Engine, maker: PartMaker, sources: Sequence[str]) -> tuple[list[Any], Contents]:
    if len(sources) > 1:
        raise SparkEmbedError(f"embed takes a table as its only input; run it once for each of {', '.join(sources)}")
    name, columns, cores = sources[0], maker.columns, engine.task_cores
    frame = text_and_carried(catalog_table(engine.session, name), maker.settings, columns.carried, name)
    if maker.settings.document == "record":
        types = arrow_types(engine, frame)[1:]
        columns = columns.widened(dict(zip((OWN_ID, *columns.carried), types, strict=True)), name)
    maker = replace(maker, columns=columns, threads=cores, task_threads=cores)
    check_access(engine, [], f"{maker.folder}/probe", Reporter().say)
    # An empty table may have no partition, and its result must still have columns.
    counts: list[Any] = engine.map_partitions(partial(maker.of_partition, name), frame)
    counts = counts or [maker.of_pieces((0, []))]
    return counts, Contents(shards=(Shard(name, 0, ""),), parts=dict.fromkeys(range(len(counts)), (name,)))


class _Shards:
    """Embeds the files that a folder lacks."""

    def __init__(self, engine: Engine, folder: str, earlier: Contents, recipe: str, gone_files: str | None) -> None:
        self._engine, self._folder, self._earlier, self._recipe = engine, folder, earlier, recipe
        self._gone_files, self._first_part = gone_files, result_folder.next_part(folder, earlier)

    def embed(self, maker: PartMaker, paths: Sequence[str]) -> tuple[list[Any], Contents]:
        if not (listed := list_shards(paths, maker.settings)):
            raise SparkEmbedError("there is no shard to read; check the input and --exclude")
        check_access(self._engine, [listed[0].url], f"{maker.folder}/probe", Reporter().say)
        columns, held = maker.columns, result_folder.shards_in(self._earlier, self._folder)
        if still_fit := self._earlier.recipe == self._recipe:
            columns = replace(columns, types=tuple(pa.ipc.read_schema(pa.py_buffer(self._earlier.types)).types))
        elif maker.settings.document == "record":
            # On one machine, a task for this would start one Python worker, and the others only after it.
            first_types = partial(_first_types, maker, listed)
            columns = first_types() if self._engine.local_slots else self._engine.once(first_types)
        while True:
            update = result_folder.planned(held, listed, still_fit, maker.settings.exclude, self._gone_files)
            if held and not still_fit:
                Reporter().say(
                    f"The vectors, options or types differ from those in {self._folder}; embedding all again."
                )
            groups = self._groups(maker, update.to_read)
            counts = self._write(replace(maker, columns=columns), groups)
            if not (wider := [each for each in counts if isinstance(each, ResultColumns)]):
                break
            # All parts must have the same types, so those that are written already are of no use.
            for each in wider:
                columns = columns.widened(each.types_by_name, "the input")
            still_fit = False
            files.remove(maker.folder)
        parts = {number: tuple(dict.fromkeys(piece.url for piece in group)) for number, group in groups}
        parts |= self._kept_parts(update.kept, self._first_part + len(groups), maker.folder)
        types = pa.schema(columns.types_by_name).serialize().to_pybytes()
        return counts, Contents(self._recipe, types, (*update.kept, *update.to_read), parts)

    def _groups(self, maker: PartMaker, shards: Sequence[Shard]) -> list[tuple[int, list[Piece]]]:
        limit = min(sum(shard.size for shard in shards) / (4 * self._engine.width), TASK_BYTES)
        pieces = split_shards(shards, maker.settings, self._engine.map)
        return list(enumerate(grouped(pieces, lambda piece: piece.size, limit), self._first_part))

    def _write(self, maker: PartMaker, groups: list[tuple[int, list[Piece]]]) -> list[Embedded | ResultColumns]:
        """A task gives each of its groups a core. Where there are too few groups for that, each takes several."""
        engine = self._engine
        threads = max(1, engine.threads_per_worker(1) // max(1, -(-len(groups) // engine.executors)))
        return engine.map(
            replace(maker, threads=threads, task_threads=max(threads, engine.task_cores)).of_pieces, groups
        )

    def _kept_parts(self, kept: Sequence[Shard], first: int, staging: str) -> dict[int, tuple[str, ...]]:
        """An earlier part stays if all its files do. If only some do, their rows are copied to a new part."""
        urls, parts, copies = {shard.url for shard in kept}, {}, list[tuple[int, int, tuple[str, ...]]]()
        for number, held in self._earlier.parts.items():
            if (staying := tuple(url for url in held if url in urls)) == held:
                parts[number] = held
            elif staying:
                copies.append((number, first + len(copies), staying))
        self._engine.map(partial(copy_rows, self._folder, staging), copies)
        return parts | {number: staying for _, number, staying in copies}


def _first_types(maker: PartMaker, shards: Sequence[Shard]) -> ResultColumns:
    """With the types that the first records have."""
    for shard in shards:
        for records in filter(lambda records: len(records.places), maker.read(Piece(shard))):
            for name in maker.columns.carried:
                if name not in records.carried:
                    raise SparkEmbedError(f"{shard.url} has no column {name!r} in its first records; check the name")
            return maker.columns.widened({name: each.type for name, each in records.carried.items()}, shard.url)
    return maker.columns
