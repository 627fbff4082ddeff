"""The table neighbours/MODEL: every word's nearest words, for joins in SQL."""

from functools import partial

import numpy as np

from spark_embed.base.arrow import take
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.steps.step import Job, Step
from spark_embed.store import schemas
from spark_embed.store.artifacts import Artifact
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import write_part
from spark_embed.vectors.word_vectors import WordVectors

WORDS_PER_TASK = 20_000


def neighbours_step(model: str, settings: Settings) -> Step:
    return Step(partial(_make, model), settings, [f"vectors/{model}"], ("neighbours",))


def _make(model: str, job: Job) -> Artifact:
    words = job.made.vectors(model).words
    ranges = even_ranges(words, job.engine.width * -(-words // (WORDS_PER_TASK * job.engine.width)))
    write = partial(_write, job.made, model, job.settings.neighbours, f"{job.folder}/{job.name}")
    job.engine.map(write, enumerate(ranges))
    return Artifact(tables=(job.name,))


def _write(snapshot: Snapshot, model: str, k: int, folder: str, numbered: tuple[int, tuple[int, int]]) -> None:
    vectors, ids = WordVectors.of(snapshot, model), np.arange(*numbered[1])
    nearest, similarities = vectors.nearest(ids, k)
    found = nearest.shape[1]
    words, neighbours = take(vectors.words, np.repeat(ids, found)), take(vectors.words, nearest.ravel())
    ranks = np.tile(np.arange(1, found + 1), len(ids))
    write_part(folder, numbered[0], schemas.NEIGHBOURS, words, ranks, neighbours, similarities.ravel())
