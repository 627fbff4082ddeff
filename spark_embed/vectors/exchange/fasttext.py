"""fastText's .bin: a header, the dictionary, the input matrix (word rows, then bucket rows) and the output matrix.

The file holds raw rows. A word's vector is the mean of its own row and its n-grams' rows.
"""

import codecs
import struct
import tempfile
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
lazy from scipy import sparse

from spark_embed.base.arrow import utf8_strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges
from spark_embed.store.vector_table import NGRAMS_PER_GROUP
from spark_embed.text.formats.source import Source
from spark_embed.text.subwords import ngram_buckets
from spark_embed.vectors.exchange.rows import (
    BLOCK_BYTES,
    BLOCK_VALUES,
    MAX_DIM,
    MAX_WORD_BYTES,
    FileRows,
    Spelling,
    as_utf8,
    check_shape,
)
from spark_embed.vectors.word_vectors import WordVectors

MAGIC = struct.pack("<i", 793712314)
HEADER = struct.Struct("<13id3i2q")
OLD_HEADER = struct.Struct("<12i")  # before the magic number, a file began with the settings from `dim` on
ENTRY = struct.Struct("<qb")  # after a word and a NUL: its count, and 0 for a word or 1 for a label
MATRIX = struct.Struct("<?2q")  # quantised, rows, columns
LINE_END = "</s>"  # a word without n-grams
SUPERVISED = 3
MAX_NGRAM = 100
ENTRIES_PER_BLOCK = 1 << 14


class Header(NamedTuple):
    """In file order. What does not affect look-up defaults to the official skip-gram's setting."""

    version: int = 12
    dim: int = 0
    window: int = 5
    epochs: int = 5
    min_count: int = 5
    negatives: int = 5
    word_ngrams: int = 1
    loss: int = 2
    model: int = 2
    buckets: int = 0
    shortest: int = 0
    longest: int = 0
    rate_update: int = 100
    sample: float = 1e-4
    entries: int = 0
    words: int = 0
    labels: int = 0
    tokens: int = 0
    pruned: int = -1


def check_not_old(url: str, head: bytes) -> None:
    old = Header(0, *OLD_HEADER.unpack(head[: OLD_HEADER.size].ljust(OLD_HEADER.size, b"\0")))
    if 1 <= old.dim <= MAX_DIM and {old.loss, old.model} <= {1, 2, 3} and 0 <= old.longest <= MAX_NGRAM:
        raise SparkEmbedError(
            f"{url} is a fastText .bin in the old layout, from before the magic number; import its .vec file instead"
        )


class Model:
    """A file being read. Word vectors need bucket rows in any order, so the input matrix goes to a temporary file."""

    def __init__(self, source: Source) -> None:
        self._url = url = source.url
        self._encoding = source.settings.encoding
        self._blocks, self._data, self._at = source.raw_blocks(), b"", 0
        if self._read(len(MAGIC), "header") != MAGIC:
            check_not_old(url, source.first_bytes)
            raise SparkEmbedError(f"{url} is not a fastText .bin file; check --format")
        header = Header(*HEADER.unpack(self._read(HEADER.size, "header")))
        check_shape(url, header.words, header.dim)
        if header.version not in (11, 12):
            raise SparkEmbedError(f"{url} has fastText file version {header.version}; import its .vec file instead")
        if header.buckets < 0 or header.entries < header.words or max(header.shortest, header.longest) > MAX_NGRAM:
            raise SparkEmbedError(f"{url} has a damaged fastText header; fetch it again")
        shortest = max(header.shortest, 1)
        ignores_ngrams = (header.version, header.model) == (11, SUPERVISED)  # as the official library does
        self._ngrams = None
        if header.buckets and header.longest >= shortest and not ignores_ngrams:
            self._ngrams = {"shortest": shortest, "longest": header.longest, "buckets": header.buckets}
        self._size, step = header.words, min(BLOCK_VALUES // header.dim, ENTRIES_PER_BLOCK)
        self._dictionary = [self._entries(min(step, header.words - start)) for start in range(0, header.words, step)]
        for _ in range(header.words, header.entries):  # the labels
            self._entry()
        self._matrix = self._input_matrix(header)

    @property
    def ngrams(self) -> dict[str, int] | None:
        """Their shape, if they can serve unknown words. Those are hashed as UTF-8, so other encodings' cannot."""
        return self._ngrams if codecs.lookup(self._encoding or "utf-8").name.startswith("utf-8") else None

    def rows(self) -> Iterator[FileRows]:
        start = 0
        for raw, counts in self._dictionary:
            words, stop = raw.cast(pa.large_binary()).to_pylist(), start + len(raw)
            vectors = np.array(self._matrix[start:stop])
            if self._ngrams:
                offsets, buckets = ngram_buckets(raw, **self._ngrams)
                table = self._matrix[self._size :]
                uses = sparse.csr_array((np.ones(len(buckets), np.float32), buckets, offsets), (len(words), len(table)))
                with np.errstate(all="ignore"):  # a vector that is not finite is refused or skipped later
                    means = (vectors + uses @ table) / (np.diff(offsets) + 1)[:, None].astype(np.float32)
                vectors = np.where(np.array([[word == LINE_END.encode()] for word in words]), vectors, means)
            words = [as_utf8(word, self._encoding) for word in words]
            yield FileRows(words, vectors, np.arange(start, stop) + 1, counts, {})
            start = stop

    def bucket_rows(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(buckets, rows) of the rows that are not all zero."""
        table = self._matrix[self._size :]
        for start in range(0, len(table), NGRAMS_PER_GROUP):
            rows = table[start : start + NGRAMS_PER_GROUP]
            if not np.isfinite(rows).all():
                raise SparkEmbedError(f"{self._url} has n-gram rows that are not finite; train or fetch it again")
            used = np.flatnonzero(rows.any(axis=1))
            if len(used):
                yield (start + used).astype(np.int32), rows[used]

    def _read_ahead(self, part: str) -> None:
        more = next(self._blocks, b"")
        if not more:
            raise SparkEmbedError(f"{self._url} ends within its {part}; fetch it again")
        self._data, self._at = self._data[self._at :] + more, 0

    def _read(self, size: int, part: str) -> bytes:
        while self._at + size > len(self._data):
            self._read_ahead(part)
        self._at += size
        return self._data[self._at - size : self._at]

    def _entries(self, size: int) -> tuple[pa.Array, np.ndarray]:
        """(words, counts). The words are the file's bytes, valid UTF-8 or not."""
        words, counts = zip(*(self._entry() for _ in range(size)), strict=True)
        return utf8_strings(words), np.array(counts, np.int64)

    def _entry(self) -> tuple[bytes, int]:
        while (end := self._data.find(0, self._at, self._at + MAX_WORD_BYTES)) < 0:
            if len(self._data) - self._at > MAX_WORD_BYTES:
                raise SparkEmbedError(f"{self._url} has a word of over {MAX_WORD_BYTES:,} bytes; fetch it again")
            self._read_ahead("dictionary")
        word = self._read(end + 1 - self._at, "dictionary")[:-1]
        return word, ENTRY.unpack(self._read(ENTRY.size, "dictionary"))[0]

    def _input_matrix(self, header: Header) -> np.ndarray:
        quantised, *shape = MATRIX.unpack(self._read(MATRIX.size, "input matrix"))
        if quantised or header.pruned >= 0:
            raise SparkEmbedError(f"{self._url} is a quantised fastText model; import the .bin that it was made from")
        if not header.words or shape != [header.words + header.buckets, header.dim]:
            raise SparkEmbedError(f"{self._url} has a matrix that does not fit its dictionary; fetch it again")
        size = 4 * shape[0] * shape[1]
        with tempfile.TemporaryFile() as copy:
            for start in range(0, size, BLOCK_BYTES):
                copy.write(self._read(min(BLOCK_BYTES, size - start), "input matrix"))
            copy.flush()
            return np.asarray(np.memmap(copy, "<f4", "r", shape=tuple(shape)))


def write_model(file: IO[bytes], words: Spelling, vectors: WordVectors) -> None:
    """Writes a model for look-up. Its output matrix is zero, and only fastText's own vectors bring n-grams."""
    ngrams, dim = vectors.ngrams, vectors.dim

    def counts(span: slice) -> np.ndarray:
        return np.maximum(
            vectors.counts_at(np.arange(span.start, span.stop)), 1
        )  # gensim drops a word whose count is 0

    spans = [slice(*span) for span in even_ranges(len(vectors), -(-len(vectors) // ENTRIES_PER_BLOCK))]
    tokens = sum(int(counts(span).sum()) for span in spans)
    header = Header(dim=dim, entries=len(vectors), words=len(vectors), tokens=tokens)
    if ngrams:
        header = header._replace(buckets=ngrams.buckets, shortest=ngrams.shortest, longest=ngrams.longest)
    file.write(MAGIC + HEADER.pack(*header))
    for span in spans:
        entries = zip(words(span).cast(pa.large_binary()).to_pylist(), counts(span).tolist(), strict=True)
        file.write(b"".join(word + b"\0" + ENTRY.pack(count, 0) for word, count in entries))

    file.write(MATRIX.pack(False, len(vectors) + header.buckets, dim))
    for span, rows in vectors.blocks(BLOCK_VALUES // dim):
        if ngrams:
            sums, sizes, _ = ngrams.sums(words(span))
            is_line_end = np.array([[word == LINE_END] for word in words(span).to_pylist()])
            rows = np.where(is_line_end, rows, rows * (sizes + 1)[:, None] - sums)
        file.write(rows.astype("<f4", copy=False).tobytes())
    _write_scattered(file, header.buckets, dim, ngrams.groups() if ngrams else iter(()))

    file.write(MATRIX.pack(False, len(vectors), dim))
    _write_scattered(file, len(vectors), dim, iter(()))


def _write_scattered(file: IO[bytes], size: int, dim: int, groups: Iterator[tuple[np.ndarray, np.ndarray]]) -> None:
    """Writes a matrix of `size` rows that is zero but for the given (ascending ids, rows)."""
    written, step = 0, BLOCK_VALUES // dim

    def fill(stop: int, ids: np.ndarray, rows: np.ndarray) -> None:
        for start in range(written, stop, step):
            block = np.zeros((min(step, stop - start), dim), "<f4")
            inside = slice(*np.searchsorted(ids, [start, start + step]))
            block[ids[inside] - start] = rows[inside]
            file.write(block.tobytes())

    for ids, rows in groups:
        fill(int(ids[-1]) + 1, ids, rows)
        written = int(ids[-1]) + 1
    fill(size, np.empty(0, np.int64), np.empty((0, dim)))
