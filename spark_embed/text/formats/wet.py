"""Common Crawl's WET files: each page's text is a record, named by its address."""

from collections.abc import Iterator
from types import SimpleNamespace

lazy from warcio.archiveiterator import WARCIterator
lazy from warcio.exceptions import ArchiveLoadFailed

from spark_embed.text.formats import source as limits
from spark_embed.text.formats.batches import Row, records_of_rows
from spark_embed.text.formats.source import Source
from spark_embed.text.records import Records


def recognises(source: Source) -> bool:
    return source.first_bytes.startswith((b"WARC/1.0\r\n", b"WARC/1.1\r\n", b"WARC/1.0\n", b"WARC/1.1\n"))


def read(source: Source) -> Iterator[Records]:
    problems, blocks = source.problems("record"), source.raw_blocks()
    damaged = "not WET, or cut short or damaged; copy it again, or name its format with --input-format"
    rows: list[Row] = []
    place = size = 0
    archive = WARCIterator(SimpleNamespace(read=lambda size: next(blocks, b"")), no_record_parse=True)
    try:
        for place, record in enumerate(archive, 1):
            if record.length is None or archive.err_count:  # it counts the records that end in the wrong place
                raise problems.error(place, damaged)
            problems.check_size(place, record.length)
            if len(text := record.raw_stream.read()) < record.length:
                raise problems.error(place, damaged)
            if record.rec_type == "warcinfo":
                continue
            if record.rec_type != "conversion":
                raise problems.error(
                    place, "this is a raw crawl (WARC or WAT), not its text; use the crawl's WET files"
                )
            try:
                text.decode()
            except UnicodeDecodeError:
                problems.broken(place, "bytes that are not valid UTF-8")
                continue
            rows.append((place, text, record.rec_headers.get_header("WARC-Target-URI")))
            if (size := size + len(text)) >= limits.BLOCK_BYTES:
                yield from records_of_rows(rows, problems)
                rows, size = [], 0
    except ArchiveLoadFailed as error:
        raise problems.error(place + 1, damaged) from error
    if archive.err_count:
        raise problems.error(place, damaged)
    yield from records_of_rows(rows, problems)
