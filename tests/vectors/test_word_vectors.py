import pickle
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors import exact_search
from spark_embed.vectors.word_vectors import WordVectors
from tests.gensim_peer import gensim_models


def test_the_textbook_analogy():
    matrix = [[0.3, 0.7], [0.2, 0.2], [0.6, 0.3], [0.7, 0.8], [0.9, 0.1]]
    vectors = WordVectors(["king", "man", "woman", "queen", "apple"], matrix)
    for rule in ("3cosadd", "3CosMul"):
        assert [near.word for near in vectors.analogy("man", "king", "woman", rule=rule)] == ["queen", "apple"]


def test_queries_agree_with_gensim(store, words):
    ours, theirs = WordVectors.of(store), gensim_models().KeyedVectors(8)
    theirs.add_vectors(words, np.array(store.read("vectors/sgns")["vector"].to_pylist()))
    offset = {"positive": ["king", "woman"], "negative": ["man"]}
    for found, expected in [
        (ours.similar("KING"), theirs.most_similar("king")),
        (ours.similar("New York", 100), theirs.most_similar("new_york", topn=100)),
        (ours.analogy("man", "king", "woman"), theirs.most_similar(**offset)),
        (ours.analogy("man", "king", "woman", rule="3cosmul"), theirs.most_similar_cosmul(**offset)),
    ]:
        assert [word for word, _ in found] == [word for word, _ in expected]
        assert dict(found) == pytest.approx(dict(expected), abs=1e-5)
    assert ours.similarity("hotel", "motel") == pytest.approx(theirs.similarity("hotel", "motel"), abs=1e-6)
    assert np.array_equal(ours.matrix, theirs.vectors)


def test_bulk_look_up(store, words):
    vectors = WordVectors.of(store)
    asked = ["a", "absent", "the", "a", "The"]
    assert vectors.ids(asked).tolist() == [words.index("a"), -1, 0, words.index("a"), -1]
    rows, found = vectors.vectors_of(asked)
    assert found.tolist() == [True, False, True, True, False]
    assert np.array_equal(rows[2], vectors.vector("The")) and not rows[1].any()
    assert "Hotel" in vectors and "absent" not in vectors and vectors.vector("absent") is None


def test_fasttext_answers_for_unknown_words_or_not_at_all(store):
    vectors = pickle.loads(pickle.dumps(WordVectors.of(store, "fasttext")))
    assert "kings" not in vectors
    assert np.array_equal(vectors.vector("Kings!"), vectors.vectors_of(["kings"])[0][0])
    assert len(vectors.similar("kings", 100)) == len(vectors)
    assert [vectors.vector(word) for word in ("", " ", "zq")] == [None] * 3
    assert vectors.vectors_of(["zq", "kings", "", "king"])[1].tolist() == [False, True, False, True]


@given(st.integers(1, 90), st.integers(1, 40), st.integers(0, 99))
def test_nearest_matches_a_full_sort(size, k, seed):
    random = np.random.default_rng(seed)
    matrix = random.integers(-2, 3, (size, 3))  # with ties and zero vectors
    units = matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9)
    cosines = units @ units.T
    np.fill_diagonal(cosines, -np.inf)
    asked = random.integers(0, size, 11)
    with mock.patch.multiple(exact_search, TILE_QUERIES=4, TILE_CANDIDATES=32, GROUP=4):
        ids, found = WordVectors(map(str, range(size)), matrix).nearest(asked, k)
    assert found == pytest.approx(-np.sort(-cosines[asked])[:, : min(k, size - 1)], abs=1e-6)
    assert found == pytest.approx(np.take_along_axis(cosines[asked], ids, axis=1), abs=1e-6)
    assert all(len(set(row)) == len(row) for row in ids.tolist())


def test_a_missing_part_is_noticed(store):
    Path(store.folder("vectors/sgns"), "lookup", "00001.arrow").unlink()
    with pytest.raises(SparkEmbedError, match=r"00001\.arrow is missing"):
        WordVectors.of(store)


def test_verbs(store, command, make_store):
    expected = WordVectors.of(store, "fasttext")
    near = command("similar", store.root, "kings", "--method", "fasttext", "-k", 3, "--json")
    assert near == [one._asdict() for one in expected.similar("kings", 3)]
    best = expected.analogy("man", "king", "woman", 1, "3cosmul")[0]
    table = command("analogy", store.root, "man", "king", "woman", "--method", "fasttext", "--rule", "3CosMul")
    assert f"{best.similarity:.3f}" in table.split("\n")[1]
    assert "did you mean 'queen'" in command("similar", store.root, "Quen", fails=True)
    assert "is not among" in command("similar", store.root, "", fails=True)
    assert "is not among" in command("similar", store.root, "\udcff", fails=True)
    assert "at least 1" in command("similar", store.root, "king", "-k", 0, fails=True)
    assert "vectors/sgns" in command("similar", store.root, "king", "--method", "cbow", fails=True)

    old = command("similarity", store.root, "king", "queen", "--json")
    make_store({"sgns": (["king", "queen", "\x1b[2J[red]"], [[1, 0], [1, 1], [0, 1]])})
    assert command("similarity", store.root, "king", "queen", "--json")[0]["similarity"] == pytest.approx(0.5**0.5)
    assert command("similarity", store.root, "king", "queen", "--version", 1, "--json") == old
    assert "\\x1b[2J[red]" in command("similar", store.root, "king")


def assert_imports_nothing_heavy(*arguments):
    script = "import sys; from spark_embed.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    modules = set(
        subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True).stdout.decode().split()
    )
    assert "pyarrow" in modules and not modules & {"pyspark", "numba", "pandas", "scipy"}


@pytest.mark.parametrize("arguments", [["king"], ["quen"], ["kings", "--method", "fasttext"]])
def test_a_query_imports_nothing_heavy(store, arguments):
    assert_imports_nothing_heavy("similar", store.root, *arguments)


def test_importing_vectors_needs_nothing_heavy(tmp_path):
    (file := tmp_path / "vectors.txt").write_text("king 0.5 0.25\nqueen 0.25 0.5\n")
    assert_imports_nothing_heavy("import", file, "--out", tmp_path / "store")
    assert len(WordVectors.of(tmp_path / "store")) == 2
