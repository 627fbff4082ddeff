"""One suite for all methods."""

import itertools

import numpy as np
import pytest

import spark_embed
from spark_embed import SparkEmbedError, Store
from spark_embed.store.writer import Writer
from spark_embed.train.methods import METHODS
from tests.corpora import matrix, rows, topic_purity, write_shards

every_method = pytest.mark.parametrize("method", METHODS)


@every_method
@pytest.mark.parametrize("workers", [1, 3])
def test_neighbours_share_a_topic(run, store, topics, method, workers):
    run(topics, method=method, workers=workers, threads=2, epochs=15 if method == "glove" else 2)
    assert topic_purity(store) > 0.98
    assert rows(store, f"vectors/{method}", "id", "word", "count") == rows(store, "vocabulary", "id", "word", "count")
    losses = [loss for (loss,) in rows(store, f"loss/{method}", "loss")]
    assert 0 <= losses[-1] <= losses[0]
    assert len(losses) > 1


def test_a_small_vocabulary_is_not_thinned_away_by_default(engine, store, topics):
    spark_embed.run(topics, store, spark=engine, quiet=True)
    assert topic_purity(store) > 0.98


@every_method
@pytest.mark.parametrize("workers", [1, 2])
def test_a_resumed_run_gives_the_same_bits(run, store, topics, tmp_path, monkeypatch, method, workers):
    options = {"method": method, "round_tokens": 2000 if workers == 1 else None, "epochs": 3, "svd_tolerance": 1e-4}
    run(topics, tmp_path / "unbroken", workers=workers, **options)
    calls, remember = itertools.count(1), Writer.remember

    def interrupted(*arguments):
        if next(calls) == 3:  # with that round's files written, but not its checkpoint
            raise KeyboardInterrupt
        remember(*arguments)

    monkeypatch.setattr(Writer, "remember", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(topics, workers=workers, **options)
    record = run(topics, workers=7, dim=16, sample=0, **options)
    rounds = Store(store).vectors(method).training.rounds
    assert next(calls) - 4 == rounds - 2
    assert list(record.plan) == [f"vectors/{method}"]
    assert matrix(store).tobytes() == matrix(tmp_path / "unbroken").tobytes()


def test_the_seed_and_the_output_matter(run, tmp_path, topics):
    for name, options in {"a": {}, "b": {"seed": 2}, "c": {"output": "w"}, "d": {"output": "w+c"}}.items():
        run(topics, tmp_path / name, **options)
    assert len({matrix(tmp_path / name).tobytes() for name in "abcd"}) == 3


@pytest.mark.parametrize(("method", "workers"), [("sgns", 1), ("cbow", 1), ("fasttext", 3), ("glove", 1)])
def test_divergence_names_the_rate_and_keeps_the_old_model(run, store, topics, method, workers):
    run(topics, method=method)
    before = matrix(store).copy()
    with pytest.raises(SparkEmbedError, match="diverged at learning rate 50"):
        run(topics, rate=50, workers=workers)
    assert np.array_equal(matrix(store), before)
    assert run(topics).outcome == "unchanged"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "corpus is empty"),
        (["", " "], "corpus is empty"),
        (["a b c"], "lower --min-count"),
        (["a"] * 9, "running text"),
    ],
)
@pytest.mark.parametrize("method", ["sgns", "glove"])
def test_an_empty_corpus_names_its_cause(run, store, tmp_path, lines, cause, method):
    with pytest.raises(SparkEmbedError, match=cause):
        run(write_shards(tmp_path / "corpus", lines), method=method)
    with pytest.raises(SparkEmbedError, match="no published version"):
        Store(store)


@every_method
def test_more_dimensions_than_words(run, store, tmp_path, method):
    run(write_shards(tmp_path / "corpus", ["a b c", "a c", "b b"] * 9), method=method, dim=33, workers=2, epochs=1)
    assert matrix(store).shape == (3, 33)
    assert np.isfinite(matrix(store)).all()


def test_train_needs_no_input(count, engine, store, topics):
    count(topics, tables="vocabulary")
    for shard in topics.iterdir():
        shard.unlink()
    record = spark_embed.train_store(store, spark=engine, method="cbow", dim=16, sample=0, quiet=True)
    assert list(record.plan) == ["vectors/cbow"]
    assert topic_purity(store) > 0.98
