"""A refresh against a rebuild."""

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import ours, peer, quality
from spark_embed.engine.session import local_session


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


def growth(bench):
    spark, shards = local_session(), corpora.shards(corpora.wiki(bench))
    for method in ("sgns", "cbow"):
        scores = []
        for sizes in ([16], range(8, 17)):
            store = bench.new_store()
            for size in sizes:
                spark_embed.run(shards[:size], store, spark=spark, method=method, quiet=True)
            scores.append(quality(store, bench))
        yield {"Job": method, "8 shards, then 8 refreshes": scores[1], "Rebuild": scores[0]}
    lines = corpora.token_lines(bench, corpora.wiki(bench)).read_bytes().splitlines(keepends=True)
    ends = [len(lines) * size // 16 for size in range(8, 17)]
    parts = [bench.work / f"growth-{number}.txt" for number in range(len(ends))]
    for part, start, stop in zip(parts, [0, *ends], ends, strict=False):
        part.write_bytes(b"".join(lines[start:stop]))
    peer("gensim_word2vec", lines=parts[0], updates=parts[1:], out=bench.vectors, sg=1)
    yield {
        "Job": "gensim skip-gram, `update=True`",
        "8 shards, then 8 refreshes": quality(bench.vectors, bench),
        "Rebuild": None,
    }
