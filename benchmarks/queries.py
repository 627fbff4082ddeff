"""Queries, evaluation, embedding and exchange beside gensim and MLlib."""

import shutil

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.counting import row
from benchmarks.measure import measure, ours, peer
from benchmarks.peers import timed


def queries(bench):
    from gensim.models import KeyedVectors

    work, store, wiki = bench.work, bench.store, corpora.wiki(bench)
    run = ours("run", [wiki], store, tables="neighbours/sgns")
    vectors = spark_embed.WordVectors.of(store)
    keyed = KeyedVectors(vectors.dim)
    keyed.add_vectors(vectors.words.to_pylist(), vectors.matrix)
    yield cold_query("wiki", store, keyed, work)

    questions = bench.shared / "eval" / "questions-words.txt"
    (score,), seconds = timed(spark_embed.evaluate, vectors, questions)
    (accuracy, _), their_seconds = timed(keyed.evaluate_word_analogies, str(questions), restrict_vocab=30_000)
    yield row(
        "analogy set", seconds, "gensim", their_seconds, None, f"accuracy {score.value:.4f} against {accuracy:.4f}"
    )

    sample = keyed.index_to_key[::10]
    their_seconds = timed(lambda: [keyed.most_similar(word) for word in sample])[1] * len(keyed) / len(sample)
    yield row(
        "neighbour table",
        run.step("neighbours/sgns"),
        "`most_similar` on a tenth, times ten",
        their_seconds,
        run.megabytes,
    )

    shutil.rmtree(work / "mllib-model", ignore_errors=True)
    spark_embed.export_vectors(store, work / "mllib-model", "spark-ml")
    both = peer("embed_and_transform", store=store, model=work / "mllib-model", shards=corpora.shards(wiki))
    for kind, (seconds, their_seconds) in both.result.items():
        yield row(f"`embed` from {kind}, warm session", seconds, "MLlib `transform`", their_seconds, None)

    text = work / "vectors.txt"
    spark_embed.export_vectors(store, text, max_words=10)  # loads the compiled kernels
    spark_embed.import_vectors(text, work / "imported")
    yield row(
        "export text",
        timed(spark_embed.export_vectors, store, text)[1],
        "gensim",
        timed(keyed.save_word2vec_format, str(work / "gensim.txt"))[1],
        None,
    )
    yield row(
        "import text",
        timed(spark_embed.import_vectors, text, work / "imported")[1],
        "gensim",
        timed(KeyedVectors.load_word2vec_format, str(text))[1],
        None,
    )

    keyed = KeyedVectors(300)
    keyed.add_vectors(
        ["king", *map(str, range(999_999))], np.random.default_rng(0).standard_normal((10**6, 300), np.float32)
    )
    keyed.save_word2vec_format(str(work / "million.bin"), binary=True)
    spark_embed.import_vectors(work / "million.bin", bench.new_store())
    yield cold_query("a million words x 300", store, keyed, work)


def cold_query(name, store, keyed, work):
    """A new process each time, with the files in the page cache; the best of three."""
    keyed.save(str(work / "keyed"))
    mine = min((measure(["spark-embed", "similar", store, "king"]) for _ in range(3)), key=lambda run: run.seconds)
    theirs = min(peer("gensim_similar", saved=work / "keyed", word="king").seconds for _ in range(3))
    return row(f"`similar`, {name}", mine.seconds, "gensim load and query", theirs, mine.megabytes or None)
