"""SVD and GloVe of a vocabulary that is large for the driver, and for a worker."""

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import ours

WORDS, DIM, WORKER_MEGABYTES = 750_000, 300, 512


@corpora.once
def every_word_once(bench, path, words):
    """Each word once, among as many tokens by Zipf's law: the fewest cells that a vocabulary of this size can have."""
    random = np.random.default_rng(0)
    ids = random.permutation(np.concatenate([np.arange(words), random.zipf(1.2, words) % words]))
    path.mkdir(exist_ok=True)
    np.savetxt(path / "part.txt", ids.reshape(-1, corpora.LINE_TOKENS), "w%d")


def large_factors(bench, words=WORDS):
    """With conf/laptop.conf, whose driver has 1 GB. Memory is the same in all rounds, so there are only a few."""
    usual = {"dim": DIM, "min_count": 1, "window": 1, "worker_memory": WORKER_MEGABYTES}
    for method, options in (("svd", {"workers": 2, "svd_tolerance": 0.99}), ("glove", {"epochs": 1})):
        run = ours(
            "run", [every_word_once(bench, words)], bench.store, "spark-submit", method=method, **usual, **options
        )
        vectors = spark_embed.Store(bench.store).vectors(method)
        yield {
            "Job": f"{method}, dim {DIM}, `--worker-memory {WORKER_MEGABYTES}`",
            "Words": vectors.words,
            "Workers": vectors.training.workers,
            "Rounds": vectors.training.rounds,
            "Training s": run.step(f"vectors/{method}"),
            "Largest task MB": run.largest_python,
        }
    bench.new_store()
