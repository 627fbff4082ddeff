"""Quality against the number of workers. These rows are not timings."""

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import copy_store, peer, quality
from spark_embed.engine.session import local_session

COUNTS = (1, 2, 8, 32, 128)


def series(bench, label, corpus, counts=COUNTS, **options):
    """Each figure is the mean over --seeds."""
    spark, base = local_session(), bench.work / f"counted-{corpus.name}"
    tables = "cooccurrence" if options["method"] == "glove" else "vocabulary"
    spark_embed.count(corpus, base, spark=spark, tables=tables, quiet=True)

    def score(workers, seed):
        spark_embed.train_store(
            copy_store(base, bench.store), spark=spark, workers=workers, seed=seed, quiet=True, **options
        )
        return quality(bench.store, bench)

    counts = [workers for workers in counts if workers in (bench.workers or COUNTS)]
    scores = {str(workers): np.mean([score(workers, seed + 1) for seed in range(bench.seeds)]) for workers in counts}
    row = {"Job": label, "Seeds": bench.seeds} | dict.fromkeys(map(str, COUNTS))
    kept = next((each for each in bench.earlier if bench.workers and each["Job"] == label), row)
    return kept | {"Seeds": min(kept["Seeds"], bench.seeds)} | scores


def in_both_orders(bench, label, method):
    yield series(bench, label, corpora.wiki(bench), method=method)
    yield series(bench, f"{label}, sorted by title", corpora.wiki_by_title(bench), method=method)


def workers_skipgram(bench):
    return in_both_orders(bench, "skip-gram", "sgns")


def workers_cbow(bench):
    return in_both_orders(bench, "CBOW", "cbow")


def workers_fasttext(bench):
    return in_both_orders(bench, "fastText", "fasttext")


def workers_glove(bench):
    yield series(bench, "GloVe", corpora.wiki(bench), (1, 8, 32), method="glove")


def workers_settings(bench):
    wiki = corpora.wiki(bench)
    yield series(bench, "skip-gram, dim 300", wiki, method="sgns", dim=300)
    yield series(bench, "skip-gram, window 10, 15 negatives", wiki, method="sgns", window=10, negatives=15)


def workers_baselines(bench):
    yield series(bench, "skip-gram, plain mean", corpora.wiki(bench), (2, 8, 32), method="sgns", merge="mean")
    scores = {}
    for partitions in (2, 32):
        peer(
            "mllib_word2vec",
            lines=corpora.token_lines(bench, corpora.wiki(bench)),
            out=bench.vectors,
            partitions=partitions,
        )
        scores[str(partitions)] = quality(bench.vectors, bench)
    yield {"Job": "MLlib, its default of 1 epoch", "Seeds": 1} | dict.fromkeys(map(str, COUNTS)) | scores
