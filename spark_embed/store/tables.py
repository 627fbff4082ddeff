"""Reads and writes tables: folders of plain Parquet parts."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_embed.base import files
from spark_embed.base.arrow import to_arrow, to_numpy
from spark_embed.base.errors import DamageError
from spark_embed.store.damage import noticing_damage

_PART = re.compile(r"part-(\d+)\.parquet")


def parts(folder: str, expected: int | None = None) -> list[str]:
    """A table's files, which are numbered from 0. Even an empty table has one."""
    found = {int(named[1]): named[0] for named in map(_PART.fullmatch, files.names(folder)) if named}
    numbers = range(expected or max(found, default=0) + 1)
    if lacking := [number for number in numbers if number not in found]:
        raise DamageError.at(f"{folder}/part-{lacking[0]:05d}.parquet", "there is no such file")
    return [f"{folder}/{found[number]}" for number in numbers]


class _CheckedPart(pq.ParquetFile):
    def __init__(self, url: str) -> None:
        self._url = url
        with noticing_damage(url):
            file = url if files.is_local(url) else files.reading(url, read_ahead=False)
            super().__init__(file, page_checksum_verification=True)

    def read(self, columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
        with noticing_damage(self._url):
            return self._whole(super().read(columns, **options), self.metadata)

    def read_row_group(self, group: int, *arguments: Any, **options: Any) -> pa.Table:
        with noticing_damage(self._url):
            return self._whole(super().read_row_group(group, *arguments, **options), self.metadata.row_group(group))

    @staticmethod
    def _whole(table: pa.Table, about: Any) -> pa.Table:
        """A page's header has no checksum, and Arrow passes over a page that it does not recognise."""
        if table.num_rows != about.num_rows:
            raise ValueError(f"it declares {about.num_rows} rows")
        return table


def open_part(url: str) -> pq.ParquetFile:
    return _CheckedPart(url)


def read_table(folder: str, columns: Sequence[str] | None = None, expected: int | None = None) -> pa.Table:
    return pa.concat_tables(open_part(url).read(columns) for url in parts(folder, expected))


@contextlib.contextmanager
def part_writer(
    folder: str, number: int, schema: pa.Schema, group_rows: int | None = None
) -> Iterator[Callable[..., None]]:
    """Yields a function that appends rows, given as one array per column.

    A part's name is fixed and it appears whole, so a task that runs twice leaves one copy.
    """
    sorted_key = schema.names[:1] * pa.types.is_primitive(schema.types[0])
    text = [field.name for field in schema if pa.types.is_string(field.type)]
    options = {
        # Compressing floats and scattered ids costs more time than it saves space.
        "compression": {**dict.fromkeys(schema.names, "none"), **dict.fromkeys(sorted_key + text, "zstd")},
        # Every engine reads plain values, which is not so for Parquet's newer encodings.
        "use_dictionary": False,
        "write_statistics": [name for name in schema.names[:2] if name in text or name == schema.names[0]],
        "write_page_checksum": True,
        "write_batch_size": 1 << 14,
    }
    url = f"{folder}/part-{number:05d}.parquet"
    with files.writing(url) as file, pq.ParquetWriter(file, schema, **options) as writer:
        yield lambda *columns: writer.write_table(
            pa.Table.from_arrays(list(map(_column, columns, schema.types, strict=True)), schema=schema), group_rows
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
