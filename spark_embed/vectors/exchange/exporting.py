"""Writes vectors in another tool's format."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from spark_embed.base import files
from spark_embed.base.arrow import index_in, strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors.evaluation import Score, compare_on
from spark_embed.vectors.evaluation_sets import Locations, read_sets
from spark_embed.vectors.exchange import binary, fasttext, spark_ml, text
from spark_embed.vectors.exchange.destination import destination
from spark_embed.vectors.exchange.rows import BLOCK_VALUES, FORMATS, PRECISIONS, Spelling
from spark_embed.vectors.exchange.shrinking import neighbour_overlap, shrunk
from spark_embed.vectors.word_vectors import StoreLike, WordVectors, snapshot_of

TEXT_FORMATS = ("word2vec", "glove")
SEPARATOR = r"[\x00\t-\r ]"  # the formats have no escapes, and their readers end a word at one of these


@dataclass(frozen=True)
class Exported:
    location: str
    words: int
    dim: int
    size: int  # in bytes
    respelled: int  # words whose spaces were replaced
    neighbour_overlap: float | None = None  # None if nothing was made smaller
    scores_before: list[Score] = field(default_factory=list)
    scores_after: list[Score] = field(default_factory=list)


def export_vectors(
    source: StoreLike | WordVectors,
    to: str | os.PathLike[str],
    format: str = "word2vec",
    *,
    method: str | None = None,
    max_words: int | None = None,
    dim: int | None = None,
    precision: str = "float32",
    space_as: str = "_",
    eval_files: Locations = (),
    rating_column: str | None = None,
) -> Exported:
    """Writes a store's vectors, or the given ones, and says what making them smaller has cost."""
    for flag, value, choices in (("--format", format, FORMATS), ("--precision", precision, PRECISIONS)):
        if value not in choices:
            raise SparkEmbedError(f"{flag} cannot be {value!r}: expected one of {', '.join(choices)}")
    if precision != "float32" and format not in TEXT_FORMATS:
        raise SparkEmbedError(f"{format} holds only float32; for {precision} use --format word2vec or glove")
    is_folder = format == "spark-ml"
    url = destination(to, is_folder)
    if isinstance(source, WordVectors):
        full = source
    else:
        store = snapshot_of(source)
        full, rating_column = WordVectors.of(store, method), rating_column or store.settings.rating_column
    sets = read_sets(eval_files, rating_column)
    vectors = shrunk(full, max_words, dim, precision)

    if is_folder:
        respelled = 0
        spark_ml.write_model(url, vectors)
    else:
        words, respelled = _without_spaces(vectors, space_as)
        with _compressing(url) as file:
            if format in TEXT_FORMATS:
                text.write_rows(file, words, vectors, format == "word2vec", precision)
            else:
                (fasttext.write_model if format == "fasttext" else binary.write_rows)(file, words, vectors)
    before, after = compare_on([full, vectors], sets)
    overlap = None if vectors is full else neighbour_overlap(full, vectors)
    fs, path = files.locate(url)
    return Exported(url, len(vectors), vectors.dim, fs.du(path), respelled, overlap, before, after)


def _without_spaces(vectors: WordVectors, space_as: str) -> tuple[Spelling, int]:
    """How the file spells words, and how many that changes."""
    if not space_as or re.search(SEPARATOR, space_as):
        raise SparkEmbedError(f"--space-as cannot be {space_as!r}: expected some text without a space")
    unfit, replacement = f"{SEPARATOR}|^$", space_as.replace("\\", "\\\\")
    step, olds, news, are_known = BLOCK_VALUES // vectors.dim, [], [], []
    for start in range(0, len(vectors), step):
        words = vectors.take_words(np.arange(start, min(start + step, len(vectors))))
        olds.append(words.filter(pc.match_substring_regex(words, unfit)))
        news.append(pc.replace_substring_regex(olds[-1], unfit, replacement))
        are_known.append(vectors.ids(news[-1]) >= 0)
    old, new = (pa.concat_arrays([strings([]), *each]) for each in (olds, news))
    if len(old) and len(
        clashes := np.flatnonzero(np.concatenate(are_known) | (index_in(new, new) != np.arange(len(new))))
    ):
        raise SparkEmbedError(
            f"this format has no spaces in words, and {old[clashes[0]].as_py()!r} would merge with "
            f"{new[clashes[0]].as_py()!r}; give --space-as another character"
        )

    def spelling(span: slice) -> pa.Array:
        words = vectors.take_words(np.arange(span.start, span.stop))
        return pc.replace_substring_regex(words, unfit, replacement) if len(old) else words

    return spelling, len(old)


@contextlib.contextmanager
def _compressing(url: str) -> Iterator[IO[bytes]]:
    suffix: Any = url.rpartition(".")[2].lower()
    with files.writing(url) as file:
        if suffix not in ("gz", "bz2", "xz", "zst"):
            yield file
            return
        with xopen(file, "wb", format=suffix, threads=0) as compressed:
            yield compressed
