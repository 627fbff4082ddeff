"""The table recommendations/MODEL: for each item, those likeliest to follow it."""

from functools import partial

import numpy as np

from spark_embed.base.arrow import take
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.steps.step import Job, Step
from spark_embed.store import schemas
from spark_embed.store.artifacts import Artifact, ContextsArtifact
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import write_part
from spark_embed.vectors.recommender import Recommender

WORDS_PER_TASK = 20_000


def recommendations_step(model: str, settings: Settings) -> Step:
    return Step(partial(_make, model), settings, [f"contexts/{model}"], ("neighbours",))


def _make(model: str, job: Job) -> Artifact:
    words = job.made.result(f"contexts/{model}", ContextsArtifact).words
    write = partial(_write, job.made, model, job.settings.neighbours, f"{job.folder}/{job.name}")
    job.engine.map(write, enumerate(even_ranges(words, -(-words // WORDS_PER_TASK))))
    return Artifact(tables=(job.name,))


def _write(made: Snapshot, model: str, k: int, folder: str, numbered: tuple[int, tuple[int, int]]) -> None:
    recommender, ids = Recommender(made, model), np.arange(*numbered[1])
    offers = recommender.offers(ids, min(k, len(recommender.candidates)))
    rows, ranks = np.nonzero(offers >= 0)
    best = offers[rows, ranks]
    scores = np.einsum("ij,ij->i", recommender.query_rows(ids[rows]), recommender.candidates[best])
    words = take(recommender.words, ids[rows]), take(recommender.words, best)
    write_part(folder, numbered[0], schemas.RECOMMENDATIONS, words[0], ranks + 1, words[1], scores)
