"""The neighbour table of a large vocabulary: the approximate search beside the exact one."""

import shutil
from dataclasses import replace

import numpy as np

from benchmarks.measure import times
from benchmarks.peers import timed
from spark_embed.base.arrow import strings, to_arrow
from spark_embed.base.parallel import even_ranges
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.engine.tasks import one_blas_thread
from spark_embed.steps import matches
from spark_embed.steps.neighbours import unit_rows_of
from spark_embed.store.artifacts import VectorsArtifact
from spark_embed.store.vector_table import PART_VALUES, write_vector_part

DIM, NEIGHBOURS = 64, 10
WORDS_PER_GROUP, GROUPS_PER_TOPIC = 20, 100
SAMPLED_WORDS = 4096


def generated_table(root, words):
    """A word is the sum of four equally long random vectors: of all words, its topic, its group, and its own."""
    random, groups = np.random.default_rng(0), words // WORDS_PER_GROUP
    topics = random.standard_normal((groups // GROUPS_PER_TOPIC, DIM), "f4") + random.standard_normal(DIM, "f4")
    centres = topics[random.integers(len(topics), size=groups)] + random.standard_normal((groups, DIM), "f4")
    for number, (start, stop) in enumerate(even_ranges(words, -(-words * DIM // PART_VALUES))):
        ids = np.arange(start, stop)
        rows = centres[random.integers(groups, size=len(ids))] + random.standard_normal((len(ids), DIM), "f4")
        write_vector_part(f"{root}/table", "generated", number, start, strings(to_arrow(ids)), ids, rows)
    return VectorsArtifact(folder="table", model="generated", dim=DIM, words=words)


def neighbour_table(bench, words=2_000_000):
    """On one thread. The index is built and tuned in full; both searches are projected from the same sample."""
    root = str(bench.new_store())
    yield compared_searches(unit_rows_of(root, generated_table(root, words)), f"{root}/index")
    shutil.rmtree(root)


def compared_searches(rows, folder):
    exact = matches.Search(rows, rows, NEIGHBOURS, skips_own=True)
    sample = np.sort(np.random.default_rng(1).choice(rows.size, SAMPLED_WORDS, replace=False))
    with one_blas_thread():
        indexes, building = timed(lambda: matches.write_indexes(InProcessEngine(), rows, folder))
        (search, printed), tuning = timed(lambda: matches.tuned(replace(exact, indexes=indexes)))
        (found, _), searching = timed(lambda: search(sample))
        (truth, _), comparing = timed(lambda: exact(sample))
    scale = rows.size / len(sample)
    seconds = building + tuning + searching * scale
    return {
        "Words": rows.size,
        "Index and tuning s": building + tuning,
        "Approximate s, projected": seconds,
        "Exact s, projected": comparing * scale,
        "Faster": times(comparing * scale, seconds),
        "Recall printed": printed,
        "Recall on other words": float((truth[:, :, None] == found[:, None, :]).any(axis=2).mean()),
    }
