"""Quality against the number of workers."""

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import copy_store, ours, peer, quality
from spark_embed.engine.session import local_session

COUNTS = (1, 2, 8, 32, 128)
METHODS = ("sgns", "cbow", "fasttext")
LIMITED = "1, with memory for a quarter of the model"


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
    kept = next((each for each in bench.earlier if bench.workers and each.get("Job") == label), row)
    print(label, scores, flush=True)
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


def workers_fasttext_cbow(bench):
    yield series(bench, "fastText CBOW", corpora.wiki(bench), (1, 32), method="fasttext-cbow")


def workers_big(bench):
    """On the corpus that --big names. Rounds per epoch do not depend on the size of the corpus."""
    for method in (bench.method or METHODS) if bench.big else ():
        scores = series(bench, method, bench.big, (1, 8, 32, 128), method=method)
        model = spark_embed.Store(bench.store).vectors(method).training.matrix
        quarter = model.rows * model.width >> 20  # of four bytes a value
        limited = series(bench, method, bench.big, (1,), method=method, worker_memory=quarter)["1"]
        yield {"Method": method} | {key: scores[key] for key in ("1", "8", "32", "128")} | {LIMITED: limited}


def workers_time(bench):
    """Skip-gram on wiki. This one is a timing."""
    ours("count", [corpora.wiki(bench)], base := bench.work / "counted", tables="vocabulary")
    for workers in (1, 16):
        store = copy_store(base, bench.store)
        run = ours("run", [corpora.wiki(bench)], store, fresh=False, method="sgns", workers=workers)
        yield {"Workers": workers, "Training s": run.step("vectors/sgns"), "Quality": quality(bench.store, bench)}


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
