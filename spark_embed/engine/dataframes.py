"""Names, paths and schemas as Spark SQL takes them, and DataFrames as input."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.formats.columns import choose_columns, records_of_batch
from spark_embed.text.records import Records

TABLE_PREFIX = "table:"


def catalog_table(session: Any, source: str) -> Any:
    """The DataFrame of an input `table:NAME`."""
    if not session.catalog.tableExists(name := source.removeprefix(TABLE_PREFIX)):
        raise SparkEmbedError(f"Spark's catalog has no table {name!r}; check its name and database")
    return session.table(name)


def text_and_id(frame: Any, settings: Settings, name: str) -> Any:
    """The two columns as `text` and, if there is one, `id`: mapInArrow takes a dot in a column's name for a path."""
    text, own_id = choose_columns(arrow_schema(frame), settings, name)
    return frame.selectExpr(f"{quoted(text)} AS text", *([f"{quoted(own_id)} AS id"] if own_id else []))


def this_partition(name: str) -> tuple[int, str]:
    """In a task over the DataFrame `name`: its partition's number, and its name as a shard."""
    from pyspark import TaskContext

    number = TaskContext.get().partitionId()  # type: ignore[union-attr]
    return number, f"{name}/partition-{number}"


def partition_records(batches: Iterable[pa.RecordBatch], url: str, settings: Settings) -> Iterator[Records]:
    """Of a partition of `text_and_id`."""
    place = 1
    for batch in batches:
        yield records_of_batch(batch, "text", "id" if "id" in batch.schema.names else None, place, url, settings)
        place += len(batch)


def arrow_schema(frame: Any) -> pa.Schema:
    """A DataFrame's columns, as far as choosing its text needs them."""
    kinds = {"string": pa.string(), "binary": pa.binary(), "array<string>": pa.list_(pa.string())}
    return pa.schema(
        [(name, kinds.get(kind, pa.struct([]) if "<" in kind else pa.int64())) for name, kind in frame.dtypes]
    )


def quoted(column: str) -> str:
    return "`" + column.replace("`", "``") + "`"


def spark_path(url: str) -> str:
    """A location as Spark's own readers take it: they see globs in it, and know S3 as s3a."""
    escaped = "".join("\\" + letter if letter in "\\[]{}*?" else letter for letter in url)
    return f"file://{escaped}" if "://" not in url else escaped.replace("s3://", "s3a://", 1)
