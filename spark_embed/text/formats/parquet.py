"""Parquet: each row is a record."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import pyarrow as pa
lazy import pyarrow.parquet as pq

from spark_embed.text.formats.columnar import MAX_BATCH_ROWS, Choose, damage, seekable
from spark_embed.text.formats.columns import (
    SAMPLE_ROWS,
    carried_columns,
    choose_columns,
    column_of,
    leaves,
    note_carried,
    records_of_batch,
    sample_of,
)
from spark_embed.text.formats.source import BLOCK_BYTES, Source
from spark_embed.text.records import Records


def recognises(source: Source) -> bool:
    return source.first_bytes.startswith(b"PAR1\x15")  # the magic, and the first byte of a page header or footer


def rows_by_group(source: Source) -> list[int]:
    with damage(source, "Parquet", lambda: 1):
        metadata = _table(source.file).metadata
        return [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]


def read(source: Source) -> Iterator[Records]:
    with damage(source, "Parquet", lambda: source.first_place), seekable(source) as file:
        table = _table(file)
        if not table.metadata.num_rows:
            return
        choose = partial(choose_columns, table.schema_arrow, source.settings, source.url)
        chosen = choose()
        carried = carried_columns(table.schema_arrow, chosen[1], source)
        columns = {name for name in (*chosen, *carried.values()) if name is not None}
        for place, batch in _batches(source, table, columns, MAX_BATCH_ROWS):
            if place == 1:  # the first values may yet speak against a guess
                choose(partial(_sample, table, batch))
            note_carried(batch, carried, place, source)
            yield records_of_batch(batch, *chosen, place, source.url, source.settings)


def named_batches(source: Source, choose: Choose, most_rows: int) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    with damage(source, "Parquet", lambda: source.first_place), seekable(source) as file:
        table = _table(file)
        if table.metadata.num_rows:
            chosen = choose(list(leaves(table.schema_arrow)))
            for place, batch in _batches(source, table, set(chosen.values()), most_rows):
                yield place, {key: column_of(batch, name) for key, name in chosen.items()}


def _batches(source: Source, table: Any, columns: set[str], most_rows: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    place, groups = source.first_place, source.span or range(table.num_row_groups)
    with damage(source, "Parquet", lambda: place):
        for index in groups:
            group = table.metadata.row_group(index)
            # Sizes by column would be closer, but asking for them aborts the process on a damaged footer.
            row_bytes = max(1, group.total_byte_size // max(1, group.num_rows))
            if len(columns) == table.metadata.num_columns:
                source.problems("row").check_size(place, row_bytes)  # before any page is unpacked
            rows, end = min(most_rows, 1 + BLOCK_BYTES // row_bytes), place + group.num_rows
            for batch in table.iter_batches(rows, [index], list(columns), use_threads=False):
                yield place, batch
                place += len(batch)
            if place != end:
                raise pa.ArrowInvalid(f"a row group declares {group.num_rows} rows")
        if groups.stop == table.num_row_groups and place - 1 != table.metadata.num_rows:
            raise pa.ArrowInvalid(f"it declares {table.metadata.num_rows} rows")


def _sample(table: Any, first: pa.RecordBatch, name: str) -> Iterator[str]:
    if name not in first.schema.names:
        first = next(table.iter_batches(SAMPLE_ROWS, columns=[name], use_threads=False))
    return sample_of(first, name)


def _table(file: IO[bytes]) -> Any:
    return pq.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True)
