"""fastText on words that defeat a plain sum of steps, and from pretrained n-grams."""

import gzip
import json

import numpy as np
import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store, WordVectors
from spark_embed.train.word2vec import sharing, worker
from tests.corpora import topic_lines, topic_purity, write_shards
from tests.train.baskets import basket_lines, group_purity

UNKNOWN = ["ship99", "catalogue", "rockstar", "starship"]


@pytest.mark.parametrize(
    ("pattern", "workers"),
    [("sku{:08d}", 1), ("sku{:08d}", 17), ("{:012d}", 2), ("item" * 6 + "{:04d}", 1)],
)
def test_ids_find_their_group(run, store, tmp_path, pattern, workers):
    lines, groups = basket_lines(6000, 100, pattern)
    run(write_shards(tmp_path / "corpus", lines), method="fasttext", dim=48, workers=workers, epochs=3)
    assert group_purity(store, groups) > 0.9


def test_spelling_is_trusted_only_where_it_tells_meaning(run, tmp_path, monkeypatch):
    measured = []
    monkeypatch.setattr(worker, "likeness", lambda *given: measured.append(sharing.likeness(*given)) or measured[-1])
    for is_shuffled in (True, False):
        corpus = write_shards(tmp_path / f"corpus-{is_shuffled}", basket_lines(4000, 100, "sku{:08d}", is_shuffled)[0])
        run(corpus, tmp_path / str(is_shuffled), method="fasttext", dim=48)
        assert measured[-1] < sharing.FULL_LIKENESS / 2 if is_shuffled else measured[-1] > sharing.FULL_LIKENESS


@pytest.mark.parametrize("workers", [1, 4])
def test_a_word_of_one_repeated_syllable_harms_no_other(run, tmp_path, workers):
    lines, norms = topic_lines(1600, topics=("hat", "ship", "chart", "aha")), []
    for name, extra in {"clean": "", "laughing": "ha" * 1000}.items():
        corpus = write_shards(tmp_path / f"{name}-corpus", [f"{line} {extra}" for line in lines[:6]] + lines[6:])
        run(corpus, tmp_path / name, method="fasttext", workers=workers)
        norms.append(WordVectors.of(tmp_path / name).norms)
    assert topic_purity(tmp_path / "laughing", words=WordVectors.of(tmp_path / "clean").words.to_pylist()) > 0.98
    assert norms[1].max() < 1.5 * norms[0].max()


def test_such_a_word_costs_real_text_nothing(shared, run, tmp_path):
    with gzip.open(shared / "corpus/wiki/part-00.jsonl.gz") as file:
        lines = "\n".join(json.loads(record)["text"] for record in file)[:2_500_000].splitlines()
    scores = []
    for name, extra in {"clean": "", "laughing": "ha" * 1000}.items():
        marked = [f"{line} {extra}" if number % (len(lines) // 6) == 9 else line for number, line in enumerate(lines)]
        run(write_shards(tmp_path / f"{name}-corpus", marked), tmp_path / name, method="fasttext", dim=32, sample=1e-4)
        vectors = WordVectors.of(tmp_path / name)
        scores.append(spark_embed.quality(spark_embed.evaluate(vectors, shared / "eval/MEN-TR-3k.txt")))
    assert scores[0] > 0.3
    assert scores[1] == pytest.approx(scores[0], abs=0.02)


def test_subword_cbow_answers_for_unknown_words_and_exports_them(run, store, topics, tmp_path):
    fasttext = pytest.importorskip("fasttext")
    run(topics, method="fasttext-cbow")
    assert topic_purity(store) > 0.98
    assert topic_purity(store, words=["ship99", "rock77"]) == 1
    spark_embed.export_vectors(store, tmp_path / "model.bin", "fasttext")
    official, words = fasttext.load_model(str(tmp_path / "model.bin")), ["cat3", "star12", "ship99", "rock77"]
    ours = WordVectors.of(store).vectors_of(words)[0]
    np.testing.assert_allclose([official[word] for word in words], ours, atol=1e-4)


def cosines(first, second):
    return np.einsum("ij,ij->i", first, second) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


@pytest.mark.parametrize("is_file", [False, True])
def test_pretrained_ngrams_are_taken_over(run, store, topics, tmp_path, is_file):
    start = tmp_path / "start"
    run(topics, start, method="fasttext", min_ngram=2, max_ngram=4, buckets=5000)
    before = WordVectors.of(start)
    if is_file:
        spark_embed.export_vectors(start, start := tmp_path / "start.bin", "fasttext")
    # Only a part of the start's buckets is in use here, and some words are new.
    corpus = write_shards(tmp_path / "corpus", topic_lines(400, topics=("cat", "shipment")))
    words = [*UNKNOWN, "cat3", "shipment7", "rock5"]
    for _ in range(2):  # and through a refresh
        run(corpus, method="fasttext", init_from=start, rate=1e-9, workers=2)
        assert Store(store).vectors("fasttext").ngrams == Store(tmp_path / "start").vectors("fasttext").ngrams
        found = WordVectors.of(store, "fasttext").vectors_of(words)[0]
        assert cosines(found, before.vectors_of(words)[0])[:-1].min() > 0.9999
        write_shards(corpus, topic_lines(100, 5, topics=("cat", "shipment")), first=1)
    assert Store(store).vectors("fasttext").training.warm
    with pytest.raises(SparkEmbedError, match="add --min-ngram 2"):
        run(corpus, min_ngram=4)
