"""Reads and writes tables: folders of plain Parquet parts."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_embed.base import files
from spark_embed.base.arrow import to_arrow, to_numpy


def parts(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in files.names(folder) if name.endswith(".parquet")]


def open_part(url: str) -> pq.ParquetFile:
    return pq.ParquetFile(url if files.is_local(url) else files.reading(url, read_ahead=False))


def read_table(folder: str, columns: Sequence[str] | None = None) -> pa.Table:
    return pa.concat_tables(open_part(url).read(columns) for url in parts(folder))


@contextlib.contextmanager
def part_writer(
    folder: str, number: int, schema: pa.Schema, group_rows: int | None = None
) -> Iterator[Callable[..., None]]:
    """Yields a function that appends rows, given as one array per column.

    A part's name is fixed and it appears whole, so a task that runs twice leaves one copy.
    """
    numeric = [field.name for field in schema if pa.types.is_primitive(field.type)]
    text = [field.name for field in schema if pa.types.is_string(field.type)]
    options = {
        # Compressing floats and scattered ids costs more time than it saves space.
        "compression": {**dict.fromkeys(schema.names, "none"), **dict.fromkeys(text, "zstd")},
        "use_dictionary": False,
        "write_statistics": [name for name in schema.names[:2] if name in text or name == schema.names[0]],
        "column_encoding": dict.fromkeys(set(numeric) & {schema.names[0]}, "DELTA_BINARY_PACKED"),
        "write_batch_size": 1 << 14,
    }
    url = f"{folder}/part-{number:05d}.parquet"
    with files.writing(url) as file, pq.ParquetWriter(file, schema, **options) as writer:
        yield lambda *columns: writer.write_table(
            pa.Table.from_arrays(list(map(_column, columns, schema.types)), schema=schema), group_rows
        )


def write_part(folder: str, number: int, schema: pa.Schema, *columns: Any, group_rows: int | None = None) -> None:
    with part_writer(folder, number, schema, group_rows) as append:
        append(*columns)


def write_empty(folder: str, schema: pa.Schema) -> None:
    with part_writer(folder, 0, schema):
        pass


def _column(values: Any, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        offsets = np.arange(len(values) + 1, dtype=np.int32) * np.int32(values.shape[1])
        return pa.ListArray.from_arrays(to_arrow(offsets), to_arrow(values.astype(np.float32, copy=False)))
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        values = to_arrow(values)
    return values.cast(kind) if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, kind)


def matrix_of(column: pa.ChunkedArray, dim: int) -> np.ndarray:
    """A column of vectors as a matrix."""
    return to_numpy(column.combine_chunks().flatten()).reshape(-1, dim)
