"""GloVe and SVD, from a corpus to their tables."""

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.linalg import svds

from spark_embed import Store
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.train import glove
from tests.corpora import matrix, rows, topic_lines, write_shards, zipf_lines


def training(store):
    return Store(store).vectors().training


def test_glove_gives_the_same_bits_for_any_workers_and_threads(run, tmp_path, topics):
    shapes = {"a": (1, 1), "b": (1, 2), "c": (2, 1), "d": (32, 2)}
    for name, (workers, cores) in shapes.items():
        options = {"workers": workers, "threads": cores, "spark": InProcessEngine(cores)}
        run(topics, tmp_path / name, method="glove", epochs=2, **options)
    assert len({matrix(tmp_path / name).tobytes() for name in shapes}) == 1
    assert [training(tmp_path / name).rounds for name in "cd"] == [2, 2]


def test_glove_learns_that_words_never_met_unless_it_has_the_published_objective(run, tmp_path):
    lines = topic_lines(1500, words=100)
    corpus = write_shards(tmp_path / "corpus", lines)

    def predicted_for_empty_cells(name, **options):
        run(corpus, tmp_path / name, method="glove", epochs=3, **options)
        rows = training(tmp_path / name).matrix.under(str(tmp_path / name)).read()
        words, contexts = rows[::2], rows[1::2]
        logs = words[:, :16] @ contexts[:, :16].T + words[:, 16, None] + contexts[:, 16]
        return logs[sparse_table(tmp_path / name, "cooccurrence").toarray() == 0].mean()

    published = predicted_for_empty_cells("published", decay=0)
    assert predicted_for_empty_cells("explicit", decay=0, empty_weight=0) == published
    assert predicted_for_empty_cells("default") < published - 0.5


@pytest.mark.parametrize("legs", [1, 3])
def test_rounds_that_are_cut_short_to_spare_the_disks_give_the_same_bits(run, tmp_path, topics, monkeypatch, legs):
    run(topics, tmp_path / "whole", method="glove", epochs=2)
    model = training(tmp_path / "whole").matrix
    monkeypatch.setattr(glove, "SHUFFLED_BYTES", legs * 4 * model.rows * model.width)
    run(topics, tmp_path / "cut", method="glove", epochs=2, workers=4)
    assert training(tmp_path / "cut").rounds == -(-8 // legs)
    assert matrix(tmp_path / "cut").tobytes() == matrix(tmp_path / "whole").tobytes()


@pytest.mark.parametrize("method", ["glove", "svd"])
def test_a_model_larger_than_a_worker_gives_the_same_bits(run, tmp_path, method):
    corpus = write_shards(
        tmp_path / "corpus", [" ".join(f"w{(7 * i + j * j) % 8000}" for j in range(9)) for i in range(8000)]
    )
    options = {"method": method, "dim": 48, "epochs": 1, "svd_tolerance": 0.3}
    run(corpus, tmp_path / "whole", **options)
    run(corpus, tmp_path / "parted", worker_memory=1, **options)
    assert matrix(tmp_path / "whole").nbytes > 1 << 20
    assert matrix(tmp_path / "parted").tobytes() == matrix(tmp_path / "whole").tobytes()
    assert training(tmp_path / "parted").workers == (16 if method == "glove" else 1)


@pytest.mark.parametrize("method", ["glove", "svd"])
def test_sparks_shuffle_gives_the_same_bits(run, spark, tmp_path, topics, method):
    options = {"method": method, "workers": 2, "epochs": 1, "svd_tolerance": 0.9}
    run(topics, tmp_path / "here", **options)
    run(topics, tmp_path / "spark", spark=spark, **options)
    assert matrix(tmp_path / "spark").tobytes() == matrix(tmp_path / "here").tobytes()


@pytest.mark.parametrize("method", ["sgns", "glove", "svd"])
def test_a_small_job_takes_one_worker_of_a_large_cluster(run, store, topics, monkeypatch, method):
    monkeypatch.setattr(InProcessEngine, "executors", 1000)
    run(topics, method=method, epochs=1)
    assert training(store).workers == 1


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
    assert Store(store).vectors("svd").singular_values == pytest.approx(values[:8], rel=1e-3)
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
    assert Store(store).vectors("svd").singular_values == pytest.approx(expected, rel=0.01)
