"""Reads a shard, in whatever format, as batches of records."""

from collections.abc import Iterator

from spark_embed.base.settings import Settings
from spark_embed.text.formats import format_of
from spark_embed.text.formats.source import opened
from spark_embed.text.records import Records, Shard


def read_records(shard: Shard, settings: Settings) -> Iterator[Records]:
    """A shard's records, a few megabytes at a time. A batch may hold nothing but skipped records."""
    with opened(shard.url, settings) as source:
        if source.first_bytes:
            for records in format_of(source).read(source):
                if len(records.places) or records.skipped:
                    yield records
