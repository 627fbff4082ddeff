"""GloVe and SVD, from a corpus to their tables."""

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.linalg import svds

from spark_embed import Store
from tests.corpora import matrix, rows, write_shards, zipf_lines


def test_glove_gives_the_same_bits_for_any_workers_and_threads(run, tmp_path, topics):
    for workers, threads in ((1, 1), (1, 2), (4, 2)):
        run(topics, tmp_path / f"{workers}-{threads}", method="glove", workers=workers, threads=threads)
    assert len({matrix(tmp_path / name).tobytes() for name in ("1-1", "1-2", "4-2")}) == 1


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
