"""word2vec text and GloVe text: a word and its numbers on each line. Only word2vec has the header `ROWS DIM`."""

import re
from collections.abc import Iterator
from functools import cache
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import strings, take, to_arrow, to_numpy, true_at
from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.formats.source import Source
from spark_embed.vectors.exchange.rows import (
    BLOCK_VALUES,
    MAX_WORD_BYTES,
    FileRows,
    check_shape,
    in_parallel,
    miscounted,
)
from spark_embed.vectors.word_vectors import WordVectors

HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\n|\Z)")
NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def first_line(text: bytes) -> bytes:
    return text.lstrip().partition(b"\n")[0]


def trailing_numbers(line: bytes) -> int:
    """How many numbers end a line. Its first field is a word even if it reads `2020`."""
    fields = line.split()[:0:-1]
    return next((place for place, field in enumerate(fields) if not NUMBER.fullmatch(field)), len(fields))


def read_rows(source: Source, with_header: bool) -> Iterator[FileRows]:
    url, head = source.url, source.head
    declared, header_lines = None, 0
    if not with_header:
        dim = trailing_numbers(first_line(head))
        if not dim:
            raise SparkEmbedError(
                f"{url} starts with {_quoted(first_line(head))}; "
                "expected `ROWS DIM`, or a word and its numbers, separated by spaces or tabs"
            )
    elif header := HEADER.match(head):
        declared, dim = map(int, header.groups())
        header_lines = 1 + header[0].rstrip().count(b"\n")
    else:
        raise SparkEmbedError(f"{url} does not start with `ROWS DIM`; for a file without it, use --format glove")
    check_shape(url, declared or 0, dim)

    found, last_word = 0, b""
    for rows in in_parallel(lambda block: _parse(url, dim, header_lines, *block), source.line_blocks()):
        if rows.words:
            found, last_word = found + len(rows.words), rows.words[-1]
            yield rows
    # Stanford's GloVe does not count the row that it appends for unknown words.
    if declared is not None and found != declared and (found, last_word) != (declared + 1, b"<unk>"):
        raise miscounted(url, declared, found)


def _parse(url: str, dim: int, header_lines: int, first: int, text: bytes) -> FileRows:
    """The rows in a block of whole lines, which may not be valid UTF-8. `first` is the number of its first line."""
    offsets = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
    lines = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
    lines = pc.ascii_trim_whitespace(lines)
    filled = np.flatnonzero(to_numpy(pc.binary_length(lines)))
    filled = filled[first + filled > header_lines]
    lines = lines if len(filled) == len(lines) else take(lines, filled)
    # Splitting from the right leaves a word such as `. . .` whole.
    fields = pc.ascii_split_whitespace(lines, max_splits=dim, reverse=True)
    words = pc.list_slice(fields, 0, 1).flatten()
    raw_words = words.cast(pa.large_binary()).to_pylist()

    def bad_row(row: int, problem: str) -> SparkEmbedError:
        return SparkEmbedError(f"{url} line {first + filled[row]} {problem}; fix or remove the line")

    widths = to_numpy(pc.list_value_length(fields)) - 1
    for row, word in enumerate(raw_words):
        if len(word) > MAX_WORD_BYTES:
            raise bad_row(row, f"has a word of over {MAX_WORD_BYTES:,} bytes")
        if widths[row] != dim or trailing_numbers(word):
            raise bad_row(row, f"has {widths[row] + trailing_numbers(word)} values after its word instead of {dim}")
    numbers = pc.list_slice(fields, 1).flatten()
    try:
        vectors = to_numpy(numbers.cast(pa.float32())).reshape(-1, dim)
    except (pa.ArrowInvalid, UnicodeDecodeError):
        pattern = f"^(?i:{NUMBER.pattern.decode()})$"
        numbers = numbers.cast(pa.large_binary())
        place = int(true_at(pc.invert(pc.match_substring_regex(numbers, pattern)))[0])
        raise bad_row(place // dim, f"has {_quoted(numbers[place].as_py())} where a number should be") from None
    return FileRows(raw_words, vectors, first + filled, np.zeros(len(filled), np.int64))


def _quoted(text: bytes) -> str:
    return repr(text[:40].decode(errors="replace"))


def write_rows(file: IO[bytes], words: pa.Array, vectors: WordVectors, with_header: bool, precision: str) -> None:
    """Writes each number in the fewest digits that give it back at this precision."""
    nothing, space, newline = strings(["", " ", "\n"])

    def lines(block: tuple[slice, np.ndarray]) -> pa.Buffer:
        span, rows = block
        if precision == "float16":
            numbers = take(_float16_texts(), rows.astype(np.float16).view(np.uint16).ravel())
        else:
            numbers = to_arrow(rows.astype(precision, copy=False)).cast(pa.large_string())
        by_row = pa.LargeListArray.from_arrays(to_arrow(np.arange(len(rows) + 1) * vectors.dim), numbers)
        text = pc.binary_join_element_wise(words[span], space, pc.binary_join(by_row, space), newline, nothing)
        return text.buffers()[2][: pc.sum(pc.binary_length(text)).as_py()]

    if with_header:
        file.write(f"{len(words)} {vectors.dim}\n".encode())
    for text in in_parallel(lines, vectors.blocks(BLOCK_VALUES // vectors.dim)):
        file.write(text)


@cache
def _float16_texts() -> pa.Array:
    return strings(np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(str).tolist())
