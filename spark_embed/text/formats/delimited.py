"""CSV and TSV: each row under the header is a record."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.text import separated
from spark_embed.text.formats import source as limits
from spark_embed.text.formats.batches import Row, records_of_rows
from spark_embed.text.formats.columns import TEXT_NAMES, choose_columns, found_columns, is_prose, plain_name
from spark_embed.text.formats.source import Problems, Source
from spark_embed.text.records import Records
from spark_embed.text.separated import BARE, DOUBLED, ESCAPED, Dialect, evenness

_SAMPLE_BYTES = 1 << 18
_SAMPLE_ROWS = 50
_NUMBER = re.compile(r"[-+\d\s.,:/%]*(?:(?<=\d)[eE][-+]?\d+)?")
_NAME = re.compile(r"[^\W\d][\w.-]{0,39}")
_SPARK_PART = re.compile(r"/part-\d+-[^/]*[-.]c\d{3}\.[^/]*$")

Rows = dict[int, list[str]]  # the first filled rows, by the line on which they end


class _Layout(NamedTuple):
    header_line: int  # where the header ends; 0 if there is none
    header: list[str]
    text: int
    own_id: int | None


def read_csv(source: Source) -> Iterator[Records]:
    return _read(source, ",;\t|")


def read_tsv(source: Source) -> Iterator[Records]:
    return _read(source, "\t,;|")


def _read(source: Source, separators: str) -> Iterator[Records]:
    usual_names = {plain_name(source.settings.text_column)} if source.settings.text_column else set(TEXT_NAMES)
    dialect, rows = first_rows(source, separators, usual_names)
    if rows and not _is_bare_header(_start(source), rows, source):
        yield from _records(source, dialect, _layout(rows, usual_names, source))


def first_rows(source: Source, separators: str, usual_names: set[str]) -> tuple[Dialect, Rows]:
    """The dialect that suits a file whose header may have one of these names. Only an empty file has no rows."""
    # Two backslashes within quotes suit both ways, so until a row tells, the file's name does.
    ways = [ESCAPED, DOUBLED] if _SPARK_PART.search(source.url) else [DOUBLED, ESCAPED]
    dialects = [Dialect(mark, ways + [BARE] * (mark == "\t"), limits.MAX_RECORD_BYTES) for mark in separators]
    start = _start(source)
    trials = {dialect: dialect.first_rows(start, _SAMPLE_ROWS) for dialect in dialects}
    dialect = max(dialects, key=lambda trial: _fit(trials[trial], usual_names))
    rows = _by_last_line(trials[dialect])
    if not rows and any(block.translate(None, f'{separators}" \n'.encode()) for block in source.blocks()):
        raise SparkEmbedError(f"{source.url} has no header near its top; remove the empty or broken rows above it")
    return dialect, rows


def _start(source: Source) -> str:
    return source.head[: source.head.find(b"\n", _SAMPLE_BYTES) + 1 or None].decode(errors="surrogateescape")


def body_rows(
    blocks: Iterable[bytes], first_line: int, dialect: Dialect, header: list[str], header_line: int, problems: Problems
) -> Iterator[tuple[int, list[str], int]]:
    """The line, the cells and the size of each sound row under the header, in blocks that begin at `first_line`."""
    lines = (line.decode(errors="surrogateescape") for block in blocks for line in io.BytesIO(block))
    least, most = _width(header), len(header)

    def fits(cells: list[str]) -> bool:
        return len(cells) >= least and not any(cells[most:])

    for line, last, cells, size in dialect.rows(lines, fits):
        place, last_line = first_line - 1 + line, first_line - 1 + last
        problems.check_size(place, size - 1)
        is_blank = cells and not any(map(str.strip, cells))
        if last_line <= header_line or is_blank or cells == header:  # `cat` repeats the header
            continue
        if fits(cells):
            yield place, cells, size
        else:
            reason = f"expected {most} fields, found {len(cells)}" if cells else "quotes that do not pair up"
            remedy = "put quotes around text that holds the separator" if cells else "mend it"
            problems.broken(place, reason + f", up to line {last_line}" * (last_line > place), remedy)


def _records(source: Source, dialect: Dialect, layout: _Layout) -> Iterator[Records]:
    problems, column = source.problems(), layout.header[layout.text]
    blocks = (block for _, block in source.line_blocks())
    names = found_columns(layout.header, source.carried.names if source.carried else (), source.url)
    carried = {name: layout.header.index(own) for name, own in names.items()}
    rows: list[Row] = []
    held = 0
    for place, cells, size in body_rows(blocks, 1, dialect, layout.header, layout.header_line, problems):
        if held >= limits.BLOCK_BYTES:
            yield from records_of_rows(rows, problems, column)
            rows, held = [], 0
        held += size
        try:
            text = cells[layout.text].encode() if layout.text < len(cells) else b""
            if source.carried and carried:
                values = {name: "".join(cells[index : index + 1]).encode().decode() for name, index in carried.items()}
                source.carried.note_row(place, {name: value or None for name, value in values.items()})
        except UnicodeEncodeError:
            problems.undecodable(place)
            continue
        rows.append((place, text, None if layout.own_id is None else cells[layout.own_id].strip()))
    yield from records_of_rows(rows, problems, column)


def _is_bare_header(start: str, rows: Rows, source: Source) -> bool:
    """As Spark writes for an empty partition. With no values, the text column cannot be told, and need not be."""
    is_one_line = source.is_all_in_head and "\n" not in start.rstrip() and not source.settings.text_column
    return is_one_line and any(len(cells) > 1 and all(map(_NAME.fullmatch, cells)) for cells in rows.values())


def _by_last_line(rows: list[separated.Row]) -> Rows:
    return {row.last_line: row.cells for row in rows}


def _fit(rows: list[separated.Row], usual_names: set[str]) -> tuple[int, int]:
    """How well a separator suits: the width of the header that it reveals, then how many rows it cuts alike."""
    line = _named_header(cells := _by_last_line(rows), usual_names)
    return (len(cells[line]), 0) if line else (0, evenness(rows))


def _named_header(rows: Rows, usual_names: set[str]) -> int | None:
    """The line of the first row that names a text column, if the rows above it are sparse enough to be a title."""
    fullest = 0
    for line, cells in rows.items():
        if usual_names.intersection(map(plain_name, cells)) and (fullest <= 1 or fullest < _filled(cells)):
            return line
        fullest = max(fullest, _filled(cells))
    return None


def _layout(rows: Rows, usual_names: set[str], source: Source) -> _Layout:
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
        filled = [cells[index] for cells in body if index < len(cells) and cells[index].strip()]
        words = [cell for cell in filled if not _NUMBER.fullmatch(cell)]
        is_wordy = 2 * len(words) > len(filled) or any(map(is_prose, words))  # `n/a` stands among numbers
        fields.append((name, pa.string() if is_wordy or plain_name(name) in usual_names else pa.float64()))

    def sample(name: str) -> list[str]:
        return [cell for cells in body for cell in cells[header.index(name) :][:1]]

    text, own_id = choose_columns(pa.schema(fields), settings, source.url, sample)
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
