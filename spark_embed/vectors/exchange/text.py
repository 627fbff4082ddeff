"""word2vec text and GloVe text: a word and its numbers on each line. Only word2vec has the header `ROWS DIM`."""

import itertools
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
    BLOCK_BYTES,
    BLOCK_VALUES,
    MAX_WORD_BYTES,
    FileRows,
    Spelling,
    check_shape,
    in_parallel,
    miscounted,
)
from spark_embed.vectors.exchange.text_lines import (
    NUMBER,
    BrokenLine,
    Layout,
    excerpt,
    lacks_words,
    usual_dim,
    word_and_values,
)
from spark_embed.vectors.word_vectors import WordVectors

HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\n|\Z)")
SAMPLED_LINES = 200
ONE_NUMBER = f"^(?i:{NUMBER.pattern.decode()})$"
ENDS_IN_NUMBER = rf"[\t-\r ](?i:{NUMBER.pattern.decode()})$"


def read_rows(source: Source, with_header: bool) -> Iterator[FileRows]:
    url, blocks = source.url, source.line_blocks()
    opening, sample = _opening(blocks)
    declared = None
    if not with_header:
        dim = usual_dim([line for _, line in sample])
        if not dim:
            raise SparkEmbedError(
                f"{url} starts with {excerpt(sample[0][1] if sample else b'')}; "
                "expected `ROWS DIM`, or a word and its numbers, separated by spaces or tabs"
            )
        if lacks_words([line for _, line in sample]):
            raise SparkEmbedError(f"{url} holds numbers but no words; start each line with its word")
    elif sample and (header := HEADER.match(sample[0][1])):
        declared, dim = map(int, header.groups())
    else:
        raise SparkEmbedError(f"{url} does not start with `ROWS DIM`; for a file without it, use --format glove")
    check_shape(url, declared or 0, dim)
    layout = Layout.of([line for _, line in sample[with_header:]], dim)
    headers = with_header + layout.has_column_names
    _check_most_fit(url, sample[headers:], dim)

    found, last_word, last_header = 0, b"", sample[headers - 1][0] if headers else 0
    for rows in in_parallel(lambda block: _parse(dim, layout, last_header, *block), itertools.chain(opening, blocks)):
        if rows.words:
            found, last_word = found + len(rows.words), rows.words[-1]
            yield rows
    # Stanford's GloVe does not count the row that it appends for unknown words.
    if declared is not None and found != declared and (found, last_word) != (declared + 1, b"<unk>"):
        raise miscounted(url, declared, found)


def _opening(blocks: Iterator[tuple[int, bytes]]) -> tuple[list[tuple[int, bytes]], list[tuple[int, bytes]]]:
    """The first blocks, and their first lines that are not blank, with their numbers."""
    opening, sample = [], []
    for first, text in blocks:
        opening.append((first, text))
        sample += [(number, line) for number, line in enumerate(text.split(b"\n"), first) if line.strip()]
        if len(sample) >= SAMPLED_LINES or sum(len(block) for _, block in opening) > BLOCK_BYTES:
            break
    return opening, sample[:SAMPLED_LINES]


def _check_most_fit(url: str, sample: list[tuple[int, bytes]], dim: int) -> None:
    """If most lines are broken, the layout is another, and the few that seem sound are misread."""
    problems = []
    for number, line in sample:
        try:
            word_and_values(line, dim)
        except BrokenLine as problem:
            problems.append(f"line {number} {problem}")
    if 2 * len(problems) > len(sample):
        raise SparkEmbedError(f"{url} {problems[0]}, and most lines are broken; check its header, and --format")


def _parse(dim: int, layout: Layout, last_header: int, first: int, text: bytes) -> FileRows:
    """The rows in a block of whole lines, which may not be valid UTF-8. `first` is the number of its first line."""
    offsets = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
    lines = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
    lines = pc.ascii_trim_whitespace(lines)
    filled = np.flatnonzero(to_numpy(pc.binary_length(lines)))
    filled = filled[first + filled > last_header]
    words, vectors, unusual = _plain_rows(lines if len(filled) == len(lines) else take(lines, filled), dim)
    problems = {}
    for row in unusual.tolist():
        try:
            words[row], values = word_and_values(text[offsets[filled[row]] : offsets[filled[row] + 1]], dim)
        except BrokenLine as problem:
            problems[row] = str(problem)
        else:
            with np.errstate(over="ignore"):  # refused later, as not finite
                vectors[row] = values
    return FileRows(list(map(layout.bare, words)), vectors, first + filled, np.zeros(len(filled), np.int64), problems)


def _plain_rows(lines: pa.Array, dim: int) -> tuple[list[bytes], np.ndarray, np.ndarray]:
    """(words, vectors, the rows that this leaves to `word_and_values`), for a whole block at once."""
    # Splitting from the right leaves a word such as `. . .` whole.
    fields = pc.ascii_split_whitespace(lines, max_splits=dim, reverse=True)
    words = pc.list_slice(fields, 0, 1).flatten().cast(pa.large_binary())
    is_plain = (to_numpy(pc.list_value_length(fields)) > dim) & (to_numpy(pc.binary_length(words)) <= MAX_WORD_BYTES)
    is_plain[true_at(pc.match_substring_regex(words, ENDS_IN_NUMBER))] = False

    def numbers() -> pa.Array:
        return pc.list_slice(fields if is_plain.all() else take(fields, np.flatnonzero(is_plain)), 1).flatten()

    try:
        values = numbers().cast(pa.float32())
    except pa.ArrowInvalid, UnicodeDecodeError:
        others = true_at(pc.invert(pc.match_substring_regex(numbers().cast(pa.large_binary()), ONE_NUMBER)))
        is_plain[np.flatnonzero(is_plain)[others // dim]] = False
        values = numbers().cast(pa.float32())
    vectors = np.zeros((len(lines), dim), np.float32)
    vectors[is_plain] = to_numpy(values).reshape(-1, dim)
    return words.to_pylist(), vectors, np.flatnonzero(~is_plain)


def write_rows(file: IO[bytes], words: Spelling, vectors: WordVectors, with_header: bool, precision: str) -> None:
    """Writes each number in the fewest digits that give it back at this precision."""
    nothing, space, newline = strings(["", " ", "\n"])

    def lines(block: tuple[slice, np.ndarray]) -> pa.Buffer:
        span, rows = block
        if precision == "float16":
            numbers = take(_float16_texts(), rows.astype(np.float16).view(np.uint16).ravel())
        else:
            numbers = to_arrow(rows.astype(precision, copy=False)).cast(pa.large_string())
        by_row = pa.LargeListArray.from_arrays(to_arrow(np.arange(len(rows) + 1) * vectors.dim), numbers)
        text = pc.binary_join_element_wise(words(span), space, pc.binary_join(by_row, space), newline, nothing)
        return text.buffers()[2][: pc.sum(pc.binary_length(text)).as_py()]

    if with_header:
        file.write(f"{len(vectors)} {vectors.dim}\n".encode())
    for text in in_parallel(lines, vectors.blocks(BLOCK_VALUES // vectors.dim)):
        file.write(text)


@cache
def _float16_texts() -> pa.Array:
    return strings(np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(str).tolist())
