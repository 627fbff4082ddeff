"""One suite for all five methods."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.linalg import svds

import spark_embed
from spark_embed import SparkEmbedError, Store, WordVectors
from spark_embed.engine.spark import Cluster
from spark_embed.store.writer import Writer
from spark_embed.train.methods import METHODS
from spark_embed.train.word2vec import schedule, worker
from tests.corpora import matrix, rows, topic_lines, topic_purity, write_shards, zipf_lines

every_method = pytest.mark.parametrize("method", METHODS)
word2vec = pytest.mark.parametrize("method", ["sgns", "cbow", "fasttext"])


@every_method
@pytest.mark.parametrize("workers", [1, 3])
def test_neighbours_share_a_topic(run, store, topics, method, workers):
    run(topics, method=method, workers=workers, threads=2, epochs=15 if method == "glove" else 2)
    assert topic_purity(store) > 0.98
    assert rows(store, f"vectors/{method}", "id", "word", "count") == rows(store, "vocabulary", "id", "word", "count")
    losses = [loss for (loss,) in rows(store, f"loss/{method}", "loss")]
    assert 0 <= losses[-1] <= losses[0]
    assert len(losses) > 1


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
    rounds = Store(store).artifact(f"vectors/{method}").facts["rounds"]
    assert next(calls) - 4 == rounds - 2
    assert list(record.plan) == [f"vectors/{method}"]
    assert matrix(store).tobytes() == matrix(tmp_path / "unbroken").tobytes()


def test_glove_gives_the_same_bits_for_any_workers_and_threads(run, tmp_path, topics):
    for workers, threads in ((1, 1), (1, 2), (4, 2)):
        run(topics, tmp_path / f"{workers}-{threads}", method="glove", workers=workers, threads=threads)
    assert len({matrix(tmp_path / name).tobytes() for name in ("1-1", "1-2", "4-2")}) == 1


def test_the_seed_and_the_output_matter(run, tmp_path, topics):
    for name, options in {"a": {}, "b": {"seed": 2}, "c": {"output": "w"}, "d": {"output": "w+c"}}.items():
        run(topics, tmp_path / name, **options)
    assert len({matrix(tmp_path / name).tobytes() for name in "abcd"}) == 3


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


@pytest.mark.parametrize(("method", "workers"), [("sgns", 1), ("cbow", 1), ("fasttext", 3), ("glove", 1)])
def test_divergence_names_the_rate_and_keeps_the_old_model(run, store, topics, method, workers):
    run(topics, method=method)
    before = matrix(store).copy()
    with pytest.raises(SparkEmbedError, match="diverged at learning rate 50"):
        run(topics, rate=50, workers=workers)
    assert np.array_equal(matrix(store), before)
    assert run(topics).outcome == "unchanged"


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
    calls, train = [], worker.train
    monkeypatch.setattr(worker, "FEWEST_LOSS_POINTS", 1)

    def spy(model, tokens, objective, first_rate, last_rate, *rest):
        calls.append((first_rate, last_rate, tokens))
        return train(model, tokens, objective, first_rate, last_rate, *rest)

    # Tasks run in this process, where they can be watched.
    monkeypatch.setattr(Cluster, "map_batches", lambda _, function, items: function(list(items)))
    monkeypatch.setattr(worker, "train", spy)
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


def test_one_long_line_is_trained_to_its_end(run, store, tmp_path):
    line = " ".join(word for topic in ("cat", "ship", "star") for word in topic_lines(700, topics=[topic]))
    run(write_shards(tmp_path / "corpus", [line]), workers=2)
    assert topic_purity(store) > 0.98


def test_fasttext_knows_unseen_words(run, store, topics):
    run(topics, method="fasttext")
    assert topic_purity(store, words=["ship99", "rock77"]) == 1
    assert WordVectors.of(store).vector("") is None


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
def test_too_large_a_model_is_refused(run, store, tmp_path, monkeypatch, method):
    monkeypatch.setattr("spark_embed.engine.executors._memory", lambda: (400 << 20, 0, 0))
    corpus = write_shards(tmp_path / "corpus", topic_lines(2000, words=5000))
    with pytest.raises(SparkEmbedError, match=r"needs [\d,]+ bytes per worker.*--dim"):
        run(corpus, method=method, dim=2000, min_count=1)


@pytest.mark.parametrize("buckets", [10_000, 2_000_000])
def test_the_estimate_holds_what_training_allocates(run, tmp_path, monkeypatch, buckets):
    """Beside an idle worker's own memory, which the benchmark `estimates` includes."""
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (2000, 10, 5))
    corpus = write_shards(tmp_path / "corpus", [" ".join(map("".join, line)) for line in letters])
    estimates, peaks = [], []

    def watched(_, function, items):
        tracemalloc.start()
        results = function(list(items))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return results

    run(corpus, tmp_path / "compiled", method="fasttext", dim=1, min_count=1, epochs=1)
    monkeypatch.setattr(Cluster, "map_batches", watched)
    monkeypatch.setattr(
        "spark_embed.train.word2vec.training.check_memory", lambda _, __, needed, *rest: estimates.append(needed) or 0
    )
    run(corpus, method="fasttext", dim=512, buckets=buckets, min_count=1, epochs=1)
    assert max(peaks) == pytest.approx(estimates[0], rel=0.25)


def sparse_table(store, table, *columns):
    row, column, value = (np.array(values) for values in zip(*rows(store, table, *columns), strict=True))
    return coo_matrix((value, (np.unique(row, return_inverse=True)[1] if table == "tfidf" else row, column)))


@pytest.mark.parametrize("kind", ["raw", "log", "ppmi", "tfidf"])
def test_svd_is_the_least_squares_optimum(run, store, tmp_path, kind):
    corpus = write_shards(tmp_path / "corpus", zipf_lines(1500))
    run(
        corpus,
        method="svd",
        tables="ppmi",
        svd_matrix=kind,
        svd_exponent=1,
        svd_tolerance=1e-5,
        dim=8,
        workers=3,
        sides="left",
    )
    if kind == "tfidf":
        dense = sparse_table(store, "tfidf", "doc_id", "word_id", "tfidf").toarray().T
    else:
        dense = sparse_table(store, "ppmi" if kind == "ppmi" else "cooccurrence").toarray()
        dense = np.log1p(dense) if kind == "log" else dense
    values = np.linalg.svd(dense, compute_uv=False)
    assert Store(store).artifact("vectors/svd").facts["singular_values"] == pytest.approx(values[:8], rel=1e-3)
    assert np.linalg.norm(matrix(store), axis=0) == pytest.approx(values[:8], rel=1e-3)
    left = np.linalg.qr(matrix(store).astype(float))[0]
    assert np.linalg.norm(dense - left @ (left.T @ dense)) == pytest.approx(np.linalg.norm(values[8:]), rel=1e-3)


def test_svd_of_70000_words_matches_scipy(run, store, tmp_path):
    random = np.random.default_rng(0)
    ids = np.concatenate([np.arange(70_000), random.zipf(1.2, 330_000) % 70_000])
    lines = (" ".join(f"w{word}" for word in line) for line in random.permutation(ids).reshape(-1, 20))
    run(write_shards(tmp_path / "corpus", lines), method="svd", svd_matrix="log", dim=20, min_count=1, window=2)
    expected = svds(sparse_table(store, "cooccurrence").tocsr().log1p(), 20, return_singular_vectors=False)[::-1]
    assert len(matrix(store)) == 70_000
    assert Store(store).artifact("vectors/svd").facts["singular_values"] == pytest.approx(expected, rel=0.01)


@every_method
def test_more_dimensions_than_words(run, store, tmp_path, method):
    run(write_shards(tmp_path / "corpus", ["a b c", "a c", "b b"] * 9), method=method, dim=33, workers=2, epochs=1)
    assert matrix(store).shape == (3, 33)
    assert np.isfinite(matrix(store)).all()


def test_train_needs_no_input(count, spark, store, topics):
    count(topics, tables="vocabulary")
    for shard in topics.iterdir():
        shard.unlink()
    record = spark_embed.train_store(store, spark=spark, method="cbow", dim=16, sample=0, quiet=True)
    assert list(record.plan) == ["vectors/cbow"]
    assert topic_purity(store) > 0.98


def test_packing_in_cohorts_keeps_every_token(run, store, tmp_path, monkeypatch):
    corpus = write_shards(tmp_path / "corpus", *(topic_lines(20_000, seed) for seed in range(3)))
    seen, train = [], worker.train
    monkeypatch.setattr("spark_embed.train.word2vec.packing.MOST_SOURCES", 2)
    monkeypatch.setattr(Cluster, "map_batches", lambda _, function, items: function(list(items)))
    monkeypatch.setattr(worker, "train", lambda model, ids, *rest: seen.append(ids) or train(model, ids, *rest))
    run(corpus, epochs=1)
    assert len(list((store / "segments").glob("*.tokens"))) == 3
    ids = np.concatenate(seen)
    assert np.bincount(ids[ids >= 0]).tolist() == [count for (count,) in rows(store, "vocabulary", "count")]
