"""Skip-gram, CBOW and fastText, from a corpus to their tables."""

import itertools
import math

import numpy as np
import pytest

from spark_embed import WordVectors
from spark_embed.kernels.random import draw_from_alias
from spark_embed.train.word2vec import schedule, worker
from tests.corpora import matrix, rows, topic_lines, topic_purity, write_shards

word2vec = pytest.mark.parametrize("method", ["sgns", "cbow", "fasttext"])


@word2vec
def test_many_workers_do_not_diverge(run, tmp_path, topics, method):
    norms = []
    for workers in (1, 40):
        run(
            topics, out := tmp_path / str(workers), method=method, workers=workers, epochs=20 if method == "sgns" else 4
        )
        norms.append(np.median(WordVectors.of(out).norms))
    assert topic_purity(out) > 0.98
    assert 1 / 3 < norms[1] / norms[0] < 3


@word2vec
@pytest.mark.parametrize(("workers", "threads"), [(1, 2), (1, 16), (2, 4)])
def test_threads_learn_on_their_own_copies_of_hot_rows(run, store, tmp_path, monkeypatch, method, workers, threads):
    copied, train = [], worker.train
    monkeypatch.setattr(worker, "train", lambda *given: copied.append(len(given[-1].rows)) or train(*given))
    corpus = write_shards(tmp_path / "corpus", topic_lines(60_000, words=8))
    run(corpus, method=method, workers=workers, threads=threads, epochs=3)
    assert np.median(copied) >= 2 * len(rows(store, "vocabulary", "count"))
    assert topic_purity(store) > 0.98


def test_the_merge_learns_what_the_plain_mean_does_not(run, tmp_path):
    corpus = write_shards(
        tmp_path / "corpus", topic_lines(6000, topics=[f"t{a}{b}" for a in "abcdefghij" for b in "abcdefghij"])
    )
    for merge in ("curvature", "mean"):
        run(corpus, tmp_path / merge, workers=32, merge=merge, epochs=2, round_tokens=400)
    loss = {merge: rows(tmp_path / merge, "loss/sgns", "loss")[-1][0] for merge in ("curvature", "mean")}
    assert loss["curvature"] < 0.8 * loss["mean"]


@pytest.mark.parametrize("workers", [1, 16])
def test_loss_is_the_mean_per_pair(run, store, tmp_path, workers):
    corpus = write_shards(tmp_path / "corpus", topic_lines(2000, words=250))
    run(corpus, workers=workers, rate=1e-9, negatives=7, epochs=1)
    assert [loss for (loss,) in rows(store, "loss/sgns", "loss")][-1] == pytest.approx(8 * math.log(2), rel=0.005)


@pytest.mark.parametrize(("method", "lowest", "other"), [("sgns", 0.025, 0.05), ("cbow", 0.05, 0.1)])
def test_only_the_default_rate_is_lower_in_a_long_run(run, tmp_path, topics, monkeypatch, method, lowest, other):
    def trained(name, **options):
        run(topics, tmp_path / name, method=method, **options)
        return matrix(tmp_path / name)

    short = trained("short")
    monkeypatch.setattr(schedule, "LONG_RUN_TOKENS", 100)
    assert np.array_equal(trained("long"), trained("lowest", rate=lowest))
    assert np.array_equal(trained("given", rate=other), short)


def test_the_rate_falls_once_and_shares_are_equal(run, tmp_path, monkeypatch):
    sizes = (3000, 0, 1, 7, 40, 300, 2, 900)
    corpus = write_shards(
        tmp_path / "corpus", *(topic_lines(size, topics=[f"shard{n}x"]) for n, size in enumerate(sizes))
    )
    calls, texts, train, numbers_in = [], [], worker.train, worker.numbers_in
    monkeypatch.setattr(worker, "FEWEST_STRETCHES", 1)

    def spy(model, tokens, objective, first_rate, last_rate, *rest):
        calls.append((first_rate, last_rate, texts[-1]))
        return train(model, tokens, objective, first_rate, last_rate, *rest)

    monkeypatch.setattr(worker, "train", spy)
    monkeypatch.setattr(worker, "numbers_in", lambda own, ids: texts.append(ids) or numbers_in(own, ids))
    run(corpus, workers=4, min_count=1)
    rounds = {rates: [call[2] for call in group] for rates, group in itertools.groupby(calls, lambda call: call[:2])}
    starts, ends = zip(*rounds, strict=True)
    assert (*starts, ends[-1]) == pytest.approx((0.05, *ends[:-1], 0), abs=1e-5)
    assert all(np.less(ends, starts))
    assert sum(np.count_nonzero(call[2] >= 0) for call in calls) == 5 * 12 * sum(sizes)
    for shares in list(rounds.values())[1:]:
        assert len(shares) == 4
        assert np.ptp(list(map(len, shares))) <= 1
        # The largest shard's 25 words have the lowest ids, and 71% of the tokens.
        assert [np.mean(share[share >= 0] < 25) for share in shares] == pytest.approx([0.71] * 4, abs=0.15)


def test_the_noise_exponent_decides_how_often_rare_words_are_noise(run, tmp_path, monkeypatch):
    corpus, rare, train = write_shards(tmp_path / "corpus", ["a a a a a a a a a b"] * 50), [], worker.train

    def spy(model, tokens, objective, *rest):
        rare.append(draw_from_alias(objective.noise, 20_000, 1).mean())
        return train(model, tokens, objective, *rest)

    monkeypatch.setattr(worker, "train", spy)
    for exponent in (None, 0, 1):
        run(corpus, tmp_path / str(exponent), noise_exponent=exponent)
        assert rare[-1] == pytest.approx(1 / (1 + 9 ** (0.75 if exponent is None else exponent)), abs=0.01)


def test_one_long_line_is_trained_to_its_end(run, store, tmp_path):
    line = " ".join(word for topic in ("cat", "ship", "star") for word in topic_lines(700, topics=[topic]))
    run(write_shards(tmp_path / "corpus", [line]), workers=2)
    assert topic_purity(store) > 0.98


def test_fasttext_knows_unseen_words(run, store, topics):
    run(topics, method="fasttext")
    assert topic_purity(store, words=["ship99", "rock77"]) == 1
    assert WordVectors.of(store).vector("") is None


def test_packing_by_shuffle_keeps_every_token(run, store, tmp_path, monkeypatch, engine):
    corpus = write_shards(tmp_path / "corpus", *(topic_lines(20_000, seed) for seed in range(3)))
    seen, train = [], worker.train
    engine.task_bytes = 0
    monkeypatch.setattr("spark_embed.train.word2vec.packing.TOKENS_PER_TASK", 100_000)
    monkeypatch.setattr(worker, "train", lambda model, ids, *rest: seen.append(ids) or train(model, ids, *rest))
    run(corpus, epochs=1)
    assert len(list((store / "segments").glob("*.tokens"))) == 3
    ids = np.concatenate(seen)
    assert np.bincount(ids[ids >= 0]).tolist() == [count for (count,) in rows(store, "vocabulary", "count")]
