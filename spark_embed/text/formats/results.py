"""Recognises our own reports and exported vectors, which users save beside their text."""

import re

from spark_embed.text.formats.source import Source

_REPORT = re.compile(rb"<!doctype html>.{0,4096}spark-embed report</title>", re.DOTALL)
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_HEADER = re.compile(rb"\d{1,10} (\d{1,5})\n")
_ROW = re.compile(rb"[^ \n]++((?: -?\d[\d.e+-]*+)++)\n")
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1a]")
_SAMPLE_ROWS = 20


def recognises(source: Source) -> bool:
    start = source.first_bytes
    if start.startswith(_FASTTEXT_MAGIC) or _REPORT.match(start):
        return True
    if header := _HEADER.match(start):
        dim, at = int(header[1]), header.end()
        return _are_text_rows(start, at, dim) or _are_binary_rows(start, at, dim)
    first = _ROW.match(start)
    return first is not None and (dim := first[1].count(b" ")) > 1 and _are_text_rows(start, 0, dim)


def _are_text_rows(content: bytes, at: int, dim: int) -> bool:
    """Distinct words, each with `dim` numbers. Baskets of item numbers have that shape too, but not the values."""
    words: set[bytes] = set()
    rows: list[list[bytes]] = []
    while at < len(content) and len(rows) < _SAMPLE_ROWS:
        if not (row := _ROW.match(content, at)):
            return False
        words.add(content[at : row.start(1)])
        rows.append(row[1].split())
        at = row.end()
    if len(words) < len(rows) or {len(row) for row in rows} != {dim}:
        return False
    sizes = [[value.removeprefix(b"-") for value in row] for row in rows]
    if all(size.isdigit() and len(size) <= 3 for row in sizes for size in row):
        return {max(map(int, row)) for row in sizes} - {0} == {127}  # how int8 is scaled
    is_signed = sizes != rows  # unlike codes such as 401.9
    return is_signed and 2 * sum(size.count(b".") == 1 for row in sizes for size in row) > len(rows) * dim


def _are_binary_rows(content: bytes, at: int, dim: int) -> bool:
    rows = re.compile(rb"(?:[^ \n]+ .{%d}\n){1,%d}" % (4 * dim, _SAMPLE_ROWS), re.DOTALL).match(content, at)
    return rows is not None and bool(_BINARY.search(rows[0]) or "\ufffd" in rows[0].decode(errors="replace"))
