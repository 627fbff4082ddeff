"""What runs in a process of its own: python -m benchmarks.peers NAME JSON. Each prints its own timings as JSON.

Those whose names start with "gensim" run in gensim's Python, so this file keeps to what Python 3.11 has.
"""

import gzip
import json
import os
import re
import sys
import time
from collections import Counter

import numpy as np

CORES = os.cpu_count()


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def save(path, words, vectors):
    np.savez(path, words=np.frombuffer("\n".join(words).encode(), np.uint8), vectors=vectors)


def with_contexts(path):
    """Where a peer saves w + c, if it gives them."""
    return f"{path}-with-contexts.npz"


def texts(shards):
    for shard in shards:
        with gzip.open(shard) as file:
            yield from (json.loads(line)["text"] for line in file)


def session():
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
    return builder.config("spark.driver.memory", "4g").config("spark.driver.maxResultSize", "0").getOrCreate()


def python_api(function, values, options):
    import spark_embed

    getattr(spark_embed, function)(*values, **options)


def gensim_word2vec(lines, out, **options):
    from gensim.models import Word2Vec

    model = Word2Vec(**{"workers": CORES, "sample": 1e-4} | options)
    model.build_vocab(corpus_file=lines)
    _, seconds = timed(model.train, corpus_file=lines, total_words=model.corpus_total_words, epochs=5)
    save(out, model.wv.index_to_key, model.wv.vectors)
    save(with_contexts(out), model.wv.index_to_key, model.wv.vectors + model.syn1neg)
    return {"training": seconds}


def gensim_once(lines, out, often, **options):
    """One epoch of skip-gram on all words. Saves those seen `often`."""
    from gensim.models import Word2Vec

    keyed = Word2Vec(corpus_file=lines, sg=1, min_count=1, epochs=1, workers=CORES, sample=1e-4, **options).wv
    common = int((keyed.expandos["count"] >= often).sum())
    save(out, keyed.index_to_key[:common], keyed.vectors[:common])
    return {}


def official_fasttext(lines, out, dim):
    import fasttext

    # With under ten threads the library leaves part of its matrix uninitialised.
    model, seconds = timed(fasttext.train_unsupervised, lines, dim=dim, thread=max(10, CORES), verbose=0)
    save(out, model.words, [model[word] for word in model.words])
    return {"training": seconds}


def mllib_word2vec(lines, out, partitions):
    from pyspark.ml.feature import Word2Vec

    frame = session().read.text(lines).selectExpr("split(value, ' ') AS words")
    model, seconds = timed(Word2Vec(inputCol="words", numPartitions=partitions, seed=1).fit, frame)
    with open(lines) as file:
        counts = Counter(word for line in file for word in line.split())
    rows = sorted(model.getVectors().collect(), key=lambda row: -counts[row.word])
    save(out, [row.word for row in rows], [row.vector.toArray() for row in rows])
    return {"training": seconds}


def gensim_on_pandas(log, epochs, window):
    """Through a file of lines, which is gensim's quickest input."""
    import pandas as pd
    from gensim.models import Word2Vec

    events = pd.read_parquet(log).sort_values(["session", "time"], kind="stable")
    items, cuts = events.item.to_numpy(), np.flatnonzero(np.diff(events.session.to_numpy())) + 1
    with open(lines := f"{log}.txt", "w") as file:
        file.writelines(" ".join(map(str, each.tolist())) + "\n" for each in np.split(items, cuts))
    Word2Vec(corpus_file=lines, sg=1, sample=0, window=window, epochs=epochs, workers=CORES)


def collect_list_mllib(log, epochs, window):
    from pyspark.ml.feature import Word2Vec
    from pyspark.sql import functions

    events = session().read.parquet(log)
    items = functions.expr("transform(array_sort(collect_list(struct(time, item))), each -> string(each.item))")
    sessions = events.groupBy("session").agg(items.alias("items"))
    Word2Vec(inputCol="items", windowSize=window, maxIter=epochs, numPartitions=CORES, seed=1).fit(sessions)


def findall_counter(shards):
    def count():
        counts = Counter()
        for text in texts(shards):
            counts.update(re.findall(r"[^\W_]+", text.lower()))

    return {"seconds": timed(count)[1]}


def our_tokenizer(shards):
    """The same work on one core, without Spark."""
    from spark_embed.base.settings import Settings
    from spark_embed.kernels.streams import tally
    from spark_embed.text.encoder import Encoder
    from spark_embed.text.listing import list_shards
    from spark_embed.text.reading import read_records
    from spark_embed.text.tokenizer import Tokenizer

    def count(paths):
        encoder, segments = Encoder(Tokenizer(Settings())), []
        for shard in list_shards(paths, Settings()):
            segments += [
                each for records in read_records(shard, Settings()) for each in encoder.add(shard.url, records)
            ]
            encoder.end_shard()
        for segment in [*segments, *encoder.flush()]:
            tally(segment.ids, len(segment.words))

    count(shards[:1])  # loads the compiled kernels
    return {"seconds": timed(count, shards)[1]}


def warm_tfidf(shards, work):
    import shutil

    import spark_embed

    for _ in range(2):  # the first starts Spark and its Python workers
        shutil.rmtree(work, ignore_errors=True)
        seconds = spark_embed.count(shards, work, tables="tfidf", quiet=True).seconds
    return {"seconds": seconds}


def sklearn_tfidf(shards):
    from sklearn.feature_extraction.text import TfidfVectorizer

    return {
        "seconds": timed(TfidfVectorizer(token_pattern=r"[^\W_]+", sublinear_tf=True).fit_transform, texts(shards))[1]
    }


def mllib_tfidf(shards, out):
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import IDF, CountVectorizer, RegexTokenizer

    spark = session()
    stages = [
        RegexTokenizer(inputCol="text", outputCol="words", gaps=False, pattern=r"[\p{L}\p{N}]+"),
        CountVectorizer(inputCol="words", outputCol="counts"),
        IDF(inputCol="counts", outputCol="tfidf"),
    ]

    def weigh():
        frame = spark.read.schema("text string").json(shards)
        Pipeline(stages=stages).fit(frame).transform(frame).select("tfidf").write.mode("overwrite").parquet(out)

    return {"seconds": timed(weigh)[1]}


def scipy_svds(store, out):
    from scipy.sparse import csr_matrix
    from scipy.sparse.linalg import svds

    import spark_embed

    store = spark_embed.Store(store)
    rows, columns, values = (column.to_numpy() for column in store.read("ppmi").columns)
    words = store.read("vocabulary")["word"].to_pylist()
    (left, singular, _), seconds = timed(svds, csr_matrix((values, (rows, columns)), (len(words),) * 2), 100)
    save(out, words, left * singular**0.5)
    return {"seconds": seconds, "values": singular[::-1].tolist()}


def gensim_query(query, saved, argument):
    from gensim.models import KeyedVectors

    if query == "import":
        return {"seconds": timed(KeyedVectors.load_word2vec_format, argument)[1]}
    keyed = KeyedVectors.load(saved)
    if query == "neighbours":  # projected from every nth word
        sample = keyed.index_to_key[::argument]
        return {"seconds": timed(lambda: list(map(keyed.most_similar, sample)))[1] * len(keyed) / len(sample)}
    if query == "evaluate":
        (accuracy, _), seconds = timed(keyed.evaluate_word_analogies, argument, restrict_vocab=30_000)
        return {"seconds": seconds, "accuracy": accuracy}
    return {"seconds": timed(keyed.most_similar if query == "similar" else keyed.save_word2vec_format, argument)[1]}


def our_query(query, store, argument):
    """The second of two calls: the first imports and loads."""
    import spark_embed

    call = {
        "evaluate": lambda: spark_embed.evaluate(spark_embed.WordVectors.of(store), argument)[0].value,
        "export": lambda: spark_embed.export_vectors(store, argument).words,
        "import": lambda: spark_embed.import_vectors(argument, store).words,
    }[query]
    call()
    value, seconds = timed(call)
    return {"seconds": seconds, "value": value}


def embed_and_transform(store, model, shards):
    """Both in one warm session, from the same cached lines: as text, which MLlib must tokenize too, and as tokens."""
    import pyarrow as pa
    from pyspark.ml.feature import RegexTokenizer, Word2VecModel

    import spark_embed

    lines = session().read.schema("text string").json(shards).selectExpr("explode(split(text, '\\n')) AS text")
    text = lines.where("text <> ''").repartition(CORES).cache()
    tokenize = RegexTokenizer(inputCol="text", outputCol="words", gaps=False, pattern=r"[\p{L}\p{N}]+").transform
    tokens = tokenize(text).select("words").cache()
    mllib = Word2VecModel.load(model).setInputCol("words").setOutputCol("vector").transform

    def seconds(job, frame):
        """The best of five, since the JVM compiles as it goes."""
        return min(timed(job(frame).select("vector").write.format("noop").mode("overwrite").save)[1] for _ in range(5))

    def mine(rows):
        return spark_embed.embed(rows, store)

    def zeros(batches):
        for batch in batches:
            values = pa.array(np.zeros(100 * len(batch), np.float32))
            yield pa.record_batch({"vector": pa.ListArray.from_arrays(100 * np.arange(len(batch) + 1), values)})

    idle = seconds(lambda rows: rows.mapInArrow(zeros, "vector array<float>"), tokens)
    found = {"tokens": [seconds(mine, tokens), seconds(mllib, tokens), f"a task that returns zeros: {idle:.2f} s"]}
    tokens.unpersist(blocking=True)  # or Spark would answer from it
    return {"text": [seconds(mine, text), seconds(lambda rows: mllib(tokenize(rows)), text), ""]} | found


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
