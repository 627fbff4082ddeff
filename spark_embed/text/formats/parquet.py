"""Parquet: each row is a record."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.formats.columns import choose_columns, records_of_batch
from spark_embed.text.formats.source import BLOCK_BYTES, Source
from spark_embed.text.records import Records

# A dictionary-coded column is far larger in memory than the file says, so batches are also capped in rows.
_MAX_BATCH_ROWS = 4096


def recognises(source: Source) -> bool:
    return source.first_bytes.startswith(b"PAR1\x15")  # the magic, and the first byte of a page header or footer


def read(source: Source) -> Iterator[Records]:
    import pyarrow.parquet as pq

    place = 1
    try:
        with _seekable(source) as file:
            table = pq.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True)
            if not table.metadata.num_rows:
                return
            text_column, id_column = choose_columns(table.schema_arrow, source.settings, source.url)
            columns = list({text_column, text_column if id_column is None else id_column})
            for index in range(table.num_row_groups):
                group = table.metadata.row_group(index)
                # Sizes by column would be closer, but asking for them aborts the process on a damaged footer.
                row_bytes = max(1, group.total_byte_size // max(1, group.num_rows))
                if len(columns) == len(table.schema_arrow):
                    source.problems("row").check_size(place, row_bytes)  # before any page is unpacked
                rows = min(_MAX_BATCH_ROWS, 1 + BLOCK_BYTES // row_bytes)
                for batch in table.iter_batches(rows, [index], columns, use_threads=False):
                    yield records_of_batch(batch, text_column, id_column, place, source.url, source.settings)
                    place += len(batch)
            if place - 1 != table.metadata.num_rows:
                raise pa.ArrowInvalid(f"it declares {table.metadata.num_rows} rows")
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        detail = ascii(" ".join(str(error).split()))[1:-1]
        raise source.problems("row").error(
            place, f"not Parquet, or cut short or damaged ({detail}); copy it again, or leave it out with --exclude"
        ) from error


@contextlib.contextmanager
def _seekable(source: Source) -> Iterator[IO[bytes]]:
    if not source.is_compressed:
        yield source.file
        return
    if not source.first_bytes.startswith(b"PAR1"):
        raise SparkEmbedError(f"{source.url} is not Parquet; name its format with --input-format")
    with tempfile.TemporaryFile() as unpacked:
        unpacked.writelines(source.raw_blocks())
        yield unpacked
