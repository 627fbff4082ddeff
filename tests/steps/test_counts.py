import gzip
import json
import math
from collections import Counter
from unittest import mock

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_embed import SparkEmbedError, Store, WordVectors
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.engine.spark import SparkEngine
from spark_embed.steps.windows import LONGEST_CONTEXT
from tests.corpora import cells, rows, write_shards, zipf_lines
from tests.steps.slow import slow_cooccurrence, slow_vocabulary, vocabulary, wide_lines


def test_vocabulary_is_exact_however_the_corpus_is_cut(count, tmp_path):
    lines = [*zipf_lines(900), "é z 字 é z 字 ß"]
    expected = slow_vocabulary([line.split() for line in lines], 2)
    mixed = write_shards(tmp_path / "mixed" / "a b" / "[1]", lines[:5], [])
    with gzip.open(tmp_path / "mixed" / "more.jsonl.gz", "wt") as file:
        file.writelines(json.dumps({"text": line}) + "\n" for line in lines[5:400])
    pq.write_table(pa.table({"text": lines[400:]}), mixed / "rest.parquet")
    (mixed / "_SUCCESS").touch()
    for corpus in (write_shards(tmp_path / "one", lines), tmp_path / "mixed"):
        count(corpus, out := tmp_path / f"store-{corpus.name}", min_count=2, tables="vocabulary")
        assert vocabulary(out) == expected
    count(corpus, out, min_count=2, max_vocab=37, tables="vocabulary")
    assert vocabulary(out) == expected[:37]


def test_tfidf_known_values(count, store, tmp_path):
    doc_freqs = {"a": 1, "b": 2, "c": 4, "d": 12, "e": 36, "good": 37}
    documents = [[word for word, df in doc_freqs.items() if number < df] for number in range(37)]
    for word, first_four, df in (("battle", (1, 0, 7, 13), 21), ("wit", (20, 15, 2, 3), 34)):
        for document, times in zip(documents, [*first_four, *[1] * (df - sum(map(bool, first_four)))], strict=False):
            document += [word] * times
    count(write_shards(tmp_path / "plays", map(" ".join, documents)))
    idf = dict(rows(store, "vocabulary", "doc_freq", "idf"))
    expected = {1: 1.57, 2: 1.27, 4: 0.966, 12: 0.489, 21: 0.246, 34: 0.037, 36: 0.012, 37: 0}
    assert idf == pytest.approx(expected, rel=0.003, abs=0.0005)
    ids = dict(rows(store, "vocabulary", "word", "id"))
    doc_ids = {
        int(source.rpartition(":")[2]): doc_id for doc_id, source in rows(store, "documents", "doc_id", "source")
    }
    weights = {(doc_id, word): weight for doc_id, word, _, weight in rows(store, "tfidf")}
    for word, values in {
        "battle": (0.074, 0, 0.22, 0.28),
        "wit": (0.049, 0.044, 0.018, 0.022),
        "good": (0,) * 4,
    }.items():
        found = [weights.get((doc_ids[line], ids[word]), 0) for line in (1, 2, 3, 4)]
        assert found == pytest.approx(values, rel=0.03)


@pytest.mark.parametrize(
    ("unit", "in_records", "in_text"),
    [
        ("record", [5, 1], [2, 1, 2, 1]),
        ("line", [2, 1, 2, 1], [2, 1, 2, 1]),
        ("paragraph", [3, 2, 1], [3, 2, 1]),
        ("file", [6], [6]),
    ],
)
def test_what_a_document_is(count, store, tmp_path, unit, in_records, in_text):
    texts = ["a b\r\nc\n \nd e", "...", "f"]
    corpus = write_shards(tmp_path / "corpus", ["\n\n".join(texts)])
    (corpus / "r.jsonl").write_text("".join(json.dumps({"id": f"r{n}", "text": t}) + "\n" for n, t in enumerate(texts)))
    count(corpus, document=unit)
    documents = rows(store, "documents")
    assert [tokens for _, source, tokens in documents if "r.jsonl#r" in source] == in_records
    assert [tokens for _, source, tokens in documents if "part-00.txt:" in source] == in_text
    assert len({doc_id for doc_id, _, _ in documents}) == len(documents)


def test_cooccurrence_known_values(count, store, tmp_path):
    corpus = write_shards(tmp_path / "corpus", ["I like deep learning .", "I like NLP .", "I enjoy flying ."])
    count(corpus, window=1, tokenizer="whitespace", keep_case=True)
    once = ["I enjoy", "like deep", "like NLP", "enjoy flying", "deep learning", "learning .", "NLP .", "flying ."]
    half = {("I", "like"): 2} | {tuple(pair.split()): 1 for pair in once}
    assert cells(store) == half | {(b, a): weight for (a, b), weight in half.items()}


@pytest.mark.parametrize(
    ("window", "weighting", "sides"), [(10, "distance", "both"), (3, "flat", "left"), (40, "distance", "right")]
)
def test_cooccurrence_equals_brute_force(count, store, tmp_path, window, weighting, sides):
    lines = [*zipf_lines(300), *["a b", "c d"] * 5, " ".join(zipf_lines(350, 1))]
    count(write_shards(tmp_path / "corpus", lines), min_count=3, window=window, weighting=weighting, sides=sides)
    known = {word for _, word, _, _ in vocabulary(store)}
    expected = slow_cooccurrence(map(str.split, lines), known, window, weighting == "distance", sides)
    assert cells(store) == pytest.approx(expected, rel=1e-12 if window <= 20 else 1e-7)


def test_a_small_memory_budget_changes_no_cell(count, store, tmp_path):
    corpus = tmp_path / "corpus"
    for day in range(3):  # each run leaves a segment of its own
        count(write_shards(corpus, zipf_lines(2500, day), first=day), tables="vocabulary")
    count(corpus, tables="cooccurrence", task_memory=1)
    count(corpus, tmp_path / "roomy", tables="cooccurrence")
    assert len(list((store / Store(store).path("cooccurrence")).iterdir())) > 5
    assert rows(store, "cooccurrence") == rows(tmp_path / "roomy", "cooccurrence")


def shuffled(engine):
    return mock.patch.object(type(engine), "_shuffle", autospec=True, side_effect=type(engine)._shuffle)


@pytest.mark.parametrize("options", [{"window": 25, "sides": "right"}, {"context": "document"}])
def test_slices_are_added_up_in_the_same_order(count, store, tmp_path, options):
    """A long tail of words, and ten so common that their rows are added in groups. Training depends on the order."""
    corpus, engine = tmp_path / "corpus", InProcessEngine(task_cores=2)
    for day in range(5):
        lines = [f"{line} {f'a{n % 10} ' * 50}" for n, line in enumerate(wide_lines(110, day))]
        count(write_shards(corpus, lines, first=day), tables="vocabulary")
    count(corpus, tables="ppmi", **options)
    roomy = {table: Store(store).read(table) for table in ("cooccurrence", "ppmi")}
    count(corpus, drop="ppmi,cooccurrence")
    with shuffled(engine) as shuffle:
        count(corpus, tables="ppmi", task_memory=1, spark=engine, **options)
    assert [len(call.args[3]) for call in shuffle.call_args_list][-2:] == [1, 2]
    assert {table: Store(store).read(table) for table in roomy} == roomy


def test_counts_through_sparks_shuffle_equal_the_slow_ones(count, spark, store, tmp_path):
    shards, engine = [wide_lines(360, seed) for seed in range(4)], SparkEngine(spark)
    for day, shard in enumerate(shards):
        count(corpus := write_shards(tmp_path / "corpus", shard, first=day), tables="vocabulary")
    with shuffled(engine) as shuffle:
        count(corpus, tables="cooccurrence,tfidf", window=1, max_vocab=9000, task_memory=1, spark=engine, force=True)
    assert shuffle.call_count >= 4  # ranking, maps, totals and pairs
    lines = [line.split() for shard in shards for line in shard]
    known = slow_vocabulary(lines)[:9000]
    assert vocabulary(store) == known
    ids = {word: id_ for id_, word, *_ in known}
    assert cells(store) == slow_cooccurrence(lines, ids, 1)
    terms = [(ids[word], times) for line in lines for word, times in Counter(line).items() if word in ids]
    assert sorted(rows(store, "tfidf", "word_id", "count")) == sorted(terms)


def test_lines_of_one_word_have_no_pairs(count, store, tmp_path):
    count(write_shards(tmp_path / "corpus", ["a", "b", "a"]), tables="ppmi")
    assert cells(store) == cells(store, "ppmi") == {}


@pytest.mark.parametrize("context", ["paragraph", "document"])
def test_whole_units_as_contexts(count, store, tmp_path, context):
    documents = [["a b\nc a", "d e"], ["e f\na"]]
    (tmp_path / "c.jsonl").write_text("".join(json.dumps({"text": "\n\n".join(d)}) + "\n" for d in documents))
    count(tmp_path / "c.jsonl", context=context)
    units = [" ".join(d) for d in documents] if context == "document" else [p for d in documents for p in d]
    assert cells(store) == slow_cooccurrence(map(str.split, units), set("abcdef"), 99, by_distance=False)


def test_too_long_a_context_is_refused_with_its_place(count, tmp_path):
    corpus = write_shards(tmp_path / "corpus", ["a b", "a " * (LONGEST_CONTEXT + 1)])
    with pytest.raises(SparkEmbedError, match=r"part-00.txt, line 2: a document of 100,001 words"):
        count(corpus, context="document")


def test_ppmi_equals_its_definition(count, store, tmp_path):
    count(write_shards(tmp_path / "corpus", zipf_lines(300)), tables="ppmi", sides="left", ppmi_shift=1.5)
    counts, words, contexts = cells(store), Counter(), Counter()
    for (word, context), weight in counts.items():
        words[word] += weight
        contexts[context] += weight
    total = sum(weight**0.75 for weight in contexts.values())
    pmi = {(w, c): math.log2(x / words[w] / (contexts[c] ** 0.75 / total) / 1.5) for (w, c), x in counts.items()}
    assert cells(store, "ppmi") == pytest.approx({cell: value for cell, value in pmi.items() if value > 0}, abs=1e-5)


def test_dataframes_and_tables_are_input(count, spark, store, tmp_path):
    frame = spark.createDataFrame([(7, "A b b"), (8, None), (9, "b c")], "id int, `the.body` string")
    count(frame)
    assert vocabulary(store) == [(0, "b", 3, 2), (1, "a", 1, 1), (2, "c", 1, 1)]
    assert sorted(source.rpartition("#")[2] for (source,) in rows(store, "documents", "source")) == ["7", "9"]
    assert count(frame).outcome == count(frame, append=True).outcome == "unchanged"
    spark.createDataFrame([(["new york", "new_york"],)], "tokens array<string>").createOrReplaceTempView("ready")
    count("table:ready", append=True)
    assert {"new york", "new_york", "b"} < {word for _, word, _, _ in vocabulary(store)}


def test_skipped_records_are_listed(count, store, tmp_path):
    (corpus := tmp_path / "crawl.jsonl").write_bytes(
        b'{"text": "a b"}\n{"text": "cut\n{"text": "\xff"}\n{"text": "a"}\n'
    )
    with pytest.raises(SparkEmbedError, match=r"crawl.jsonl, line 2"):
        count(corpus)
    count(corpus, skip_bad_records=True)
    assert rows(store, "skipped", "file", "place") == [(str(corpus), 2), (str(corpus), 3)]
    assert vocabulary(store) == [(0, "a", 2, 2), (1, "b", 1, 1)]


def test_rare_words_stay_out(count, store, tmp_path):
    once = (" ".join(f"u{line}x{word}" for word in range(1000)) for line in range(3000))
    real = [" ".join(f"real{word}" for word in range(1000))] * 6
    count(write_shards(tmp_path / "corpus", once, real), min_count=5, tables="vocabulary")
    assert sorted(rows(store, "vocabulary", "word", "count")) == sorted((f"real{word}", 6) for word in range(1000))


def test_other_tools_read_the_tables(run, spark, store, topics):
    run(topics, tables="tfidf,cooccurrence,neighbours/sgns", neighbours=3)
    opened = Store(store)
    for table in opened.tables:
        size = len(opened.read(table))
        assert len(pd.read_parquet(opened.path(table))) == spark.read.parquet(opened.path(table)).count() == size
        assert duckdb.sql(f"SELECT count(*) FROM '{opened.path(table)}/*.parquet'").fetchall() == [(size,)]
    types = {"id": "int", "word": "string", "count": "bigint", "vector": "array<float>"}
    assert dict(spark.read.parquet(opened.path("vectors/sgns")).dtypes) == types
    nearest = [(n.word, rank) for rank, n in enumerate(WordVectors.of(store).similar("cat1", 3), 1)]
    assert [(near, rank) for word, rank, near, _ in rows(store, "neighbours/sgns") if word == "cat1"] == nearest
