"""word2vec binary: the header `ROWS DIM`, then each word, a space and its float32 numbers."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.formats.source import Source
from spark_embed.vectors.exchange.rows import (
    BLOCK_VALUES,
    MAX_WORD_BYTES,
    FileRows,
    Spelling,
    as_utf8,
    check_shape,
    miscounted,
)
from spark_embed.vectors.exchange.text import HEADER
from spark_embed.vectors.word_vectors import WordVectors

MAX_TAIL_BYTES = 1024  # of a word after its first space
MORE_WORD = re.compile(rb"[^\x00-\x20]{0,%d} " % MAX_TAIL_BYTES)
TEXT = re.compile(rb"[^\x00-\x1f]*")
NEXT_WORD = re.compile(rb"\n*([^\x00-\x20]*)(?: |\Z)")
SMALLEST, LARGEST = 2.0**-40, 2.0**24


def read_rows(source: Source) -> Iterator[FileRows]:
    url, encoding, blocks = source.url, source.settings.encoding, source.raw_blocks()
    data = next(blocks)
    header = HEADER.match(data)
    if not header:
        raise SparkEmbedError(f"{url} does not start with `ROWS DIM`, as word2vec binary does; check --format")
    declared, dim = map(int, header.groups())
    check_shape(url, declared, dim)
    found, at, size, more = 0, header.end(), 4 * dim, data
    while more:
        more = next(blocks, b"")
        data, at = data[at:] + more, 0
        # A row is judged by the word after it too, so the last ones wait for the next block.
        stop = len(data) - size - (MAX_TAIL_BYTES + MAX_WORD_BYTES if more else 0)
        words, numbers, ends = [], [], []
        while 0 <= (space := data.find(b" ", at, at + MAX_WORD_BYTES)) < stop:
            if MORE_WORD.match(data, space + 1):
                space = _end_of_word(data, space, dim, encoding)
            words.append(as_utf8(data[at:space].lstrip(b"\n"), encoding))  # the C tool ends a row with a newline
            at = space + 1 + size
            numbers.append(data[space + 1 : at])
            ends.append(at)
        vectors = np.frombuffer(b"".join(numbers), "<f4").reshape(-1, dim)
        for row in np.flatnonzero(~_are_plausible(vectors)).tolist():
            if not _word_follows(data, ends[row], encoding):
                raise SparkEmbedError(
                    f"{url} row {found + row + 1} is not a word and {dim} numbers, and the rows are out of step "
                    "from there; fetch it again, or save it as text"
                )
        yield FileRows(words, vectors, found + 1 + np.arange(len(words)), np.zeros(len(words), np.int64), {})
        found += len(words)
        if space < 0 and len(data) - at > MAX_WORD_BYTES:
            raise SparkEmbedError(f"{url} row {found + 1} has a word of over {MAX_WORD_BYTES:,} bytes; check --format")
    if found != declared or data[at:].strip():
        raise miscounted(url, declared, f"{found} and part of another" if data[at:].strip() else found)


def _end_of_word(data: bytes, first: int, dim: int, encoding: str | None) -> int:
    """The space at which the numbers begin. The format has no escapes, and gensim writes a key `new car` as it is.

    A vector's first bytes may look like more text too. But text read as float32, and floats read from the wrong
    byte, are absurdly large or small.
    """
    text = TEXT.match(data, first, min(first + MAX_TAIL_BYTES, len(data) - 4 * dim))
    spaces = [first + space.start() for space in re.finditer(b" ", text[0] if text else b"")]
    spaces = [space for space in spaces if _decodes(data[first:space], encoding)]
    sound = [space for space in spaces if _are_plausible(np.frombuffer(data, "<f4", dim, space + 1))]
    return max(sound, key=lambda space: _word_follows(data, space + 1 + 4 * dim, encoding), default=first)


def _are_plausible(vectors: np.ndarray) -> np.ndarray:
    """What is not finite passes here, and is refused later with its own message."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(vectors)
        return ~(((sizes > 0) & (sizes < SMALLEST)) | ((sizes > LARGEST) & (sizes < np.inf))).any(axis=-1)


def _word_follows(data: bytes, at: int, encoding: str | None) -> bool:
    word = NEXT_WORD.match(data, at)
    return word is not None and _decodes(word[1], encoding)


def _decodes(text: bytes, encoding: str | None) -> bool:
    return "\ufffd" not in text.decode(encoding or "utf-8", "replace")


def write_rows(file: IO[bytes], words: Spelling, vectors: WordVectors) -> None:
    file.write(f"{len(vectors)} {vectors.dim}\n".encode())
    for span, rows in vectors.blocks(BLOCK_VALUES // vectors.dim):
        pairs = zip(words(span).cast(pa.large_binary()).to_pylist(), rows.astype("<f4", copy=False), strict=True)
        file.write(b"".join(b"%b %b\n" % (word, row.tobytes()) for word, row in pairs))
