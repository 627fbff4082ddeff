"""The table neighbours/MODEL: every word's nearest words, for joins in SQL."""

from functools import partial

import numpy as np

from spark_embed.base.settings import Settings
from spark_embed.steps.matches import RowSource, write_best_matches
from spark_embed.steps.step import Job, Step
from spark_embed.store import schemas
from spark_embed.store.artifacts import Artifact, VectorsArtifact
from spark_embed.store.tables import write_part
from spark_embed.vectors.word_vectors import WordVectors


def neighbours_step(model: str, settings: Settings) -> Step:
    return Step(partial(_make, model), settings, [f"vectors/{model}"], ("neighbours", "exact_neighbours"))


def unit_rows_of(root: str, vectors: VectorsArtifact) -> RowSource:
    return RowSource(vectors.words, vectors.dim, lambda: WordVectors.stored(root, vectors).unit_rows)


def _make(model: str, job: Job) -> Artifact:
    vectors = job.made.vectors(model)
    rows, write = unit_rows_of(job.root, vectors), partial(_write, job.root, vectors, f"{job.folder}/{job.name}")
    write_best_matches(job, rows, rows, job.settings.neighbours, write, skips_own=True)
    return Artifact(tables=(job.name,))


def _write(
    root: str,
    artifact: VectorsArtifact,
    folder: str,
    number: int,
    ids: np.ndarray,
    nearest: np.ndarray,
    cosines: np.ndarray,
) -> None:
    vectors, found = WordVectors.stored(root, artifact), nearest.shape[1]
    words, neighbours = vectors.take_words(np.repeat(ids, found)), vectors.take_words(nearest.ravel())
    ranks = np.tile(np.arange(1, found + 1), len(ids))
    write_part(folder, number, schemas.NEIGHBOURS, words, ranks, neighbours, cosines.ravel())
