"""What Delta and Iceberg tables have in common."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import xxhash

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.redaction import without_secrets
from spark_embed.base.settings import Settings
from spark_embed.text.events.event_rows import event_columns, events_of
from spark_embed.text.events.named_columns import consecutive
from spark_embed.text.formats.columns import choose_columns, column_of, leaves, records_of_batch, sample_of
from spark_embed.text.formats.source import Problems
from spark_embed.text.records import Records, Shard

# Reads these top-level columns of one file's rows, without those that are deleted or that the filter leaves out.
RowReader = Callable[[Sequence[str]], Iterator[pa.RecordBatch]]
_REMEDY = "check the table and its filter, or let Spark read it as table:NAME"


class TableFile(Shard, frozen=True, kw_only=True):
    schema: pa.Schema  # of the table, which may have changed since the file was written
    rows: RowReader


@dataclass(frozen=True)
class TableInput:
    """Such as `delta:/lake/reviews WHERE stars > 3`."""

    kind: str
    place: str  # a path, a URL or a name
    where: str | None

    def __str__(self) -> str:
        return f"{self.kind}:{self.place}"

    @property
    def is_name(self) -> bool:
        return "/" not in self.place


def table_input(given: str) -> TableInput | None:
    found = re.fullmatch(r"(delta|iceberg|table):(.*?)(?:\s+(?i:WHERE)\b\s*(.*))?", given, re.DOTALL)
    if found and found[3] == "":
        raise SparkEmbedError(f"the input {found[1]}:{found[2]} ends with WHERE; add a condition")
    return TableInput(*found.groups()) if found else None


def columns_in(where: str | None, schema: pa.Schema) -> list[str]:
    """The top-level columns that a filter may refer to."""
    return [name for name in schema.names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", where or "", re.IGNORECASE)]


def columns_to_read(schema: pa.Schema, settings: Settings, table: str) -> list[str]:
    if settings.item_column:
        return _tops(schema, event_columns(settings).among(list(leaves(schema)), table).values())
    return _tops(schema, choose_columns(schema, settings, table))


def _tops(schema: pa.Schema, names: Iterable[str | None]) -> list[str]:
    return sorted({leaves(schema)[name].path[0] for name in names if name is not None})


def stamp_of(*decisive: Any) -> str:
    """From all that decides which rows a file yields, and what they hold."""
    return xxhash.xxh3_64_hexdigest(repr(decisive).encode())


def read_table_file(file: TableFile, settings: Settings) -> Iterator[Records]:
    with explained(file.url):
        yield from _events(file, settings) if settings.item_column else _texts(file, settings)


def _texts(file: TableFile, settings: Settings) -> Iterator[Records]:
    def sample(name: str) -> Iterator[str]:
        for _, batch in itertools.islice(_batches(file, [name]), 1):
            yield from sample_of(batch, name)

    chosen = choose_columns(file.schema, settings, str(file.table), sample)
    return (records_of_batch(batch, *chosen, place, file.url, settings) for place, batch in _batches(file, chosen))


def _events(file: TableFile, settings: Settings) -> Iterator[Records]:
    chosen = event_columns(settings).among(list(leaves(file.schema)), str(file.table))
    for place, batch in _batches(file, chosen.values()):
        values = {option: column_of(batch, name) for option, name in chosen.items()}
        yield events_of(consecutive(values, place, Problems(file.url, settings, "row")))


def _batches(file: TableFile, names: Iterable[str | None]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each with the place of its first row."""
    place = 1
    for batch in filter(len, file.rows(_tops(file.schema, names))):
        yield place, batch
        place += len(batch)


@contextlib.contextmanager
def explained(what: str, remedy: str = _REMEDY) -> Iterator[None]:
    """The libraries raise errors of every class, the plain Exception included."""
    try:
        yield
    except SparkEmbedError, MemoryError:
        raise
    except ImportError as error:
        raise SparkEmbedError(f"cannot read {what}: {error}; install spark-embed[lakehouse]") from error
    except Exception as error:
        if getattr(error, "errno", None) and not isinstance(error, FileNotFoundError | PermissionError):
            raise  # the file system's own, for Spark to retry
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise SparkEmbedError(without_secrets(f"cannot read {what}: {cause}; {remedy}")) from error
