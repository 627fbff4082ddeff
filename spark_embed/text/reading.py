"""Reads a shard, in whatever format, as batches of records."""

from collections.abc import Iterator, Sequence

from spark_embed.base.settings import Settings
from spark_embed.text.events.event_rows import read_events
from spark_embed.text.formats import format_of
from spark_embed.text.formats.carried import Carried
from spark_embed.text.formats.source import opened
from spark_embed.text.lakehouse.table_files import TableFile, read_table_file
from spark_embed.text.records import Piece, Records, Shard


def read_records(shard: Shard | Piece, settings: Settings, carried: Sequence[str] | None = None) -> Iterator[Records]:
    """A shard's or a piece's records, a few megabytes at a time. A batch may hold nothing but skipped records."""
    piece = shard if isinstance(shard, Piece) else Piece(shard)
    if isinstance(piece.shard, TableFile):
        yield from read_table_file(piece.shard, settings)
        return
    with opened(piece.url, settings) as source:
        source.span, source.first_place = piece.span, piece.first_place
        source.carried = None if carried is None else Carried(carried)
        if source.first_bytes:
            for records in read_events(source) if settings.item_column else format_of(source).read(source):
                records.piece = piece.number
                if source.carried:
                    source.carried.attach(records)
                if len(records.places) or records.skipped:
                    yield records
