"""Keeps what the vectors of --init-from knew: the words that the corpus lacks, and those that it has too rarely."""

import math
from functools import partial

import numpy as np
import pyarrow as pa

from spark_embed.base.parallel import even_ranges
from spark_embed.steps.word_join import NumbersByWord, WordSource, ids_in
from spark_embed.store.vector_table import PART_VALUES, write_vector_part
from spark_embed.train.trainer import Origin, Trainer

PRIOR_COUNT = 100  # a pretrained vector weighs as much as this many occurrences in the corpus


def leaning_on(start: Origin, words: pa.Array, counts: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Each word's trained vector, drawn towards its pretrained one; the fewer its occurrences, the further."""
    ids, rows = start.ids_of(words), trained.copy()
    known = np.flatnonzero(ids >= 0)
    fractions = (PRIOR_COUNT / (PRIOR_COUNT + counts[known, None])).astype(np.float32)
    rows[known] += fractions * (start.vectors().rows(ids[known]) - rows[known])
    return rows


def carry_other_words(trainer: Trainer, start: Origin, first_part: int) -> int:
    """Appends the start's words that the corpus lacks to the table of vectors, with count 0. Returns their number."""
    job, vocabulary, size = trainer.job, trainer.vocabulary, start.artifact.words
    pretrained = WordSource(size, lambda *span: start.vectors().take_words(np.arange(*span)))
    own_ids = ids_in(job, pretrained, WordSource(vocabulary.size, vocabulary.words))
    spans = even_ranges(size, math.ceil(size * start.artifact.dim / PART_VALUES))
    sizes = job.engine.map(lambda span: len(_lacking(own_ids, span)), spans)
    first_ids = np.cumsum([vocabulary.size, *sizes]).tolist()
    parts = [(first_id, span) for first_id, span, lacking in zip(first_ids, spans, sizes, strict=False) if lacking]
    job.engine.map(partial(_write_carried, job.folder, trainer.model, start, own_ids), enumerate(parts, first_part))
    return sum(sizes)


def _lacking(own_ids: NumbersByWord, span: tuple[int, int]) -> np.ndarray:
    return span[0] + np.flatnonzero(own_ids.read(*span) < 0)


def _write_carried(
    folder: str, model: str, start: Origin, own_ids: NumbersByWord, part: tuple[int, tuple[int, tuple[int, int]]]
) -> None:
    number, (first_id, span) = part
    ids, vectors = _lacking(own_ids, span), start.vectors()
    counts = np.zeros(len(ids), np.int64)
    write_vector_part(folder, model, number, first_id, vectors.take_words(ids), counts, vectors.rows(ids))
