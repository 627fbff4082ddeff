"""Brings another tool's vector file into a store, as the method `imported`."""

import codecs
import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from spark_embed import files
from spark_embed.arrow import strings
from spark_embed.errors import SparkEmbedError
from spark_embed.settings import Settings
from spark_embed.store import schemas
from spark_embed.store.cleaning import no_changes
from spark_embed.store.manifest import Artifact
from spark_embed.store.tables import part_writer
from spark_embed.store.vector_table import PART_VALUES, write_vector_part
from spark_embed.store.writer import Writer
from spark_embed.text.decoding import utf8_blocks
from spark_embed.text.formats.source import Source, opened
from spark_embed.vectors.exchange import binary, fasttext, text
from spark_embed.vectors.exchange.rows import IMPORT_FORMATS, Rows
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


def import_vectors(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    max_words: int | None = None,
    skip_bad_records: bool = False,
) -> Imported:
    """Publishes a version of the store `out`, which may be new, with the file's vectors beside its other tables."""
    url, root = files.absolute(file), files.absolute(out)
    if format not in (None, *IMPORT_FORMATS):
        raise SparkEmbedError(f"--format cannot be {format!r}: expected one of {', '.join(IMPORT_FORMATS)}")
    if max_words is not None and max_words < 1:
        raise SparkEmbedError(f"--max-words cannot be {max_words}: expected at least 1")
    fs, path = files.locate(url)
    if not fs.isfile(path):
        raise SparkEmbedError(f"{url} is not a file; name a word2vec, GloVe or fastText file")
    with opened(url, Settings()) as source, contextlib.ExitStack() as stack:
        result = Imported(format or _detect(url, source.first_bytes))
        writer = stack.enter_context(Writer(root))
        place = writer.new_folder(VECTORS)
        folder = f"{root}/{place}"
        try:
            rows, facts = _read(source, result.format, folder)
            _write(folder, _checked(rows, url, result, max_words, skip_bad_records))
            if not result.words:
                raise SparkEmbedError(f"{url} holds no usable vectors; nothing was imported")
        except BaseException:
            files.remove(folder)
            raise
        artifact = Artifact(
            folder=place,
            basis={"file": url, "format": result.format},
            tables=(VECTORS, NGRAMS) if facts else (VECTORS,),
            facts={"dim": result.dim, "words": result.words, **facts},
        )
        version = writer.current.version
        artifacts = version.artifacts | {VECTORS: artifact}
        if "changes" in artifacts:
            artifacts["changes"] = no_changes(writer)
        result.version = writer.publish(msgspec.structs.replace(version, artifacts=artifacts), ends_run=False)
    return result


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


def _read(source: Source, format: str, folder: str) -> tuple[Iterator[Rows], dict[str, Any]]:
    """The file's rows. A fastText model's n-grams are written on the way, and described by the facts."""
    if format == "word2vec-bin":
        return binary.read_rows(source), {}
    if format != "fasttext":
        return text.read_rows(source, with_header=format == "word2vec"), {}
    model = fasttext.Model(source)
    if not model.ngrams:
        return model.rows(), {}
    with part_writer(f"{folder}/{NGRAMS}", 0, schemas.NGRAMS) as append:
        for buckets, rows in model.bucket_rows():
            append(buckets, rows)
    return model.rows(), {"ngrams": model.ngrams}


def _checked(blocks: Iterable[Rows], url: str, result: Imported, limit: int | None, skip: bool) -> Iterator[Rows]:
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
            yield Rows([rows.words[row] for row in kept], rows.vectors[kept], rows.places[kept], rows.counts[kept])
        if len(seen) == limit:
            return


def _word_problem(word: bytes) -> str | None:
    try:
        return None if word.decode() else "has no word"
    except UnicodeDecodeError:
        return f"has a word that is not UTF-8, {word[:40]!r}"


def _write(folder: str, blocks: Iterable[Rows]) -> None:
    first_id = 0
    for number, part in enumerate(_parts(blocks)):
        words = strings(word.decode() for rows in part for word in rows.words)
        counts = np.concatenate([rows.counts for rows in part])
        write_vector_part(folder, IMPORTED, number, first_id, words, counts, np.vstack([rows.vectors for rows in part]))
        first_id += len(words)


def _parts(blocks: Iterable[Rows]) -> Iterator[list[Rows]]:
    part: list[Rows] = []
    for rows in blocks:
        if part and sum(held.vectors.size for held in (*part, rows)) > PART_VALUES:
            yield part
            part = []
        part.append(rows)
    if part:
        yield part
