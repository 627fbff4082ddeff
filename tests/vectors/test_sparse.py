import itertools
import os

import numpy as np
import pytest

from spark_embed.store import schemas
from spark_embed.vectors import sparse
from spark_embed.vectors.documents import Documents
from spark_embed.vectors.evaluation import evaluate
from spark_embed.vectors.ratios import ratios
from spark_embed.vectors.sparse import representation
from spark_embed.vectors.word_vectors import WordVectors

WORDS = ["water", "ice", "steam", "solid", "gas", "fashion", "hotel", "motel", "alone"]


def vocabulary(idf=(1.0,) * 9):
    return schemas.VOCABULARY, [range(9), WORDS, [9] * 9, [1] * 9, idf]


def cells(matrix):
    rows, columns = np.nonzero(matrix)
    order = np.lexsort((-columns, rows))  # contexts come in no particular order
    return [rows[order], columns[order], matrix[rows, columns][order]]


@pytest.mark.parametrize(("method", "schema"), [("cooccurrence", schemas.COOCCURRENCE), ("ppmi", schemas.PPMI)])
def test_rows_answer_as_the_dense_matrix_does(make_store, method, schema, monkeypatch, tmp_path):
    random = np.random.default_rng(1)
    matrix = (random.random((9, 9)) * (random.random((9, 9)) < 0.7)).astype(np.float32)
    matrix[8] = 0
    store = make_store(tables={"vocabulary": vocabulary(), method: (schema, cells(matrix))}, part_rows=4)
    monkeypatch.setattr(sparse, "QUERY_VALUES", 18)
    rows, dense = representation(store, method), WordVectors(WORDS, matrix)
    for ask in (
        lambda space: space.similar("Ice"),
        lambda space: space.similar("alone"),
        lambda space: space.analogy("ice", "solid", "steam"),
        lambda space: space.analogy("ice", "ice", "steam", rule="3cosmul"),
    ):
        assert dict(ask(rows)) == pytest.approx(dict(ask(dense)), abs=1e-5)
    assert rows.similarity("hotel", "motel") == pytest.approx(dense.similarity("hotel", "motel"), abs=1e-6)

    sets = tmp_path / "sets"
    sets.mkdir()
    (sets / "pairs").write_text("".join(f"{a} {b} {random.random()}\n" for a, b in itertools.pairwise(WORDS)))
    (sets / "questions").write_text("".join(" ".join(random.permutation(WORDS)[:4]) + "\n" for _ in range(80)))
    (sets / "uncovered").write_text("x y 1\ny z 2\n")
    assert evaluate(rows, sets, 7) == evaluate(dense, sets, 7)


def test_one_hot_words_are_all_unlike(make_store, command):
    root = make_store(tables={"vocabulary": vocabulary()}).root
    found = command("similarity", root, "hotel", "motel", "hotel", "--method", "onehot", "--json")
    assert [row["similarity"] for row in found] == [0, 1]
    assert {row["similarity"] for row in command("similar", root, "hotel", "--method", "onehot", "--json")} == {0}
    assert "--tables ppmi" in command("similar", root, "hotel", "--method", "ppmi", fails=True)


def test_ratios(make_store, command):
    matrix = np.zeros((9, 9))
    matrix[1] = [600, 0, 0, 360, 20, 19, 1, 0, 0]
    matrix[2] = [1200, 0, 0, 40, 720, 40, 0, 0, 0]
    store = make_store(tables={"vocabulary": vocabulary(), "cooccurrence": (schemas.COOCCURRENCE, cells(matrix))})
    found = ratios(store, "ice", "steam", ["solid", "gas", "water", "hotel", "motel"])
    assert found[0] == ("solid", 0.36, 0.02, 18)
    assert [row.ratio for row in found[1:]] == pytest.approx([1 / 18, 1, np.inf, None])
    # The one sighting of `hotel` has the higher ratio, but tells less.
    assert [row["word"] for row in command("ratio", store.root, "ice", "steam", "-k", 1, "--json")] == ["solid", "gas"]
    assert command("ratio", store.root, "ice", "steam", "hotel", "--json")[0]["ratio"] is None
    assert command("ratio", store.root, "ice", "steam", "hotel").split()[-1] == "inf"
    assert "'alone' never" in command("ratio", store.root, "ice", "alone", fails=True)


def test_documents(make_store, command):
    random = np.random.default_rng(2)
    counts = random.integers(0, 4, (12, 9)) * (random.random((12, 9)) < 0.6)
    counts[:, 0] = 1
    idf = np.log10(12 / np.count_nonzero(counts, axis=0))
    weights, ids = np.log10(counts + 1) * idf, random.integers(-(2**62), 2**62, 12)
    rows, columns = np.nonzero(counts)
    sources = [os.path.abspath(f"a.txt:{line}") for line in range(12)]
    tables = {
        "vocabulary": vocabulary(idf),
        "documents": (schemas.DOCUMENTS, [ids, sources, counts.sum(axis=1)]),
        "tfidf": (schemas.TFIDF, [ids[rows], columns, counts[rows, columns], weights[rows, columns]]),
    }
    store = make_store(tables=tables)

    def expected(query, but=None):
        cosines = weights @ query / np.linalg.norm(weights, axis=1) / np.linalg.norm(query)
        return pytest.approx({sources[place]: cosines[place] for place in np.flatnonzero(cosines) if place != but})

    documents = Documents(store)
    query = np.log10(np.array([0, 2, 0, 0, 1, 0, 0, 0, 0]) + 1) * idf
    assert dict(match[1:] for match in documents.near_text("Ice, ice and gas", 99)) == expected(query)
    for name in (sources[3], "a.txt:3", int(ids[3]), str(ids[3])):
        assert dict(match[1:] for match in documents.near_document(name, 99)) == expected(weights[3], but=3)
    assert str(documents.near_text("ice gas")[0].doc_id) in command("documents", store.root, "ice", "gas", "-k", 1)
    assert "all zero" in command("documents", store.root, "water", fails=True)
    assert "no word" in command("documents", store.root, "unheard", fails=True)
    assert sources[0] in command("documents", store.root, "--like", "9" * 19, fails=True)


def test_a_word_finds_the_documents_that_hold_it_in_a_phrase(make_store, command):
    texts = ["mach_number flow flow", "mach mach_number wing", "number flow", "wing shock_wave", "flow wing"]
    words = ["flow", "wing", "mach_number", "mach", "number", "shock_wave"]
    counts = np.array([[text.split().count(word) for word in words] for text in texts])
    rows, columns = np.nonzero(counts)
    ones, pairs = np.ones(len(words), int), [["mach", "number"], ["shock", "wave"], ["flow", "wing"]]
    tables = {
        "vocabulary": (schemas.VOCABULARY, [range(6), words, ones, ones, ones]),
        "phrases": (
            schemas.PHRASES,
            [["mach", "shock", "flow"], ["number", "wave", "wing"], ones[:3], ones[:3], pairs],
        ),
        "documents": (schemas.DOCUMENTS, [-np.arange(5), texts, counts.sum(axis=1)]),
        "tfidf": (schemas.TFIDF, [-rows, columns, counts[rows, columns], counts[rows, columns]]),
    }
    store = make_store(tables=tables, part_rows=3, phrases=True)

    def weights(text):
        def terms(text):
            return [term for token in text.split() for term in {token, *token.split("_")}]

        idf = {term: np.log10(5 / sum(term in terms(one) for one in texts)) for term in terms(" ".join(texts))}
        vector = np.array([np.log10(terms(text).count(term) + 1) * idf[term] for term in idf])
        return vector / np.linalg.norm(vector)

    def expected(tokens):
        cosines = {text: weights(text) @ weights(tokens) for text in texts if text != tokens}
        return pytest.approx({text: cosine for text, cosine in cosines.items() if cosine})

    assert {row["source"] for row in command("documents", store.root, "mach", "--json")} == set(texts[:2])
    documents = Documents(store)
    # `shock` is no word of the vocabulary, and `flow_wing` is in no document.
    for text, tokens in {
        "mach": "mach",
        "Mach number": "mach_number",
        "shock": "shock",
        "flow wing": "flow_wing",
    }.items():
        assert dict(match[1:] for match in documents.near_text(text)) == expected(tokens)
    assert dict(match[1:] for match in documents.near_document(texts[1])) == expected(texts[1])
