"""A refresh against a rebuild."""

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import ours, quality
from spark_embed.engine.session import local_session

REFRESHES, REBUILT = 24, (25, 28, 32, 37, 42, 48)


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
    """Half of wiki, and then 24 refreshes that double it.

    One rebuild's quality varies by about 1%. So each refresh is compared with a line that is fitted to several.
    """
    spark, shards = local_session(), corpora.shards(corpora.wiki_in_shards(bench, 2 * REFRESHES))
    sizes, rebuilt = np.arange(REFRESHES, 2 * REFRESHES) + 1, np.array(REBUILT)

    def run(count, store, method):
        seconds = spark_embed.run(shards[:count], store, spark=spark, method=method, quiet=True).seconds
        return seconds, quality(store, bench)

    for method in bench.method or ("sgns", "cbow", "fasttext", "glove"):
        run(REFRESHES, bench.new_store(), method)
        refreshing, refreshed = np.transpose([run(size, bench.store, method) for size in sizes])
        rebuilding, scores = np.transpose([run(size, bench.new_store(), method) for size in rebuilt])
        line = np.polynomial.Polynomial.fit(np.log(rebuilt), scores, 1)
        lead = refreshed / line(np.log(sizes)) - 1
        yield {
            "Method": method,
            "Mean": f"{lead.mean():+.1%}",
            "Worst": f"{lead.min():+.1%}",
            "Last": f"{lead[-1]:+.1%}",
            "Worst rebuild": f"{(scores / line(np.log(rebuilt)) - 1).min():+.1%}",
            "Time of all refreshes": f"{refreshing.sum() / np.interp(sizes, rebuilt, rebuilding).sum():.0%}",
        }
