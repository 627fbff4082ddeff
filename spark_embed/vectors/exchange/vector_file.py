"""Reads another tool's vector file into tables."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.arrow import utf8_strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.store import schemas
from spark_embed.store.tables import part_writer
from spark_embed.store.vector_table import PART_VALUES, write_vector_part
from spark_embed.text.formats.source import Source, opened
from spark_embed.vectors.exchange import binary, fasttext, text
from spark_embed.vectors.exchange.rows import IMPORT_FORMATS, FileRows
from spark_embed.vectors.exchange.screening import Screen
from spark_embed.vectors.exchange.text_lines import trailing_numbers
from spark_embed.vectors.word_vectors import IMPORTED

VECTORS, NGRAMS = f"vectors/{IMPORTED}", f"ngrams/{IMPORTED}"
FIRST_LINES = 10
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


@dataclass
class Imported:
    format: str
    version: int = 0
    words: int = 0
    dim: int = 0
    repeated: int = 0  # later rows of a word that was already there
    skipped: int = 0  # broken rows, under skip_bad_records
    undecodable: int = 0  # those of them whose word is not in the file's encoding


@dataclass(frozen=True)
class VectorFile:
    """A file of vectors, and how to read it."""

    url: str
    format: str | None = None
    max_words: int | None = None
    skip_bad_records: bool = False
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *IMPORT_FORMATS):
            raise SparkEmbedError(f"--format cannot be {self.format!r}: expected one of {', '.join(IMPORT_FORMATS)}")
        if self.max_words is not None and self.max_words < 1:
            raise SparkEmbedError(f"--max-words cannot be {self.max_words}: expected at least 1")

    def check(self) -> None:
        """Refuses what is plainly no vector file, before a store is made for it."""
        fs, path = files.locate(self.url)
        if not fs.isfile(path):
            raise SparkEmbedError(f"{self.url} is not a file; name a word2vec, GloVe or fastText file")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise SparkEmbedError(f"--encoding cannot be {self.encoding!r}; try latin-1, cp1252 or gbk") from None
        with opened(self.url, Settings(encoding=self.encoding)) as source:
            self.format or _detect(source)

    def write_tables(self, folder: str) -> tuple[Imported, dict[str, int] | None]:
        """Writes the tables of the model `imported`. Also returns the shape of the n-grams, if there are any."""
        with opened(self.url, Settings(encoding=self.encoding)) as source:
            format = self.format or _detect(source)
            rows, ngrams = _read(source, format, folder)
            unit = "line" if format in ("word2vec", "glove") else "row"
            screen = Screen(self.url, unit, self.encoding, self.max_words, self.skip_bad_records)
            dim = _write(folder, screen.passed(rows))
        if not screen.words:
            raise SparkEmbedError(f"{self.url} holds no usable vectors; nothing was imported")
        return Imported(format, 0, screen.words, dim, screen.repeated, screen.skipped, screen.undecodable), ngrams


def _detect(source: Source) -> str:
    url, head = source.url, source.first_bytes
    if not head.strip():
        raise SparkEmbedError(f"{url} is empty; nothing was imported")
    if head.startswith(fasttext.MAGIC):
        return "fasttext"
    if head.startswith(b"PK\x03\x04"):
        raise SparkEmbedError(f"{url} is a zip archive; unpack it and name one of its files")
    if header := text.HEADER.match(head):
        return "word2vec" if _is_text(head[header.end() :], int(header[2])) else "word2vec-bin"
    fasttext.check_not_old(url, head)
    try:
        return "word2vec" if text.HEADER.match(source.head) else "glove"
    except SparkEmbedError:
        raise SparkEmbedError(
            f"{url} is not word2vec, GloVe or fastText vectors; from gensim, write them with save_word2vec_format"
        ) from None


def _is_text(body: bytes, dim: int) -> bool:
    if any(trailing_numbers(line) >= dim for line in body.lstrip().split(b"\n", FIRST_LINES)[:FIRST_LINES]):
        return True
    # A text file whose rows are broken should be refused as text, with a line.
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample := body[:4096])
    except UnicodeDecodeError:
        return False
    return not CONTROL_BYTE.search(sample)


def _read(source: Source, format: str, folder: str) -> tuple[Iterator[FileRows], dict[str, int] | None]:
    """The file's rows. A fastText model's n-grams are written on the way, and their shape is returned."""
    if format == "word2vec-bin":
        return binary.read_rows(source), None
    if format != "fasttext":
        return text.read_rows(source, with_header=format == "word2vec"), None
    model = fasttext.Model(source)
    if not model.ngrams:
        return model.rows(), None
    with part_writer(f"{folder}/{NGRAMS}", 0, schemas.NGRAMS) as append:
        for buckets, rows in model.bucket_rows():
            append(buckets, rows)
    return model.rows(), model.ngrams


def _write(folder: str, blocks: Iterable[FileRows]) -> int:
    """Returns the dimension."""
    first_id = dim = 0
    for number, part in enumerate(_parts(blocks)):
        words, counts, vectors = zip(*part, strict=True)
        matrix = np.vstack(vectors)
        write_vector_part(folder, IMPORTED, number, first_id, pa.concat_arrays(words), np.concatenate(counts), matrix)
        first_id, dim = first_id + len(matrix), matrix.shape[1]
    return dim


def _parts(blocks: Iterable[FileRows]) -> Iterator[list[tuple[pa.Array, np.ndarray, np.ndarray]]]:
    """The (words, counts, vectors) of consecutive blocks, as many as fill a part."""
    part: list[tuple[pa.Array, np.ndarray, np.ndarray]] = []
    values = 0
    for rows in blocks:
        if values and values + rows.vectors.size > PART_VALUES:
            yield part
            part, values = [], 0
        part.append((utf8_strings(rows.words), rows.counts, rows.vectors))
        values += rows.vectors.size
    if part:
        yield part
