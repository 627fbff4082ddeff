"""How far the skip-gram kernel is from the CPU's limit, and what a second thread adds."""

import numba
import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import ours
from benchmarks.peers import timed
from spark_embed.base.parallel import in_threads
from spark_embed.kernels.hot_rows import NO_HOT_ROWS, hot_rows
from spark_embed.kernels.lines import gather_lines, line_spans
from spark_embed.kernels.negative_sampling import Objective, train
from spark_embed.kernels.random import alias_table
from spark_embed.kernels.simd import LANES, aligned_rows, fma, splat, sums, total
from spark_embed.steps.vocabulary import Vocabulary, tokenized_corpus
from spark_embed.store.segments import read_segment
from spark_embed.train.word2vec.working_set import keep_probabilities

REPEATS, THREAD_RUNS = 10**8, 10
NOTHING = np.empty(0, np.float32)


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


def _wiki(bench):
    """Its tokens, and its words' counts and chances to be kept."""
    ours("count", [corpora.wiki(bench)], bench.store, tables="vocabulary")
    store = spark_embed.Store(bench.store)
    words, counts, _ = Vocabulary.of(store).read().values()
    tokens = np.concatenate([read_segment(held.name).ids_in(words) for held in tokenized_corpus(store).segments])
    return tokens, counts, keep_probabilities(counts, 1e-4, counts.sum(), len(counts))


def _trainer(counts, keep, dim):
    """Trains a new model on some pieces of text. Threads have the hot rows that a run of five epochs gives them."""
    tables = (keep * (2**32 - 1)).astype(np.uint32), alias_table(counts**0.75)
    objective = Objective(dim, 5, 5, False, True, *tables, np.empty(0, np.int64), np.empty(0, np.int32), *[NOTHING] * 2)
    model = aligned_rows(2 * len(counts), dim)
    model[len(counts) :, :dim] = np.random.default_rng(0).uniform(-1 / dim, 1 / dim, (len(counts), dim))

    def train_on(pieces, threads=1, copies=True):
        hot = NO_HOT_ROWS
        if threads > 1 and copies:
            hot = hot_rows(model, objective, np.concatenate(pieces[:2]), threads, len(pieces[0]), 5 * counts.sum())
        return in_threads(
            lambda tokens: train(model, tokens, objective, 0.05, 0.05, int(tokens.sum()), NOTHING, hot), pieces, threads
        )

    train_on([np.zeros(2, np.int32)] * 2, 2)  # loads the kernels
    return train_on


def kernel_limit(bench):
    starts = tuple(map(float, range(12)))
    cycle = min(timed(dependent, 0.5)[1] for _ in range(3)) / REPEATS / 4
    per_multiply_add = min(timed(independent, 0.5, starts)[1] for _ in range(3)) / REPEATS / len(starts) / LANES
    tokens, counts, keep = _wiki(bench)
    for dim in (100, 300):
        [(_, predictions)], seconds = timed(_trainer(counts, keep, dim), [tokens])
        steps, least = keep @ counts, predictions * 6 * 3 * dim * per_multiply_add
        yield {
            "Dimension": dim,
            "GHz": f"{1e-9 / cycle:.1f}",
            "Cycles per step": round(seconds / steps / cycle),
            "Cycles at the limit": round(least / steps / cycle),
            "Share of the limit": f"{least / seconds:.0%}",
        }


def two_threads(bench):
    """An epoch of wiki, with its lines mixed as in training, on one thread and on two, in turn."""
    tokens, counts, keep = _wiki(bench)
    mixed = gather_lines(tokens, line_spans(tokens), 1, 1)[0]
    pieces, trainers = np.array_split(mixed, 128), [_trainer(counts, keep, 100) for _ in range(2)]
    ways = {
        "copy the hot rows, as in training": lambda: trainers[0](pieces, 2),
        "share all rows": lambda: trainers[0](pieces, 2, copies=False),
        "have a model each": lambda: in_threads(lambda own: trainers[own](pieces[own::2]), range(2), 2),
    }
    seconds = np.array(
        [[timed(way)[1] for way in (lambda: trainers[0](pieces), *ways.values())] for _ in range(THREAD_RUNS)]
    )
    for name, gains in zip(ways, seconds[:, 0] / seconds[:, 1:].T, strict=True):
        named = zip(("Least gain", "Median gain", "Greatest gain"), np.percentile(gains, [0, 50, 100]), strict=True)
        yield {"The threads": name, "Runs": THREAD_RUNS} | {column: f"{gain:.2f}x" for column, gain in named}
