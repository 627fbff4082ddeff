"""A refresh against a rebuild."""

import shutil

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import ours, quality
from spark_embed.engine.session import local_session

REFRESHES, SCORED = 24, (4, 12, 20, 24)


def median_cosine(before, after):
    ids = after.ids(before.words)
    return float(np.median(np.sum(before.unit_rows(np.flatnonzero(ids >= 0)) * after.unit_rows(ids[ids >= 0]), axis=1)))


def one_shard(bench):
    spark, shards = local_session(), corpora.shards(corpora.wiki(bench))

    def run(inputs, store, **options):
        return spark_embed.run(inputs, store, spark=spark, quiet=True, **options).seconds

    for method in ("sgns", "cbow", "fasttext", "glove", "svd"):
        small = corpora.shards(corpora.small(bench))
        run(small[:-1], bench.new_store(), method=method, epochs=1, min_count=50)  # loads the kernels in the workers
        run(small, bench.store)
        rebuild = run(shards, bench.new_store(), method=method)
        rebuilt_quality = quality(bench.store, bench)
        run(shards[:-1], bench.new_store(), method=method)
        before = spark_embed.WordVectors.of(bench.store)
        refresh = run(shards, bench.store)
        yield {
            "Method": method,
            "Refresh s": refresh,
            "Rebuild s": rebuild,
            "Share": f"{refresh / rebuild:.0%}",
            "Quality": quality(bench.store, bench),
            "Rebuild quality": rebuilt_quality,
            "Median cosine": median_cosine(before, spark_embed.WordVectors.of(bench.store)),
            "Command with nothing to do s": ours("run", shards, bench.store, fresh=False).seconds,
        }


def drift(bench):
    """Half of wiki, and then 24 refreshes that double it. Now and then, a rebuild is scored beside it."""
    spark, shards = local_session(), corpora.shards(corpora.wiki_in_shards(bench, 2 * REFRESHES))

    def run(count, store, method):
        return spark_embed.run(shards[:count], store, spark=spark, method=method, quiet=True).seconds

    for method in bench.method or ("sgns", "cbow", "fasttext", "glove"):
        run(REFRESHES, bench.new_store(), method)
        refreshes, rebuilds, scores = [], [], {}
        for number in range(1, REFRESHES + 1):
            refreshes.append(run(REFRESHES + number, bench.store, method))
            if number in SCORED:
                shutil.rmtree(rebuilt := bench.work / "rebuilt", ignore_errors=True)
                rebuilds.append(run(REFRESHES + number, rebuilt, method))
                scores[f"After {number}"] = f"{quality(bench.store, bench):.3f} ({quality(rebuilt, bench):.3f})"
        rebuilding = np.interp(range(1, REFRESHES + 1), SCORED, rebuilds).sum()
        yield {"Method": method, **scores, "Time of all refreshes": f"{sum(refreshes) / rebuilding:.0%}"}
