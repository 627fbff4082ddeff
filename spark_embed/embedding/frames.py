"""DataFrames of vectors: for documents, for words, and a store's own tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
lazy from pyspark import TaskContext
lazy from pyspark.sql import SparkSession
lazy from pyspark.sql.functions import lit
lazy from pyspark.sql.types import ArrayType, FloatType, StructField, StructType

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import streamed
from spark_embed.base.settings import Settings
from spark_embed.embedding.embedder import EmbedderSpec, embedder_of
from spark_embed.embedding.result_columns import Names, names_of, with_more_texts
from spark_embed.engine.dataframes import arrow_schema, column_sql, first_values, quoted, spark_path, this_partition
from spark_embed.engine.operations import Engine
from spark_embed.engine.session import local_session
from spark_embed.engine.spark import SparkEngine
from spark_embed.engine.tasks import as_streaming_task
from spark_embed.store.store import Snapshot, Store
from spark_embed.text.formats.columns import all_names, choose_columns, found_columns, leaves, records_of_batch
from spark_embed.vectors.word_vectors import StoreLike

# The vectors of a batch's text columns, given the row of its partition at which it starts, and the task's threads.
Vectors = Callable[[list[pa.Array], int, int], pa.Array]


def embed(
    frame: Any,
    store: StoreLike,
    *,
    method: str | None = None,
    weighting: str = "mean",
    normalise: bool = False,
    text_column: Names = None,
    id_column: str | None = None,
    keep_columns: Names = None,
    output_column: str = "vector",
) -> Any:
    """For each row of `frame`: its id, and the vector of its text or tokens, or null if there is nothing to embed.

    Without an id column or `keep_columns`, all columns are kept. The result stays on the store's current version.
    """
    _check_frame(frame)
    spec = EmbedderSpec.of(open_store(frame.sparkSession, store), method, weighting, normalise)
    named = names_of(text_column)
    # Spark carries an id of any type, so a nested one need not be refused.
    schema = pa.schema(
        f.with_type(pa.int64()) if f.name == id_column and f.name not in named else f for f in arrow_schema(frame)
    )
    choices = (Settings(text_column=name, id_column=id_column) for name in named or [None])  # type: ignore[list-item]
    chosen = [choose_columns(schema, each, "the DataFrame", partial(first_values, frame)) for each in choices]
    texts, own_id = [text for text, _ in chosen], chosen[0][1]
    kept = names_of([*names_of(own_id), *_columns_named(frame, names_of(keep_columns), "the DataFrame")])
    kept = frame.columns if own_id is None and keep_columns is None else kept
    return with_vectors(frame, kept, texts, _field(output_column), partial(document_vectors, spec), spec.batch_rows)


def embed_words(
    frame: Any,
    store: StoreLike,
    *,
    method: str | None = None,
    normalise: bool = False,
    word_column: str = "word",
    output_column: str = "vector",
) -> Any:
    """`frame` with each word's vector. An unknown word gets one from its n-grams under fastText, and otherwise null."""
    _check_frame(frame)
    spec = EmbedderSpec.of(open_store(frame.sparkSession, store), method, normalise=normalise)
    if column_type(frame, word_column) != pa.string():
        raise SparkEmbedError(
            f"the DataFrame has no string column {word_column!r}; give word_column one of {frame.columns}"
        )
    vectors = partial(_word_vectors, spec)
    return with_vectors(frame, frame.columns, [word_column], _field(output_column), vectors, spec.batch_rows)


def read_table(store: StoreLike, table: str, *, spark: Any = None) -> Any:
    """A table of a store, such as `vocabulary` or `vectors/sgns`, as a DataFrame."""
    spark = spark or SparkSession.getActiveSession() or local_session()
    return spark.read.parquet(spark_path(open_store(spark, store).path(table)))


def open_store(spark: Any, store: StoreLike) -> Snapshot:
    """A store, reached with the session's storage settings."""
    root = store.root if isinstance(store, Snapshot) else files.absolute(store)
    if not files.is_local(root):
        SparkEngine(spark).apply_storage_settings([root])
    return store if isinstance(store, Snapshot) else Store(root)


def column_type(frame: Any, name: str) -> pa.DataType | None:
    leaf = leaves(arrow_schema(frame)).get(name)
    return leaf and leaf.kind


def with_vectors(
    frame: Any, kept: Sequence[str], texts: Sequence[str], field: Any, vectors: Vectors, batch_rows: int
) -> Any:
    """The `kept` columns of `frame`, and then `field`, made from the columns `texts`."""
    if field.name.lower() in map(str.lower, kept):
        raise SparkEmbedError(f"the DataFrame has a column {field.name!r} already; name another output column")
    sent = list(dict.fromkeys([*kept, *texts]))
    chosen = frame.select(*(_column(frame, name) for name in sent))
    extend = partial(_extended, len(kept), list(map(sent.index, texts)), field.name, vectors, batch_rows)
    schema = StructType([*chosen.schema.fields[: len(kept)], field])
    # mapInArrow takes a dot in a column's name for a path.
    return chosen.toDF(*map(str, range(len(sent)))).mapInArrow(as_streaming_task(extend), schema)


def text_and_carried(frame: Any, settings: Settings, carried: Sequence[str], name: str) -> Any:
    """The text, the id and the carried columns, in this order."""
    text, own_id = choose_columns(arrow_schema(frame), settings, name, partial(first_values, frame))
    columns = [_column(frame, text), _column(frame, own_id) if own_id else lit(None).cast("string")]
    columns += (_column(frame, each) for each in _columns_named(frame, carried, name))
    return frame.select(*columns).toDF(*map(str, range(len(columns))))


def arrow_types(engine: Engine, frame: Any) -> list[pa.DataType]:
    """The types in which tasks get a DataFrame's columns, seen on a row of nulls."""
    row = frame.sparkSession.range(0, 1, 1, 1).select(*(lit(None).cast(f.dataType).alias(f.name) for f in frame.schema))
    return engine.map_partitions(lambda batches: [batch.schema for batch in batches], row)[0][0].types


def _columns_named(frame: Any, wanted: Sequence[str], where: str) -> list[str]:
    found = found_columns(all_names(arrow_schema(frame)), wanted, where)
    if lacking := [name for name in wanted if name not in found]:
        raise SparkEmbedError(f"{where} has no column {lacking[0]!r}; its columns are {frame.columns}")
    return list(found.values())


def _column(frame: Any, name: str) -> Any:
    """A column, or a field within one, such as `doc.text`."""
    return quoted(name) if name in frame.columns else frame[column_sql(frame, name)].alias(name)


def document_vectors(spec: EmbedderSpec, texts: list[pa.Array], first_row: int, threads: int) -> pa.Array:
    where = f"partition {this_partition('dataframe')[0]} of the DataFrame"
    embedder, batch = embedder_of(spec), pa.RecordBatch.from_arrays(texts[:1], ["text"])
    records = records_of_batch(batch, "text", None, first_row, where, embedder.settings)
    return embedder.of_records(with_more_texts(records, texts[1:], where), where, threads)


def _word_vectors(spec: EmbedderSpec, words: list[pa.Array], *_: int) -> pa.Array:
    return embedder_of(spec).of_words(words[0])


def _extended(
    kept: int, texts: list[int], name: str, vectors: Vectors, rows: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    threads = TaskContext.get().cpus()  # type: ignore[union-attr]

    def extend(placed: tuple[pa.RecordBatch, int]) -> pa.RecordBatch:
        batch, first_row = placed
        return batch.select(range(kept)).append_column(name, vectors(batch.select(texts).columns, first_row, threads))

    return streamed(extend, _placed(batches, rows), threads)


def _placed(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Slices of at most that many rows, each with the number of its first."""
    first_row = 1
    for batch in batches:
        for start in range(0, len(batch), rows):
            yield batch.slice(start, rows), first_row + start
        first_row += len(batch)


def _field(name: str) -> Any:
    return StructField(name, ArrayType(FloatType()))


def _check_frame(frame: Any) -> None:
    if not hasattr(frame, "mapInArrow"):
        raise SparkEmbedError(f"expected a Spark DataFrame, not a {type(frame).__name__}; for files, use embed_files")
