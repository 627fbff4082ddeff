import numpy as np
import pytest

from spark_embed import SparkEmbedError, WordVectors, fold_in_document, fold_in_word


def dense(store, table, row, column, value):
    cells = store.read(table).to_pydict()
    rows = np.unique(cells[row], return_inverse=True)[1]
    matrix = np.zeros((rows.max() + 1, store.vocabulary.words))
    matrix[rows, cells[column]] = cells[value]
    return matrix


@pytest.mark.parametrize("kind", ["ppmi", "log"])
def test_a_known_row_folds_onto_its_own_vector(store, train, kind):
    store = store if kind == "ppmi" else train(method="svd", dim=4, svd_matrix=kind)
    vectors = WordVectors.of(store, "svd")
    words, counts = vectors.words.to_pylist(), dense(store, "cooccurrence", "word_id", "context_id", "weight")
    for word in (1, len(words) - 1):
        contexts = dict(zip(map(str.upper, words), counts[word], strict=True)) | {"unheard": 9}
        np.testing.assert_allclose(fold_in_word(store, contexts), vectors.matrix[word], atol=1e-4)
    assert fold_in_word(store, {"unheard": 1}) is None
    assert fold_in_word(store, {}) is None


def test_documents_fold_in_as_with_numpy(train, lines):
    store = train(method="svd", dim=3, svd_matrix="tfidf", svd_tolerance=1e-6)
    left, values, _ = np.linalg.svd(dense(store, "tfidf", "doc_id", "word_id", "tfidf"), full_matrices=False)
    expected, found = left[:20, :3] * values[:3] ** 0.5, np.array([fold_in_document(store, t) for t in lines[:20]])
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)  # signs are arbitrary
    assert fold_in_document(store, "the unheard") is None
    with pytest.raises(SparkEmbedError, match="use fold_in_document"):
        fold_in_word(store, {"cat": 1})


def test_mistakes(store):
    with pytest.raises(SparkEmbedError, match="--svd-matrix tfidf"):
        fold_in_document(store, "cat")
    with pytest.raises(SparkEmbedError, match="count of 'dog'"):
        fold_in_word(store, {"cat": 1, "dog": -1})
