"""The table neighbours/METHOD: every word's nearest words, for joins in SQL."""

from functools import partial

import numpy as np

from spark_embed.base.arrow import take
from spark_embed.base.parallel import even_ranges
from spark_embed.steps.step import Job, Step
from spark_embed.store import schemas
from spark_embed.store.manifest import Artifact
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import write_part
from spark_embed.vectors.word_vectors import WordVectors

WORDS_PER_TASK = 20_000


def neighbours_step(method: str) -> Step:
    return Step(partial(_make, method), lambda _: [f"vectors/{method}"], ("neighbours",))


def _make(method: str, job: Job) -> Artifact:
    words = job.made.artifact(f"vectors/{method}").facts["words"]
    ranges = even_ranges(words, job.cluster.width * -(-words // (WORDS_PER_TASK * job.cluster.width)))
    write = partial(_write, job.made, method, job.settings.neighbours, f"{job.folder}/{job.name}")
    job.cluster.map(write, enumerate(ranges))
    return job.artifact([job.name])


def _write(snapshot: Snapshot, method: str, k: int, folder: str, numbered: tuple[int, tuple[int, int]]) -> None:
    vectors, ids = WordVectors.of(snapshot, method), np.arange(*numbered[1])
    nearest, similarities = vectors.nearest(ids, k)
    found = nearest.shape[1]
    words, neighbours = take(vectors.words, np.repeat(ids, found)), take(vectors.words, nearest.ravel())
    ranks = np.tile(np.arange(1, found + 1), len(ids))
    write_part(folder, numbered[0], schemas.NEIGHBOURS, words, ranks, neighbours, similarities.ravel())
