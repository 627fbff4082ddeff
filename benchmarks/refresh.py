"""A refresh against a rebuild."""

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import ours, peer, quality
from spark_embed.cluster.session import local_session


def median_cosine(before, after):
    ids = after.ids(before.words)
    return float(np.median(np.sum(before.unit_rows(np.flatnonzero(ids >= 0)) * after.unit_rows(ids[ids >= 0]), axis=1)))


def one_shard(bench):
    shards = corpora.shards(corpora.wiki(bench))
    for method in ("sgns", "cbow", "fasttext", "glove", "svd"):
        rebuild = ours("run", shards, bench.store, method=method)
        rebuilt_quality = quality(bench.store, bench)
        ours("run", shards[:-1], bench.store, method=method)
        before = spark_embed.WordVectors.of(bench.store)
        refresh = ours("run", shards, bench.store, fresh=False)
        yield {
            "Method": method,
            "Refresh s": refresh.without_start,
            "Rebuild s": rebuild.without_start,
            "Share": f"{refresh.without_start / rebuild.without_start:.0%}",
            "Quality": quality(bench.store, bench),
            "Rebuild quality": rebuilt_quality,
            "Median cosine": median_cosine(before, spark_embed.WordVectors.of(bench.store)),
            "Nothing to do s": ours("run", shards, bench.store, fresh=False).seconds,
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
