"""How far the skip-gram kernel is from the CPU's limit."""

import numba
import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import ours
from benchmarks.peers import timed
from spark_embed.kernels.negative_sampling import Objective, train
from spark_embed.kernels.random import alias_table
from spark_embed.kernels.simd import LANES, aligned_rows, fma, splat, sums, total
from spark_embed.steps.vocabulary import Vocabulary, tokenized_corpus
from spark_embed.store.segments import read_segment
from spark_embed.train.word2vec.working_set import keep_probabilities

REPEATS = 10**8


@numba.njit
def dependent(x):
    value = splat(x)
    for _ in range(REPEATS):
        value = fma(value, x, x)
    return total(value)


@numba.njit
def independent(x, starts):
    values = splat(starts)
    for _ in range(REPEATS):
        values = fma(values, x, x)
    return total(sums(values))


def kernel_limit(bench):
    starts = tuple(map(float, range(12)))
    cycle = min(timed(dependent, 0.5)[1] for _ in range(3)) / REPEATS / 4
    per_multiply_add = min(timed(independent, 0.5, starts)[1] for _ in range(3)) / REPEATS / len(starts) / LANES
    ours("count", [corpora.wiki(bench)], bench.store, tables="vocabulary")
    store = spark_embed.Store(bench.store)
    words, counts, _ = Vocabulary.of(store).read().values()
    tokens = np.concatenate([read_segment(held.name).ids_in(words) for held in tokenized_corpus(store).segments])
    keep, nothing = keep_probabilities(counts, 1e-4, counts.sum(), len(counts)), np.empty(0, np.float32)
    tables = (keep * (2**32 - 1)).astype(np.uint32), alias_table(counts**0.75)
    for dim in (100, 300):
        objective = Objective(
            dim, 5, 5, False, True, *tables, np.empty(0, np.int64), np.empty(0, np.int32), nothing, nothing
        )
        model = aligned_rows(2 * len(words), dim)
        model[len(words) :, :dim] = np.random.default_rng(0).uniform(-1 / dim, 1 / dim, (len(words), dim))
        train(model, tokens[:100_000], objective, 0.05, 0.05, 1, nothing)
        (_, predictions), seconds = timed(train, model, tokens, objective, 0.05, 0.05, 1, nothing)
        steps, least = keep @ counts, predictions * 6 * 3 * dim * per_multiply_add
        yield {
            "Dimension": dim,
            "GHz": f"{1e-9 / cycle:.1f}",
            "Cycles per step": round(seconds / steps / cycle),
            "Cycles at the limit": round(least / steps / cycle),
            "Share of the limit": f"{least / seconds:.0%}",
        }
