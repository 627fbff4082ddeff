"""Time and memory as generated corpora grow."""

import re

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.measure import ours

TENFOLD = 10 * corpora.WIKI_TOKENS


def tenfold(bench):
    """One epoch or pass, window 5. Each stage is a command of its own, so that its memory is its own."""
    stages = {
        "vocabulary": ("corpus", "vocabulary"),
        "tfidf": ("documents", "tfidf"),
        "cooccurrence": ("cooccurrence",),
    }
    stages |= {f"vectors/{name}": (f"vectors/{name}",) for name in ("sgns", "cbow", "fasttext", "glove", "svd")}
    sizes = {tokens: bench.work / f"store-{tokens}" for tokens in (corpora.WIKI_TOKENS, TENFOLD)}
    for name, steps in stages.items():
        verb = "run" if name.startswith("vectors/") else "count"
        asked = {"method": name.removeprefix("vectors/")} if verb == "run" else {"tables": name}
        small, large = (
            ours(
                verb,
                [corpora.generated(bench, tokens, 16)],
                store,
                fresh=name == "vocabulary",
                epochs=1,
                window=5,
                **asked,
            )
            for tokens, store in sizes.items()
        )
        words = [spark_embed.Store(store).vocabulary.words for store in sizes.values()]
        yield {
            "Stage": name,
            "17M tokens s": small.step(*steps),
            "174M tokens s": large.step(*steps),
            "Growth": f"{large.step(*steps) / small.step(*steps):.1f}x",
            f"Largest task MB, {words[0]:,} words": small.largest_python,
            f"Largest task MB, {words[1]:,} words": large.largest_python,
        }


def counting_memory(bench):
    """With the default budget of 1,024 MB a task, and the default window of 10."""
    run = ours("count", [corpora.generated(bench, TENFOLD, 16)], bench.store)
    store = spark_embed.Store(bench.store)
    yield {
        "Job": "`count` on 174M tokens, window 10",
        "Words": store.vocabulary.words,
        "Cells": store.artifact("cooccurrence").cells,
        "Largest task MB": run.largest_python,
    }
    bench.new_store()


def group_purity(store):
    vectors = spark_embed.WordVectors.of(store)
    ranks = np.array(vectors.words.to_pylist()).astype(np.int64)
    grouped = np.flatnonzero((ranks >= corpora.GROUPED_RANKS[0]) & (ranks < corpora.GROUPED_RANKS[1]))[::10]
    near = ranks[vectors.nearest(grouped, 10)[0]]
    return float(
        np.mean((near % corpora.GROUPS == ranks[grouped, None] % corpora.GROUPS) & (near < corpora.GROUPED_RANKS[1]))
    )


def run_row(job, run, store):
    vocabulary = spark_embed.Store(store).vocabulary
    return {
        "Job": job,
        "Words": vocabulary.words,
        "Whole s": run.seconds,
        "Tokenizing s": run.step("corpus", "vocabulary"),
        "Training s": sum(
            seconds for step, seconds in run.record["step_seconds"].items() if step.startswith("vectors/")
        ),
        "Largest task MB": run.largest_python,
        "Estimate MB": int(re.search(r"about ([\d,]+) MB", run.log)[1].replace(",", "")),
        "Groups found": group_purity(store),
    }


def shapes(bench):
    """174M tokens, one epoch of skip-gram."""
    corpus = corpora.generated(bench, TENFOLD, 16)
    for job, inputs, options in (
        ("16 shards", corpus, {}),
        ("10,000 shards", corpora.recut(bench, corpus, 10_000), {}),
        ("one file", corpora.recut(bench, corpus, 1), {}),
        ("16 shards, 32 workers", corpus, {"workers": 32}),
    ):
        yield run_row(f"174M tokens, {job}", ours("run", [inputs], bench.store, epochs=1, **options), bench.store)


def two_workers(bench):
    corpus = corpora.generated(bench, TENFOLD, 16)
    for words in (75_000, 10**7):  # as many as wiki has, and all
        for job, workers in (("1 worker of two threads", 1), ("2 workers of one thread", 2)):
            run = ours("run", [corpus], bench.store, workers=workers, threads=2 // workers, max_vocab=words)
            yield run_row(f"174M tokens, five epochs, {job}", run, bench.store)


def estimates(bench):
    corpus = corpora.generated(bench, corpora.WIKI_TOKENS, 16)
    for buckets in (10_000, 2_000_000):
        run = ours("run", [corpus], bench.store, epochs=1, method="fasttext", buckets=buckets)
        yield run_row(f"17M tokens, fastText, {buckets:,} buckets", run, bench.store)


def billion(bench):
    run = ours("run", [corpora.generated(bench, 10**9, 64)], bench.store, epochs=1)
    yield run_row("a billion tokens, 64 shards", run, bench.store)
