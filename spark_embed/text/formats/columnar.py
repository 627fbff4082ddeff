"""What reading Parquet and ORC have in common."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa

from spark_embed.text.formats.source import Source

# A dictionary-coded column is far larger in memory than the file says, so batches are capped in rows.
MAX_BATCH_ROWS = 4096

# From the names of all columns to those that are wanted, each under a key.
Choose = Callable[[list[str]], dict[str, str]]


@contextlib.contextmanager
def seekable(source: Source) -> Iterator[IO[bytes]]:
    if not source.is_compressed:
        yield source.file
        return
    if not source.first_bytes.startswith((b"PAR1", b"ORC")):
        raise pa.ArrowInvalid("its first bytes are wrong")
    with tempfile.TemporaryFile() as unpacked:
        unpacked.writelines(source.raw_blocks())
        yield unpacked


@contextlib.contextmanager
def damage(source: Source, kind: str, place: Callable[[], int]) -> Iterator[None]:
    """Words Arrow's errors, with the row that was reached. The file system's own are left for Spark to retry."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        detail = ascii(" ".join(str(error).split()))[1:-1]
        raise source.problems("row").error(
            place(), f"not {kind}, or cut short or damaged ({detail}); copy it again, or leave it out with --exclude"
        ) from error
