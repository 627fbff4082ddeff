"""word2vec binary: the header `ROWS DIM`, then each word, a space and its float32 numbers."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.formats.source import Source
from spark_embed.vectors.exchange.rows import BLOCK_VALUES, MAX_WORD_BYTES, FileRows, check_shape, miscounted
from spark_embed.vectors.exchange.text import HEADER
from spark_embed.vectors.word_vectors import WordVectors


def read_rows(source: Source) -> Iterator[FileRows]:
    url, blocks = source.url, source.raw_blocks()
    data = next(blocks)
    header = HEADER.match(data)
    if not header:
        raise SparkEmbedError(f"{url} does not start with `ROWS DIM`, as word2vec binary does; check --format")
    declared, dim = map(int, header.groups())
    check_shape(url, declared, dim)
    found, at, size = 0, header.end(), 4 * dim
    while True:
        words, numbers = [], []
        while 0 <= (space := data.find(b" ", at, at + MAX_WORD_BYTES)) < len(data) - size:
            words.append(data[at:space].lstrip(b"\n"))  # the C tool ends a row with a newline; gensim does not
            at = space + 1 + size
            numbers.append(data[space + 1 : at])
        if words:
            vectors = np.frombuffer(b"".join(numbers), "<f4").reshape(-1, dim)
            yield FileRows(words, vectors, found + 1 + np.arange(len(words)), np.zeros(len(words), np.int64))
            found += len(words)
        if len(data) - at > MAX_WORD_BYTES + size:
            raise SparkEmbedError(f"{url} row {found + 1} has a word of over {MAX_WORD_BYTES:,} bytes; check --format")
        more = next(blocks, b"")
        data, at = data[at:] + more, 0
        if not more:
            break
    if found != declared or data.strip():
        raise miscounted(url, declared, f"{found} and part of another" if data.strip() else found)


def write_rows(file: IO[bytes], words: pa.Array, vectors: WordVectors) -> None:
    file.write(f"{len(words)} {vectors.dim}\n".encode())
    for span, rows in vectors.blocks(BLOCK_VALUES // vectors.dim):
        pairs = zip(words[span].cast(pa.large_binary()).to_pylist(), rows.astype("<f4", copy=False), strict=True)
        file.write(b"".join(b"%b %b\n" % (word, row.tobytes()) for word, row in pairs))
