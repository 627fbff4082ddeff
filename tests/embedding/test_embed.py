import json
import math
import threading
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spark_embed
from spark_embed import SparkEmbedError, WordVectors
from spark_embed.cli.main import main
from spark_embed.embedding import embedder, folders
from spark_embed.embedding.embedder import WEIGHTINGS, Embedder
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.text.pieces import split_shards
from tests.embedding.support import embedded

PIECES = ["cat", "Dog", "RED", "the", "new", "York", "new york", "donkeys", "qqq", "é", "\n", "\r\n", "\n\n", "!", ""]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join), min_size=1, max_size=6)


def slow_vector(store, tokens, method="sgns", weighting="mean"):
    vectors, rows = WordVectors.of(store, method), {row["word"]: row for row in store.read("vocabulary").to_pylist()}
    total = sum(row["count"] for row in rows.values())
    counts = Counter(token for token in tokens if vectors.vector(token) is not None)

    def weight(word, count):
        row = rows.get(word, {"count": 0, "idf": math.log10(300)})
        sif = count * 1e-3 / (1e-3 + row["count"] / total)
        return {"mean": count, "tfidf": math.log10(count + 1) * row["idf"], "sif": sif}[weighting]

    divisor = counts.total() if weighting == "sif" else sum(weight(*item) for item in counts.items())
    if not divisor:
        return None
    vector = sum(weight(word, count) * vectors.vector(word) for word, count in counts.items()) / divisor
    if weighting == "sif":
        common = sum(weight(word, row["count"]) * vectors.matrix[row["id"]] for word, row in rows.items())
        vector -= common * (vector @ common) / (common @ common)
    return vector


def assert_same(found, expected):
    assert [vector is None for vector in found] == [vector is None for vector in expected]
    for ours, theirs in zip(found, expected, strict=True):
        if theirs is not None:
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


@given(texts=TEXTS, method=st.sampled_from(["sgns", "fasttext"]), weighting=st.sampled_from(WEIGHTINGS))
def test_vectors_equal_the_reference_whatever_the_batch(store, texts, method, weighting):
    found = embedded(store, texts, method, weighting)
    assert_same(found, [slow_vector(store, store.tokenizer(text), method, weighting) for text in texts])
    assert found == [embedded(store, [text], method, weighting)[0] for text in texts]


def test_frame_keeps_its_id_and_joins_phrases(spark, store):
    texts = ["New York", None, "", "qqq", "a Cat, a dog"]
    rows = [(Decimal(number), text, 0) for number, text in enumerate(texts)]
    frame = spark.createDataFrame(rows, "`my.key` decimal(9,2), body string, other int").repartition(3)
    result = spark_embed.embed(frame, store.root, id_column="my.key")
    assert result.dtypes == [("my.key", "decimal(9,2)"), ("vector", "array<float>")]
    expected = [WordVectors.of(store).vector("new_york"), None, None, None, slow_vector(store, ["cat", "dog"])]
    assert_same([row.vector for row in sorted(result.collect())], expected)


def test_tokens_stay_whole_and_a_frame_without_id_keeps_its_columns(spark, store):
    frame = spark.createDataFrame([(1, ["Cat", "dog,"]), (2, []), (3, None)], "n int, tokens array<string>")
    rows = spark_embed.embed(frame, store).collect()
    assert [row[:2] for row in rows] == [tuple(row) for row in frame.collect()]
    assert_same([row.vector for row in rows], [slow_vector(store, ["cat"]), None, None])


@pytest.mark.parametrize("method", ["sgns", "fasttext"])
def test_words_get_what_a_query_gets(spark, store, method):
    words, vectors = ["cat", "CAT", "New York", "Donkeys", "", "!", "cat"], WordVectors.of(store, method)
    frame = spark.createDataFrame([(word,) for word in [*words, None]], "word string")
    found = [row.vector for row in spark_embed.embed_words(frame, store, method=method).collect()]
    assert_same(found, [*map(vectors.vector, words), None])
    assert (found[3] is not None) == (method == "fasttext")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weighting": "max"}, "cannot be 'max'"),
        ({"method": "glove"}, "no table 'vectors/glove'"),
        ({"text_column": "body"}, "no column 'body'"),
        ({"output_column": "text"}, "already"),
    ],
)
def test_mistakes_are_refused_before_any_task(spark, store, options, message):
    with pytest.raises(SparkEmbedError, match=message):
        spark_embed.embed(spark.createDataFrame([("cat",)], "text string"), store, **options)


def test_table_as_a_frame(spark, store):
    rows = spark_embed.read_table(store.root, "vocabulary", spark=spark).orderBy("id").collect()
    assert [row.asDict() for row in rows] == store.read("vocabulary").to_pylist()


def test_verb_writes_every_record_and_never_writes_over(spark, store, tmp_path, capsys):
    texts = ["Cat\ndog", "", "qqq", "red"]
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"key": n, "text": text}) for n, text in enumerate(texts)))
    command = ["embed", store.root, str(tmp_path / "a.jsonl"), "--out", str(tmp_path / "out"), "--id-column", "key"]
    assert main([*command, "--weighting", "sif"]) == 0
    assert "4 documents" in capsys.readouterr().out
    table = pq.read_table(tmp_path / "out")
    assert (table["key"].to_pylist(), table["place"].to_pylist()) == ([0, 1, 2, 3], [1, 2, 3, 4])
    assert_same(table["vector"].to_pylist(), [slow_vector(store, store.tokenizer(t), "sgns", "sif") for t in texts])
    assert main(command) == 1
    assert "not an empty folder" in capsys.readouterr().err
    assert pq.read_table(tmp_path / "out") == table


def test_a_broken_record_leaves_no_table_unless_it_is_skipped(spark, store, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "a.jsonl").write_text('{"text": "cat"}\n')
    (corpus / "b.jsonl").write_text('{"text": "dog"}\n{"text": \n{"text": "red"}\n')
    with pytest.raises(SparkEmbedError, match=r"b\.jsonl, line 2"):
        spark_embed.embed_files(corpus, store, tmp_path / "out", spark=spark)
    assert list(tmp_path.iterdir()) == [corpus]
    assert spark_embed.embed_files(corpus, store, tmp_path / "out", spark=spark, skip_bad_records=True) == (3, 0, 1)
    assert spark.read.parquet(str(tmp_path / "out")).count() == 3
    assert pq.read_table(tmp_path / "out/_skipped")["place"].to_pylist() == [2]


def test_paragraphs_of_a_file_saved_on_windows(engine, store, tmp_path):
    (tmp_path / "a.txt").write_bytes("cat\r\ndog\r\n\r\nred\r\n".encode("utf-16"))
    spark_embed.embed_files(tmp_path / "a.txt", store, tmp_path / "out", spark=engine, document="paragraph")
    table = pq.read_table(tmp_path / "out")
    assert table["place"].to_pylist() == [1, 4]
    assert_same(table["vector"].to_pylist(), [slow_vector(store, ["cat", "dog"]), slow_vector(store, ["red"])])


def test_the_store_alone_knows_how_to_tokenize(train):
    store = train(dim=4, epochs=1, tokenizer="whitespace", keep_case=True, stop_words="dog")
    assert embedded(store, ["York york cat, dog"]) == [WordVectors.of(store).vector("York").tolist()]


@given(st.lists(TEXTS, max_size=4), st.sampled_from(WEIGHTINGS))
def test_remembered_words_change_no_vector(store_without_phrases, batches, weighting):
    store = store_without_phrases
    for texts in batches:
        found = embedded(store, texts, "fasttext", weighting)
        assert_same(found, [slow_vector(store, store.tokenizer(text), "fasttext", weighting) for text in texts])


def test_a_result_has_every_record_and_is_no_input(spark, store, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": "a", "text": "cat"}\n{"id": "b", "text": null}\n')
    (tmp_path / "existing").mkdir()
    for name in ("existing", "new"):
        assert spark_embed.embed_files(tmp_path, store, tmp_path / name) == (2, 1, 0)
        assert pq.read_table(tmp_path / name)["id"].to_pylist() == ["a", "b"]
    assert spark.range(1).count() == 1


def test_a_table_of_the_catalog_is_embedded(spark, store, tmp_path):
    rows = [(7, "Cat dog", [datetime(2020, 1, 2, tzinfo=UTC)]), (8, None, None), (9, "red", [])]
    spark.createDataFrame(rows, "id long, `the.text` string, seen array<timestamp>").repartition(
        5
    ).createOrReplaceTempView("reviews")
    assert main(["embed", store.root, "table:reviews", "--out", str(tmp_path / "out"), "--keep-columns", "seen"]) == 0
    table = pq.read_table(tmp_path / "out").sort_by("id")
    assert table["id"].to_pylist() == [7, 8, 9]
    assert table["seen"].to_pylist() == [row[2] for row in rows]
    assert_same(table["vector"].to_pylist(), [slow_vector(store, ["cat", "dog"]), None, slow_vector(store, ["red"])])
    spark.table("reviews").limit(0).createOrReplaceTempView("nothing")
    assert spark_embed.embed_files("table:nothing", store, tmp_path / "empty", spark=spark, keep_columns="seen") == (
        0,
        0,
        0,
    )
    assert pq.read_table(tmp_path / "empty").schema == table.schema
    for inputs, message in ((["table:absent"], "no table 'absent'"), (["table:reviews", tmp_path], "only input")):
        with pytest.raises(SparkEmbedError, match=message):
            spark_embed.embed_files(inputs, store, tmp_path / "refused", spark=spark)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "out"]


@pytest.mark.parametrize("document", ["record", "paragraph"])
def test_one_large_file_is_split_between_tasks(engine, store, lines, tmp_path, monkeypatch, document):
    (tmp_path / "a.txt").write_text("".join(line + "\n" * (1 + number % 2) for number, line in enumerate(lines)))
    spark_embed.embed_files(tmp_path / "a.txt", store, tmp_path / "whole", spark=engine, document=document)
    monkeypatch.setattr(folders, "split_shards", partial(split_shards, piece_bytes=2000))
    spark_embed.embed_files(tmp_path / "a.txt", store, tmp_path / "split", spark=InProcessEngine(2), document=document)
    assert len(list((tmp_path / "split").glob("part-*"))) > 4
    assert pq.read_table(tmp_path / "split") == pq.read_table(tmp_path / "whole")


def test_a_file_that_cannot_be_split_uses_all_cores_of_its_task(store, lines, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("\n".join([*lines, ""]))
    expected, of_records, meeting = embedded(store, lines), Embedder.of_records, threading.Barrier(3, timeout=20)

    def side_by_side(*arguments):
        meeting.wait()
        return of_records(*arguments)

    monkeypatch.setattr(embedder, "BATCH_VALUES", 6 * 50)  # six batches
    monkeypatch.setattr(Embedder, "of_records", side_by_side)
    spark_embed.embed_files(tmp_path / "a.txt", store, tmp_path / "out", spark=InProcessEngine(3))
    assert pq.read_table(tmp_path / "out")["vector"].to_pylist() == expected


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_normalised_vectors_keep_their_direction(store, weighting):
    plain, nothing = embedded(store, ["cat dog red", "qqq"], weighting=weighting)
    found = embedded(store, ["cat dog red", "qqq"], weighting=weighting, normalise=True)
    assert_same(found, [plain / np.linalg.norm(plain), nothing])


def test_a_frame_keeps_columns_and_joins_texts(spark, store):
    rows = [(1, "Cat", "dog", [2.5], ["red"]), (2, None, "red", None, None)]
    frame = spark.createDataFrame(rows, "id int, title string, body string, scores array<double>, tags array<string>")
    result = spark_embed.embed(
        frame, store, text_column=["title", "body"], keep_columns=["scores", "Title"], normalise=True
    )
    first, second = embedded(store, ["cat dog", "red"], normalise=True)
    assert result.columns == ["id", "scores", "title", "vector"]
    assert list(map(tuple, result.collect())) == [(1, [2.5], "Cat", first), (2, None, None, second)]
    with pytest.raises(SparkEmbedError, match="no column 'stars'"):
        spark_embed.embed(frame, store, text_column="body", keep_columns="stars")


def test_a_frame_with_its_text_in_a_field(spark, store):
    frame = spark.createDataFrame([((7, "Cat dog"),)], "doc struct<key: int, text: string>")
    result = spark_embed.embed(frame, store, text_column="doc.text", id_column="doc.key")
    assert result.dtypes == [("doc.key", "int"), ("vector", "array<float>")]
    assert tuple(result.first()) == (7, *embedded(store, ["cat dog"]))
