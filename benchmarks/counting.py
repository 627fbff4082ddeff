"""Tokenizing, tf-idf, co-occurrence, SVD and GloVe beside their peers."""

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import CORES, measure, ours, peer, quality, times
from benchmarks.peers import save


def row(job, seconds, label, their_seconds, megabytes, check=""):
    ratio = times(their_seconds, seconds)
    return {
        "Job": job,
        "Seconds": seconds,
        "Peer": label,
        "Peer s": their_seconds,
        "Ratio": ratio,
        "MB": megabytes,
        "Result": check,
    }


def qualities(bench):
    return f"quality {quality(bench.store, bench):.3f} against {quality(bench.vectors, bench):.3f}"


@corpora.on("wiki", "small", "GCIDE")
def tables(bench, corpus):
    shards = corpora.shards(corpus)
    mine, loop = (peer(name, shards=shards) for name in ("our_tokenizer", "findall_counter"))
    yield row(
        "read and tokenize, one core",
        mine.result["seconds"],
        "`re.findall`, `Counter`",
        loop.result["seconds"],
        mine.megabytes,
    )
    run = ours("count", [corpus], bench.store, tables="tfidf")
    warm = peer("warm_tfidf", shards=shards, work=bench.store)
    scikit = peer("sklearn_tfidf", shards=shards).result["seconds"]
    mllib = peer("mllib_tfidf", shards=shards, out=bench.work / "mllib-tfidf").result["seconds"]
    yield row("tf-idf from raw text, Spark running", warm.result["seconds"], "scikit-learn", scikit, warm.megabytes)
    for label, seconds in (("scikit-learn", scikit), ("MLlib", mllib)):
        yield row("the same, starting the Python workers", run.without_start, label, seconds, run.megabytes)
    run = ours("run", [corpus], bench.store, method="svd", tables="ppmi")
    theirs = peer("scipy_svds", store=bench.store, out=bench.vectors).result
    values = spark_embed.Store(bench.store).vectors("svd").singular_values
    error = np.abs(np.array(values) / theirs["values"] - 1).max()
    check = f"{qualities(bench)}; values within {error:.2%}"
    yield row(
        "SVD, from counts to tables",
        run.step("vectors/svd"),
        "SciPy `svds` alone",
        theirs["seconds"],
        run.megabytes,
        check,
    )


def stanford(bench, program, source, target, *options):
    with open(source or "/dev/null", "rb") as stdin, open(target or "/dev/null", "wb") as stdout:
        return measure([bench.glove / program, *options], stdin, stdout).seconds


def stanfords_cells(bench, corpus):
    """The seconds of its first three programs. Their scratch files go to the working directory unless told."""
    work, lines = bench.work, corpora.token_lines(bench, corpus)
    vocabulary, cells, shuffled = (work / f"glove-{name}" for name in ("vocabulary", "cells", "shuffled"))
    counting = "-vocab-file", vocabulary, "-window-size", 10, "-memory", 4, "-overflow-file", work / "overflow"
    return {
        "vocab_count": stanford(bench, "vocab_count", lines, vocabulary, "-min-count", 5),
        "cooccur": stanford(bench, "cooccur", lines, cells, *counting),
        "shuffle": stanford(bench, "shuffle", cells, shuffled, "-memory", 4, "-temp-file", work / "shuffling"),
    }


def stanfords_training(bench):
    files = "-vocab-file", bench.work / "glove-vocabulary", "-input-file", bench.work / "glove-shuffled"
    options = "-x-max", 10, "-iter", 15, "-vector-size", 100, "-binary", 1, "-threads", CORES
    return stanford(bench, "glove", None, None, *files, "-save-file", bench.work / "glove", *options)


@corpora.on("wiki", "small", "Brown, Reuters")
def glove(bench, corpus):
    seconds = stanfords_cells(bench, corpus) | {"glove": stanfords_training(bench)}
    work, lines = bench.work, corpora.token_lines(bench, corpus)
    vocabulary, cells = work / "glove-vocabulary", work / "glove-cells"
    words = [line.split()[0] for line in vocabulary.read_text().splitlines()]
    save(bench.vectors, words, np.fromfile(work / "glove.bin").reshape(2, len(words), -1).sum(axis=0)[:, :-1])

    ours("count", [lines], bench.store, tokenizer="whitespace", tables="cooccurrence", input_format="text")
    equal = same_cells(spark_embed.Store(bench.store), words, cells)
    run = ours("run", [corpus], bench.store, method="glove")
    yield row(
        "co-occurrence, with Parquet", run.step("cooccurrence"), "`cooccur`", seconds["cooccur"], run.megabytes, equal
    )
    check = qualities(bench)
    yield row(
        "GloVe, tiling and training", run.step("vectors/glove"), "`glove`", seconds["glove"], run.megabytes, check
    )
    yield row("GloVe, whole command", run.seconds, "its four programs", sum(seconds.values()), run.megabytes, check)


def same_cells(store, words, path):
    theirs = np.fromfile(path, [("word", "i4"), ("context", "i4"), ("weight", "f8")])
    rank = {word: number for number, word in enumerate(words, 1)}
    their_ids = np.array([rank[word] for word in store.read("vocabulary")["word"].to_pylist()])
    word, context, weight = (column.to_numpy() for column in store.read("cooccurrence").columns)
    keys = their_ids[word] << 32 | their_ids[context]
    order = np.argsort(keys)
    assert np.array_equal(keys[order], theirs["word"].astype(np.int64) << 32 | theirs["context"])
    return f"the same {len(keys):,} cells; weights within {np.abs(weight[order] / theirs['weight'] - 1).max():.0e}"
