"""An Iceberg table's data files, which `pyiceberg` lists and reads."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.table import FileScanTask, StaticTable, Table
from pyiceberg.table.metadata import TableMetadata

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.formats.columnar import MAX_BATCH_ROWS
from spark_embed.text.lakehouse.table_files import TableFile, TableInput, columns_in, columns_to_read, stamp_of


def iceberg_files(given: TableInput, settings: Settings) -> Iterator[TableFile]:
    table = _by_name(given.place) if given.is_name else _by_path(files.absolute(given.place))
    name, schema = f"iceberg:{files.absolute(table.location())}", table.schema().as_arrow()
    scan = table.scan(given.where or AlwaysTrue())
    used = {*columns_to_read(schema, settings, name), *columns_in(given.where, schema)}
    layout = sorted((field.field_id, str(field.field_type)) for field in table.schema().fields if field.name in used)
    # Tasks have no use for the table's history, which may be long.
    reader = _Reader(table.metadata.model_copy(update={"snapshots": [], "snapshot_log": []}), table.io, scan.row_filter)
    for task in scan.plan_files():
        size, deletes = task.file.file_size_in_bytes, sorted(each.file_path for each in task.delete_files)
        # A filter on partitions takes a file whole, so a window that moves on need not read the others again.
        stamp = stamp_of(size, layout, None if task.residual == AlwaysTrue() else given.where, deletes)
        url = f"iceberg:{files.absolute(task.file.file_path)}"
        yield TableFile(url, size, stamp, name, schema=schema, rows=partial(reader.rows, task))


def _by_name(name: str) -> Table:
    catalog, _, rest = name.partition(".")
    if "." not in rest:
        raise SparkEmbedError(f"iceberg:{name} is neither CATALOG.NAMESPACE.TABLE nor a path; write ./ before a folder")
    return load_catalog(catalog).load_table(rest)


def _by_path(url: str) -> Table:
    # The newest metadata file in a folder may be that of a commit which failed.
    if not url.endswith(".metadata.json") and not files.exists(f"{url}/metadata/version-hint.text"):
        raise SparkEmbedError(
            f"{url} has no metadata/version-hint.text to tell its current version; "
            "give iceberg:CATALOG.NAMESPACE.TABLE, or the path of a .metadata.json file"
        )
    return StaticTable.from_metadata(url, {"py-io-impl": f"{__name__}.{OwnFileIO.__name__}"})


@dataclass(frozen=True, eq=False)
class _Reader:
    metadata: TableMetadata
    io: FileIO
    row_filter: BooleanExpression

    def rows(self, task: FileScanTask, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        scan = ArrowScan(self.metadata, self.io, self.metadata.schema().select(*columns), self.row_filter)
        for batch in scan.to_record_batches([task]):
            yield from (batch.slice(start, MAX_BATCH_ROWS) for start in range(0, len(batch), MAX_BATCH_ROWS))


class OwnFileIO(FileIO):
    """Where no catalog says how to reach the storage, it is reached as for any other input."""

    def new_input(self, location: str) -> InputFile:
        return _OwnInput(files.absolute(location))

    def new_output(self, location: Any) -> NoReturn:
        raise PermissionError(f"{location} belongs to an input")

    delete = new_output


class _OwnInput(InputFile):
    def __len__(self) -> int:
        with self.open() as file:
            return file.seek(0, os.SEEK_END)

    def exists(self) -> bool:
        return files.exists(self.location)

    def open(self, seekable: bool = True) -> Any:
        return files.reading(self.location, read_ahead=False)
