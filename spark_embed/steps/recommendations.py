"""The table recommendations/MODEL: for each item, those likeliest to follow it."""

from functools import partial

import numpy as np

from spark_embed.base.settings import Settings
from spark_embed.steps.matches import RowSource, write_best_matches
from spark_embed.steps.step import Job, Step
from spark_embed.store import schemas
from spark_embed.store.artifacts import Artifact
from spark_embed.store.context_table import ContextTable
from spark_embed.store.tables import write_part


def recommendations_step(model: str, settings: Settings) -> Step:
    return Step(partial(_make, model), settings, [f"contexts/{model}"], ("neighbours", "exact_neighbours"))


def _make(model: str, job: Job) -> Artifact:
    opened = partial(ContextTable, job.made, model)
    about = opened().artifact
    queries = RowSource(about.ends[-1], about.dim + 1, lambda: opened().queries)
    candidates = RowSource(about.candidates, about.dim + 1, lambda: opened().candidates)
    folder = f"{job.folder}/{job.name}"

    def write(number: int, ids: np.ndarray, best: np.ndarray, scores: np.ndarray) -> None:
        table, found = opened(), best.shape[1]
        words, ranks = table.words(np.repeat(ids, found)), np.tile(np.arange(1, found + 1), len(ids))
        write_part(folder, number, schemas.RECOMMENDATIONS, words, ranks, table.words(best.ravel()), scores.ravel())

    write_best_matches(job, queries, candidates, job.settings.neighbours, write, skips_own=True)
    return Artifact(tables=(job.name,))
