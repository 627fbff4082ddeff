"""Queries, evaluation, embedding and exchange beside gensim and MLlib."""

import shutil

import numpy as np

import spark_embed
from benchmarks import corpora
from benchmarks.counting import row
from benchmarks.measure import measure, median_run, ours, peer
from tests.gensim_peer import gensim_models


@corpora.on("wiki", "small", "GCIDE")
def queries(bench, corpus):
    work, store = bench.work, bench.store
    run = ours("run", [corpus], store, tables="neighbours/sgns")
    vectors = spark_embed.WordVectors.of(store)
    saved_for_gensim(bench, vectors.words.to_pylist(), vectors.matrix)
    yield command_row(bench, "similar", "king", store, "king")

    questions, text = bench.shared / "eval" / "questions-words.txt", work / "vectors.txt"
    for query, argument, place, arguments in (
        ("evaluate", questions, store, [store, questions]),
        ("export", text, store, [store, "--format", "word2vec", "--to", text]),
        ("import", text, work / "imported", [text, "--out", work / "imported"]),
    ):
        mine = peer("our_query", query=query, store=place, argument=argument)
        theirs = peer("gensim_query", query=query, saved=work / "keyed", argument=argument).result
        check = f"accuracy {mine.result['value']:.4f} against {theirs['accuracy']:.4f}" if "accuracy" in theirs else ""
        yield row(f"`{query}`, Python API", mine.result["seconds"], "gensim", theirs["seconds"], mine.megabytes, check)
        yield command_row(bench, query, argument, *arguments)
    shutil.rmtree(work / "imported")

    their_seconds = peer("gensim_query", query="neighbours", saved=work / "keyed", argument=10).result["seconds"]
    label = "`most_similar` on a tenth, times ten"
    yield row("neighbour table", run.step("neighbours/sgns"), label, their_seconds, run.megabytes)

    shutil.rmtree(work / "mllib-model", ignore_errors=True)
    spark_embed.export_vectors(store, work / "mllib-model", "spark-ml")
    both = peer("embed_and_transform", store=store, model=work / "mllib-model", shards=corpora.shards(corpus))
    for kind, (seconds, their_seconds, floor) in both.result.items():
        job = f"`embed` from {kind}, warm session"
        yield row(job, seconds, "MLlib `transform`", their_seconds, both.megabytes, floor)


def million_words(bench):
    words, matrix = ["king", *map(str, range(999_999))], np.random.default_rng(0).standard_normal((10**6, 300), "f4")
    saved_for_gensim(bench, words, matrix).save_word2vec_format(str(bench.work / "million.bin"), binary=True)
    spark_embed.import_vectors(bench.work / "million.bin", bench.new_store())
    yield {"Corpus": "a million words x 300"} | command_row(bench, "similar", "king", bench.store, "king")


def saved_for_gensim(bench, words, matrix):
    keyed = gensim_models().KeyedVectors(matrix.shape[1])
    keyed.add_vectors(words, matrix)
    keyed.save(str(bench.work / "keyed"))
    return keyed


def command_row(bench, query, argument, *arguments):
    """Whole processes, with the files in the page cache."""
    mine = median_run(lambda: measure(["spark-embed", query, *arguments]))
    theirs = median_run(lambda: peer("gensim_query", query=query, saved=bench.work / "keyed", argument=argument))
    return row(f"`{query}`, command", mine.seconds, "gensim, with loading", theirs.seconds, mine.megabytes)
