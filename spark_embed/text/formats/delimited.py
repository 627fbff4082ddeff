"""CSV and TSV: each row under the header is a record."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.formats import source as limits
from spark_embed.text.formats.batches import Row, records_of_rows
from spark_embed.text.formats.columns import TEXT_NAMES, choose_columns, plain_name
from spark_embed.text.formats.source import Problems, Source
from spark_embed.text.records import Records

_SAMPLE_BYTES = 1 << 18
_SAMPLE_ROWS = 50
_NUMBER = re.compile(r"[-+\d\s.,:/%]*")
_NAME = re.compile(r"[^\W\d][\w.-]{0,39}")


class _Layout(NamedTuple):
    header_line: int  # where the header ends; 0 if there is none
    header: list[str]
    text: int
    own_id: int | None


def read_csv(source: Source) -> Iterator[Records]:
    return _read(source, ",;\t|")


def read_tsv(source: Source) -> Iterator[Records]:
    return _read(source, "\t,;|")


def _read(source: Source, delimiters: str) -> Iterator[Records]:
    # The module's limit is global and far too low. Ours is checked as the lines are fed.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_RECORD_BYTES))
    sample = source.head[:_SAMPLE_BYTES].decode(errors="surrogateescape")
    usual_names = {plain_name(source.settings.text_column)} if source.settings.text_column else set(TEXT_NAMES)
    trials = [{"delimiter": delimiter} for delimiter in delimiters]
    dialect = max(trials, key=lambda trial: _fit(_sample_rows(sample, trial), usual_names))
    is_whole = len(source.first_bytes) < limits.BLOCK_BYTES and len(source.head) <= _SAMPLE_BYTES
    dialect = _with_quoting(sample, dialect, is_whole)
    if rows := _sample_rows(sample, dialect):
        yield from _records(source, dialect, _layout(rows, usual_names, source))
    elif any(block.translate(None, f'{delimiters}" \n'.encode()) for block in source.blocks()):
        raise SparkEmbedError(f"{source.url} has no header near its top; remove the empty rows above it")


def _records(source: Source, dialect: dict[str, Any], layout: _Layout) -> Iterator[Records]:
    problems = source.problems()
    lines = _Lines(source, problems)
    for _ in range(layout.header_line):
        next(lines, None)
    least, most = _width(layout.header), len(layout.header)
    rows: list[Row] = []
    size = 0
    for place, cells in _rows(lines, dialect, most, problems):
        if size >= limits.BLOCK_BYTES:
            yield from records_of_rows(rows, problems, layout.header[layout.text])
            rows, size = [], 0
        size += len(cells) + sum(map(len, cells))
        is_blank = not any(map(str.strip, cells))
        if is_blank or cells == layout.header:  # files joined by `cat` repeat the header
            continue
        if len(cells) < least or any(cells[most:]):
            reason = f"expected {most} fields, found {len(cells)}{lines.extent()}"
            problems.broken(place, reason, "put quotes around text that holds the separator")
            continue
        try:
            text = cells[layout.text].encode() if layout.text < len(cells) else b""
        except UnicodeEncodeError:
            problems.undecodable(place)
            continue
        rows.append((place, text, None if layout.own_id is None else cells[layout.own_id].strip()))
    yield from records_of_rows(rows, problems, layout.header[layout.text])


def _rows(lines: "_Lines", dialect: dict[str, Any], width: int, problems: Problems) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, strict=True, **dialect)
    while True:
        place = lines.start_row()
        try:
            yield place, next(reader)
        except StopIteration:
            return
        except csv.Error:
            # Much TSV has no quoting at all, and its first text that opens with a quote may come late.
            text = lines.row.decode(errors="surrogateescape")
            unquoted = [line.split("\t") for line in text.split("\n")[:-1]] if dialect["delimiter"] == "\t" else []
            if unquoted and all(len(cells) == width or cells == [""] for cells in unquoted):
                yield from enumerate(unquoted, place)
            else:
                problems.broken(place, f"quotes that do not pair up{lines.extent()}")


class _Lines:
    """Feeds the csv module, and keeps one row from growing without bound."""

    def __init__(self, source: Source, problems: Problems) -> None:
        self._lines = itertools.chain.from_iterable(io.BytesIO(block) for _, block in source.line_blocks())
        self._problems = problems
        self._count = 0
        self.start_row()

    def start_row(self) -> int:
        self._row_line, self.row = self._count + 1, bytearray()
        return self._row_line

    def extent(self) -> str:
        return f", up to line {self._count}" if self._count > self._row_line else ""

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = next(self._lines)
        self._count += 1
        self._problems.check_size(self._row_line, len(self.row) + len(line) - 1)
        self.row += line
        return line.decode(errors="surrogateescape")


def _sample_rows(sample: str, dialect: dict[str, Any]) -> dict[int, list[str]]:
    """The first rows that are not empty, by the line on which they end."""
    reader = csv.reader(_lines_of(sample), **dialect)
    filled = ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    return dict(itertools.islice(filled, _SAMPLE_ROWS))


def _lines_of(sample: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", sample))


def _fit(rows: dict[int, list[str]], usual_names: set[str]) -> tuple[int, int]:
    """How well a delimiter suits: the width of the header that it reveals, then how many rows it cuts alike."""
    line = _named_header(rows, usual_names)
    widths = Counter(len(cells) for cells in rows.values() if len(cells) > 1)
    return (len(rows[line]), 0) if line else (0, max(widths.values(), default=0))


def _with_quoting(sample: str, dialect: dict[str, Any], is_whole: bool) -> dict[str, Any]:
    """The first way of quoting that parses the sample: doubled quotes, Spark's backslashes, or in TSV none."""
    ways: list[dict[str, Any]] = [{}]
    if '\\"' in sample:
        ways.append({"escapechar": "\\", "doublequote": False})
    if dialect["delimiter"] == "\t":
        ways.append({"quoting": csv.QUOTE_NONE})
    for way in ways if len(ways) > 1 else []:
        lines = _lines_of(sample)
        try:
            list(csv.reader(lines, strict=True, **dialect, **way))
        except csv.Error:
            if is_whole or next(lines, None) is not None:  # otherwise it is the sample that ends within quotes
                continue
        return dialect | way
    return dialect


def _named_header(rows: dict[int, list[str]], usual_names: set[str]) -> int | None:
    """The line of the first row that names a text column, if the rows above it are sparse enough to be a title."""
    fullest = 0
    for line, cells in rows.items():
        if usual_names.intersection(map(plain_name, cells)) and (fullest <= 1 or fullest < _filled(cells)):
            return line
        fullest = max(fullest, _filled(cells))
    return None


def _layout(rows: dict[int, list[str]], usual_names: set[str], source: Source) -> _Layout:
    settings = source.settings
    named_line = _named_header(rows, usual_names)
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    is_numbered = (settings.text_column or "").isdecimal() and settings.text_column != "0"
    if is_numbered:
        line, header = 0, [str(number + 1) for number in range(width)]
    else:
        full = (line for line, cells in rows.items() if len(cells) == width and _filled(cells) >= min(2, width))
        line = named_line or next(full, min(rows))
        header = rows[line]
    if any("\udc80" <= character <= "\udcff" for character in "".join(header)):
        raise source.problems().error(line, "the header does not decode; name the file's encoding with --encoding")
    body = [cells for end, cells in rows.items() if end > line]
    fields = []
    for index, name in enumerate(header):
        is_wordy = any(not _NUMBER.fullmatch(cells[index]) for cells in body if index < len(cells))
        fields.append((name, pa.string() if is_wordy or plain_name(name) in usual_names else pa.float64()))
    text, own_id = choose_columns(pa.schema(fields), settings, source.url)
    if not (is_numbered or named_line or own_id or _differs_from_body(header, body)):
        raise SparkEmbedError(
            f"{source.url} may have no header; pass --text-column {header.index(text) + 1} if line {line} is data, "
            "or --text-column with the column's name"
        )
    return _Layout(line, header, header.index(text), None if own_id is None else header.index(own_id))


def _differs_from_body(first: list[str], body: list[list[str]]) -> bool:
    """Whether a row is a header and not data: it has no number, and a name stands above numbers or above prose."""
    if any(cell.strip() and _NUMBER.fullmatch(cell) for cell in first):
        return False
    for name, *cells in zip(first, *(row for row in body if len(row) == len(first)), strict=True):
        filled = [cell.strip() for cell in cells if cell.strip()]
        is_above_prose = _NAME.fullmatch(name.strip()) and all(" " in cell for cell in filled)
        if filled and (is_above_prose or all(map(_NUMBER.fullmatch, filled))):
            return True
    return False


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _width(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max(index + 1 for index, cell in enumerate(cells) if cell.strip())
