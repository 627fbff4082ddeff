"""Names, paths and schemas as Spark SQL takes them, and DataFrames as input."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
lazy from pyspark import TaskContext

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.events.event_rows import event_columns, events_of
from spark_embed.text.events.named_columns import consecutive
from spark_embed.text.formats.columns import SAMPLE_ROWS, choose_columns, leaves, records_of_batch
from spark_embed.text.formats.source import Problems
from spark_embed.text.records import Records

TABLE_PREFIX = "table:"


def catalog_table(session: Any, source: str) -> Any:
    """The DataFrame of an input `table:NAME`."""
    if not session.catalog.tableExists(name := source.removeprefix(TABLE_PREFIX)):
        raise SparkEmbedError(f"Spark's catalog has no table {name!r}; check its name and database")
    return session.table(name)


def text_and_id(frame: Any, settings: Settings, name: str) -> Any:
    """The two columns as `text` and, if there is one, `id`: mapInArrow takes a dot in a column's name for a path.

    Of events, their columns under the names of their options.
    """
    if settings.item_column:
        found = event_columns(settings).among(list(leaves(arrow_schema(frame))), name).items()
        return frame.select([frame[column_sql(frame, own)].alias(key, metadata={"column": own}) for key, own in found])
    text, own_id = choose_columns(arrow_schema(frame), settings, name, partial(first_values, frame))
    chosen = [frame[column_sql(frame, text)].alias("text", metadata={"column": text})]
    return frame.select(chosen + ([frame[column_sql(frame, own_id)].alias("id")] if own_id else []))


def text_column_of(chosen: Any) -> str:
    """The column that `text_and_id` took the text from."""
    return chosen.schema[0].metadata["column"]


def column_sql(frame: Any, name: str) -> str:
    """A name that `choose_columns` gave, as Spark takes it."""
    return ".".join(map(quoted, leaves(arrow_schema(frame))[name].path))


def first_values(frame: Any, name: str) -> list[str]:
    """The start of a string column's first values. A stream has none yet."""
    if frame.isStreaming:
        return []
    starts = frame.selectExpr(f"left({column_sql(frame, name)}, 1000)").take(SAMPLE_ROWS)
    return [value for (value,) in starts if value is not None]


def this_partition(name: str) -> tuple[int, str]:
    """In a task over the DataFrame `name`: its partition's number, and its name as a shard."""
    number = TaskContext.get().partitionId()  # type: ignore[union-attr]
    return number, f"{name}/partition-{number}"


def partition_records(batches: Iterable[pa.RecordBatch], url: str, settings: Settings) -> Iterator[Records]:
    """Of a partition of `text_and_id`."""
    place = 1
    for batch in batches:
        if settings.item_column:
            values = {option: batch[option] for option in event_columns(settings).by_option}
            yield events_of(consecutive(values, place, Problems(url, settings, "row")))
        else:
            own_id = "id" if "id" in batch.schema.names else None
            yield replace(records_of_batch(batch, "text", own_id, place, url, settings), column=None)  # only an alias
        place += len(batch)


def arrow_schema(frame: Any) -> pa.Schema:
    """A DataFrame's columns, as far as choosing its text needs them."""
    return pa.schema([(field.name, _arrow_type(field.dataType)) for field in frame.schema])


def _arrow_type(kind: Any) -> pa.DataType:
    """PySpark's own conversion fails on some types, though their columns are not wanted."""
    match kind.typeName():
        case "string" | "char" | "varchar":
            return pa.string()
        case "binary":
            return pa.binary()
        case "byte" | "short" | "integer" | "long":
            return pa.int64()
        case "array":
            return pa.list_(_arrow_type(kind.elementType))
        case "map":
            return pa.map_(pa.int64(), _arrow_type(kind.valueType))
        case "struct":
            return pa.struct([(field.name, _arrow_type(field.dataType)) for field in kind])
    return pa.struct([]) if "<" in kind.simpleString() else pa.float64()


def quoted(column: str) -> str:
    return "`" + column.replace("`", "``") + "`"


def spark_path(url: str) -> str:
    """A location as Spark's own readers take it: they see globs in it, and know S3 as s3a."""
    escaped = "".join("\\" + letter if letter in "\\[]{}*?" else letter for letter in url)
    return f"file://{escaped}" if "://" not in url else escaped.replace("s3://", "s3a://", 1)
