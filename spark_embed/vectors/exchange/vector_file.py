"""Reads another tool's vector file into tables."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from spark_embed.base import files
from spark_embed.base.arrow import strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.store import schemas
from spark_embed.store.tables import part_writer
from spark_embed.store.vector_table import PART_VALUES, write_vector_part
from spark_embed.text.decoding import utf8_blocks
from spark_embed.text.formats.source import Source, opened
from spark_embed.vectors.exchange import binary, fasttext, text
from spark_embed.vectors.exchange.rows import IMPORT_FORMATS, FileRows
from spark_embed.vectors.word_vectors import IMPORTED

VECTORS, NGRAMS = f"vectors/{IMPORTED}", f"ngrams/{IMPORTED}"
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


@dataclass
class Imported:
    format: str
    version: int = 0
    words: int = 0
    dim: int = 0
    repeated: int = 0  # later rows of a word that was already there
    skipped: int = 0  # broken rows, under skip_bad_records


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
        with opened(self.url, Settings(encoding=self.encoding)) as source:
            self.format or _detect(self.url, source.first_bytes)

    def write_tables(self, folder: str) -> tuple[Imported, dict[str, int] | None]:
        """Writes the tables of the model `imported`. Also returns the shape of the n-grams, if there are any."""
        with opened(self.url, Settings(encoding=self.encoding)) as source:
            result = Imported(self.format or _detect(self.url, source.first_bytes))
            rows, ngrams = _read(source, result.format, folder)
            _write(folder, _checked(rows, self.url, result, self.max_words, self.skip_bad_records))
        if not result.words:
            raise SparkEmbedError(f"{self.url} holds no usable vectors; nothing was imported")
        return result, ngrams


def _detect(url: str, head: bytes) -> str:
    if not head.strip():
        raise SparkEmbedError(f"{url} is empty; nothing was imported")
    if head.startswith(fasttext.MAGIC):
        return "fasttext"
    if head.startswith(b"PK\x03\x04"):
        raise SparkEmbedError(f"{url} is a zip archive; unpack it and name one of its files")
    head = next(utf8_blocks([head], None), b"")
    header = text.HEADER.match(head)
    if not header and b"\0" in head[:4096]:
        raise SparkEmbedError(
            f"{url} is not word2vec, GloVe or fastText vectors; from gensim, write them with save_word2vec_format"
        )
    if not header:
        return "glove"
    dim, body = int(header[2]), head[header.end() :]
    if text.trailing_numbers(text.first_line(body)) >= dim:
        return "word2vec"
    # A text file whose first row is broken should be refused as text, with its line.
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample := body[:4096])
    except UnicodeDecodeError:
        return "word2vec-bin"
    return "word2vec-bin" if CONTROL_BYTE.search(sample) else "word2vec"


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


def _checked(
    blocks: Iterable[FileRows], url: str, result: Imported, limit: int | None, skip: bool
) -> Iterator[FileRows]:
    """The sound rows, a word's first one only. Counts them, and the others, in `result`."""
    seen: set[bytes] = set()
    unit = "line" if result.format in ("word2vec", "glove") else "row"
    for rows in blocks:
        with np.errstate(all="ignore"):
            finite = np.isfinite(np.einsum("ij,ij->i", rows.vectors, rows.vectors)).tolist()
        kept = []
        for row, word in enumerate(rows.words):
            if len(seen) == limit:
                break
            problem = _word_problem(word) if finite[row] else "has a value that is not finite, or too large"
            if problem and not skip:
                raise SparkEmbedError(f"{url} {unit} {rows.places[row]} {problem}; fix it, or use --skip-bad-records")
            if problem:
                result.skipped += 1
            elif word in seen:
                result.repeated += 1
            else:
                seen.add(word)
                kept.append(row)
        result.words, result.dim = len(seen), rows.vectors.shape[1]
        if kept:
            yield FileRows([rows.words[row] for row in kept], rows.vectors[kept], rows.places[kept], rows.counts[kept])
        if len(seen) == limit:
            return


def _word_problem(word: bytes) -> str | None:
    try:
        return None if word.decode() else "has no word"
    except UnicodeDecodeError:
        return f"has a word that is not UTF-8, {word[:40]!r}"


def _write(folder: str, blocks: Iterable[FileRows]) -> None:
    first_id = 0
    for number, part in enumerate(_parts(blocks)):
        words = strings(word.decode() for rows in part for word in rows.words)
        counts = np.concatenate([rows.counts for rows in part])
        write_vector_part(folder, IMPORTED, number, first_id, words, counts, np.vstack([rows.vectors for rows in part]))
        first_id += len(words)


def _parts(blocks: Iterable[FileRows]) -> Iterator[list[FileRows]]:
    part: list[FileRows] = []
    for rows in blocks:
        if part and sum(held.vectors.size for held in (*part, rows)) > PART_VALUES:
            yield part
            part = []
        part.append(rows)
    if part:
        yield part
