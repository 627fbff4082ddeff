"""A Delta table's data files. `deltalake` reads the log, but cannot read one file alone, so Arrow does."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from deltalake import DeltaTable

from spark_embed.base import files
from spark_embed.base.arrow import booleans
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.formats.columnar import MAX_BATCH_ROWS
from spark_embed.text.formats.source import BLOCK_BYTES
from spark_embed.text.lakehouse.table_files import TableFile, TableInput, columns_in, columns_to_read, stamp_of

_PHYSICAL_NAME = b"delta.columnMapping.physicalName"
# Any other feature may change what a file's rows mean.
_KNOWN_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"),
    *("variantType", "variantType-preview"),
}
_ACTION_FIELDS = ("path", "size_bytes", "partition", "deletion_vector")
# A file is read once, so what a filter takes from it must stay the same.
_CHANGING = re.compile(r"\b(current_(date|time|timestamp)\b|(now|today|random)\s*\(\))", re.IGNORECASE)
_NO_ROWS = np.empty(0, np.int64)


def delta_files(given: TableInput, settings: Settings) -> Iterator[TableFile]:
    root = files.absolute(given.place)
    if not files.names(f"{root}/_delta_log"):
        raise SparkEmbedError(f"{root} is not a Delta table, since it has no _delta_log; check the path")
    name, table = f"delta:{root}", DeltaTable(root, storage_options=_storage_options(root))
    if unknown := set(table.protocol().reader_features or ()) - _KNOWN_FEATURES:
        raise SparkEmbedError(f"{name} uses the feature {min(unknown)}; let Spark read it as table:NAME")
    schema = pa.schema(table.schema().to_arrow())
    filtered = columns_in(given.where, schema)
    used = sorted({*columns_to_read(schema, settings, name), *filtered})
    layout = [(_stored(schema.field(column)).name, str(_stored(schema.field(column)).type)) for column in used]
    # A filter on partitions takes a file whole, so a window that moves on need not read the others again.
    by_partition = bool(filtered) and set(filtered) <= set(table.metadata().partition_columns)
    reader = _Reader(schema, None if by_partition else given.where)
    if found := _CHANGING.search(re.sub(r"'[^']*'", "", reader.where or "")):
        raise SparkEmbedError(f"the filter of {name} changes by itself, through {found[0]}; write its value instead")
    actions = _actions(table, root, given.where, by_partition)
    deleted = _deleted_rows(table) if any(each.get("deletion_vector") for each in actions) else {}
    for action in actions:
        url = _address(root, action["path"])
        gone = deleted.get(_decoded(url), _NO_ROWS)
        if len(gone) != (action.get("deletion_vector") or {}).get("cardinality", 0):
            raise ValueError(f"the deletion vector of {url} does not match the log")
        stamp = stamp_of(action["size_bytes"], layout, reader.where, xxhash.xxh3_64_intdigest(gone.tobytes()))
        rows = partial(reader.rows, url, action.get("partition") or {}, gone)
        yield TableFile(f"delta:{url}", action["size_bytes"], stamp, name, schema=schema, rows=rows)


def _actions(table: DeltaTable, root: str, where: str | None, by_partition: bool) -> list[dict[str, Any]]:
    """What the log says of the files in which the filter may find rows."""
    actions = pa.table(table.get_add_actions())
    actions = actions.select([name for name in _ACTION_FIELDS if name in actions.schema.names])
    if where and by_partition and len(actions):
        with _database() as database:
            actions = actions.filter(_matches(database, pa.Table.from_struct_array(actions["partition"]), where))
    if by_partition or not where:
        return actions.to_pylist()
    by_path = defaultdict(list)
    for each in actions.to_pylist():
        by_path[_decoded(_address(root, each["path"]))].append(each)
    chosen = set(map(_decoded, table.file_uris(file_pruning_predicate=where)))
    if unknown := chosen - by_path.keys():
        raise ValueError(f"{min(unknown)} is not in the log")
    return [each for path in chosen for each in by_path[path]]


def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"threads": 1, "enable_external_access": False})
    return database.execute("SET TimeZone = 'UTC'")  # as in the library's choice of files


def _matches(database: duckdb.DuckDBPyConnection, rows: pa.Table | pa.RecordBatch, where: str) -> pa.Array:
    return booleans(np.asarray(database.from_arrow(rows).select(f"({where}) IS TRUE AS kept").fetchnumpy()["kept"]))


def _storage_options(root: str) -> dict[str, str]:
    """The log is read from the server, and with the keys, that our own client uses."""
    if not files.is_s3(root):
        return {}
    bucket = files.locate(root)[0]
    options = {
        "aws_endpoint_url": bucket.endpoint_url,
        "aws_allow_http": str(bucket.endpoint_url).startswith("http://") and "true",
        "aws_region": bucket.client_kwargs.get("region_name"),
        "aws_access_key_id": bucket.key,
        "aws_secret_access_key": bucket.secret,
        "aws_session_token": bucket.token,
        "aws_skip_signature": bucket.anon and "true",
    }
    return {option: value for option, value in options.items() if value}


def _address(root: str, logged: str) -> str:
    """The log holds URIs, which in a shallow clone are absolute."""
    return files.absolute(unquote(logged)) if ":/" in logged else f"{root}/{unquote(logged)}"


def _decoded(url: str) -> str:
    """One spelling of a file's address: the library's functions escape it to different depths."""
    while (plainer := unquote(url)) != url:
        url = plainer
    return url.removeprefix("file://")


def _deleted_rows(table: DeltaTable) -> dict[str, np.ndarray]:
    return {
        _decoded(path.as_py()): np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
        for batch in map(pa.record_batch, table.deletion_vectors())
        for path, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }


def _stored(field: pa.Field) -> pa.Field:
    """A column under the names that it has in the files. With column mapping, these outlast a renaming."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_stored, kind))
    return pa.field((field.metadata or {}).get(_PHYSICAL_NAME, field.name), kind)


@dataclass(frozen=True)
class _Reader:
    schema: pa.Schema
    where: str | None

    def rows(
        self, url: str, partition: dict[str, Any], deleted: np.ndarray, columns: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        fields = [self.schema.field(name) for name in {*columns, *columns_in(self.where, self.schema)}]
        batches = _live_rows(url, fields, partition, deleted)
        if not self.where:
            yield from batches
            return
        with _database() as database:
            yield from (batch.filter(_matches(database, batch, self.where)) for batch in batches)


def _live_rows(
    url: str, fields: Sequence[pa.Field], partition: dict[str, Any], deleted: np.ndarray
) -> Iterator[pa.RecordBatch]:
    with files.reading(url, read_ahead=False) as content:
        file, start = pq.ParquetFile(content, buffer_size=BLOCK_BYTES, coerce_int96_timestamp_unit="us"), 0
        spelled = {name.casefold(): name for name in file.schema_arrow.names}
        names = [spelled.get(_stored(field).name.casefold()) for field in fields]
        for batch in file.iter_batches(MAX_BATCH_ROWS, columns=list(filter(None, names)), use_threads=False):
            columns = {}
            for field, name in zip(fields, names, strict=True):
                if field.name in partition or name is None:  # or it was added later
                    columns[field.name] = pa.repeat(pa.scalar(partition.get(field.name), field.type), len(batch))
                else:
                    columns[field.name] = _renamed(batch[name], field)
            is_live, stop = np.ones(len(batch), bool), start + len(batch)
            is_live[deleted[slice(*deleted.searchsorted([start, stop]))] - start] = False
            yield pa.record_batch(columns).filter(booleans(is_live))
            start = stop
        if start != file.metadata.num_rows:
            raise ValueError(f"it declares {file.metadata.num_rows} rows")


def _renamed(column: pa.Array, field: pa.Field) -> pa.Array:
    """A stored column as the table's `field`."""
    if not pa.types.is_struct(field.type):
        return column if pa.types.is_nested(field.type) else column.cast(field.type)
    inner = dict(zip((each.name.casefold() for each in column.type), column.flatten(), strict=True))
    found = ((each, inner.get(_stored(each).name.casefold())) for each in field.type)
    parts = [pa.nulls(len(column), each.type) if part is None else _renamed(part, each) for each, part in found]
    return pa.StructArray.from_arrays(parts, [each.name for each in field.type], mask=column.is_null())
