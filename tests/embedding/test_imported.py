"""Imported vectors are used as they were given, whatever the store does to its own corpus."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store, WordVectors
from spark_embed.embedding.embedder import EmbedderSpec, embedder_of
from spark_embed.engine.in_process import InProcessEngine
from tests.embedding.support import embedded

WORDS = ["the", "us", "US", "Paris", "PARIS", "New", "York", "Los_Angeles", "Москва", "cat"]
ROW = dict(zip(WORDS, np.eye(len(WORDS)), strict=True))


def with_import(folder):
    rows = (f"{word} {' '.join(map(str, row))}\n" for word, row in ROW.items())
    (folder / "vectors.txt").write_text("".join(rows))
    spark_embed.import_vectors(folder / "vectors.txt", folder / "store")
    return Store(folder / "store")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    (folder / "corpus.txt").write_text("the new york\n" * 10 + "us\n" * 20 + "paris\n" * 5 + "cat\n" * 65)
    options = {"stop_words": "the", "phrases": True, "tables": "vocabulary", "quiet": True}
    spark_embed.count(folder / "corpus.txt", folder / "store", spark=InProcessEngine(), **options)
    store = with_import(folder)
    assert store.tokenizer("the New York") == ["new_york"]
    return store


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("US", "US"),
        ("us", "us"),
        ("Us", "us"),
        ("PARIS", "PARIS"),
        ("paris", "Paris"),
        ("москва", "Москва"),
        ("The", "the"),
    ],
)
def test_another_case_is_taken_only_where_the_word_is_absent(store, typed, meant):
    expected = [ROW[meant].tolist()]
    assert embedded(store, [typed]) == embedded(store, [[typed]]) == expected
    assert embedder_of(EmbedderSpec.of(store, None)).of_words(pa.array([typed])).to_pylist() == expected
    assert [WordVectors.of(store).vector(typed).tolist()] == expected


def test_the_stop_words_and_phrases_of_the_corpus_change_nothing(store, tmp_path, engine):
    expected = [pytest.approx((ROW["the"] + ROW["New"] + ROW["York"] + ROW["US"]) / 4)]
    assert embedded(store, ["the new york US"]) == expected
    (tmp_path / "a.txt").write_text("the new york\nUS\n")
    spark_embed.embed_files(tmp_path / "a.txt", store, tmp_path / "out", spark=engine, document="file")
    assert pq.read_table(tmp_path / "out")["vector"].to_pylist() == expected
    found = embedder_of(EmbedderSpec.of(store, None)).of_words(pa.array(["los angeles", None, "Rome"]))
    assert found.to_pylist() == [ROW["Los_Angeles"].tolist(), None, None]


def test_a_word_weighs_what_the_corpus_counted_for_it(store):
    us, paris = math.log10(2) * math.log10(100 / 20), math.log10(3) * math.log10(100 / 5)
    expected = (us * ROW["US"] + paris * ROW["Paris"]) / (us + paris)
    assert embedded(store, ["The US Paris paris"], weighting="tfidf") == [pytest.approx(expected)]

    fractions = {"us": 0.2, "Paris": 0.05, "cat": 0.65}
    common = sum(fraction * 1e-3 / (1e-3 + fraction) * ROW[word] for word, fraction in fractions.items())
    expected = (ROW["US"] / 201 + ROW["Paris"] / 51) / 2
    expected -= common * (expected @ common) / (common @ common)
    assert embedded(store, ["The US Paris"], weighting="sif") == [pytest.approx(expected, abs=1e-8)]


def test_weights_need_a_corpus(tmp_path):
    with pytest.raises(SparkEmbedError, match="needs word counts"):
        embedded(with_import(tmp_path), ["Paris"], weighting="sif")
