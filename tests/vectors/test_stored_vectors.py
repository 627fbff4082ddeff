"""A stored table is read by parts, and gives the right value or an error."""

import shutil
import uuid
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spark_embed
from spark_embed import Store, WordVectors, representation
from spark_embed.base import files
from spark_embed.base.errors import DamageError
from spark_embed.store import vector_table, word_index
from spark_embed.store.arrays import write_parts
from spark_embed.store.artifacts import VectorsArtifact
from spark_embed.store.inventory import is_sound
from spark_embed.vectors import ngram_rows
from spark_embed.vectors.word_vectors import StoredVectors

WORDS = st.text("aAbЖж\0 ", max_size=3)


@pytest.fixture
def remote():
    yield (root := f"memory://{uuid.uuid4().hex}")
    files.remove(root)


def written(root, words, matrix, part_rows, kept_values=0, is_format_1=False):
    for number, start in enumerate(range(0, len(words), part_rows)):
        span = slice(start, start + part_rows)
        part = {"words": pa.array(words[span]), "counts": np.arange(len(words))[span], "vectors": matrix[span]}
        if is_format_1:
            write_parts(f"{root}/m/lookup/{number:05d}.arrow", [part | {"norms": np.linalg.norm(matrix[span], axis=1)}])
        else:
            vector_table.write_vector_part(f"{root}/m", "m", number, start, *part.values())
    artifact = VectorsArtifact(folder="m", model="m", dim=matrix.shape[1], words=len(words))
    return StoredVectors(str(root), artifact, None, kept_values)


@given(st.lists(WORDS, min_size=1, max_size=12, unique=True), st.lists(WORDS), st.booleans(), st.booleans())
def test_look_ups_equal_those_in_a_list(tmp_path_factory, words, asked, is_format_1, all_collide):
    matrix = np.random.default_rng(0).random((len(words), 2), np.float32)
    lower = [word.lower() for word in words]
    with mock.patch.object(word_index, "_MULTIPLIER", np.uint64(0) if all_collide else word_index._MULTIPLIER):
        vectors = written(tmp_path_factory.mktemp("table"), words, matrix, 5, 4, is_format_1)
        ids, any_case = vectors.ids([*asked, *words[::-1]]), vectors.ids(asked, any_case=True)
        assert vectors.ids(pa.nulls(1, pa.string())).tolist() == [-1]
    assert ids.tolist() == [words.index(word) if word in words else -1 for word in [*asked, *words[::-1]]]
    assert any_case.tolist() == [lower.index(word.lower()) if word.lower() in lower else -1 for word in asked]
    ids = ids[ids >= 0]
    assert vectors.words_at(ids) == [words[id_] for id_ in ids]
    assert np.array_equal(vectors.counts_at(ids), ids) and np.array_equal(vectors.rows(ids), matrix[ids])
    assert np.array_equal(vectors.matrix, matrix)
    assert vectors.cosines(ids, 7) == pytest.approx(WordVectors(words, matrix).cosines(ids, 7), abs=1e-6)


def test_only_the_rows_in_use_are_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_table, "STRETCH_VALUES", 8)
    matrix = np.arange(40, dtype=np.float32).reshape(20, 2)
    vectors = written(tmp_path, list(map(str, range(20))), matrix, 10)
    (block,) = tmp_path.glob("m/lookup/block-1-*")
    block.write_bytes(block.read_bytes()[:-4] + bytes(4))
    assert np.array_equal(vectors.vector("17"), matrix[17])
    for query in (vectors.vector, vectors.similar):
        with pytest.raises(DamageError, match=block.name):
            query("18" if query == vectors.vector else "0")
    assert not is_sound(str(block))


def test_a_remote_file_is_fetched_once_and_only_if_needed(remote):
    matrix = np.arange(60, dtype=np.float32).reshape(30, 2)
    vectors = written(remote, list(map(str, range(30))), matrix, 10)
    with mock.patch.object(files, "read", wraps=files.read) as read:
        for word in ("15", "16", "15"):
            assert np.array_equal(vectors.vector(word), matrix[int(word)])
    fetched = [call.args[0].rpartition("/")[2] for call in read.call_args_list if call.args[0].startswith(remote)]
    assert sorted(name[:8] for name in fetched) == ["00000.ar", "00000.in", "00001.ar", "00001.in", "block-1-"]
    files.write(damaged := f"{remote}/m/lookup/00002.index.arrow", b"cut")
    with pytest.raises(DamageError) as raised:
        vectors.vector("25")
    assert raised.value.url == damaged


def test_ngrams_that_are_not_kept_give_the_same_vectors(store, monkeypatch):
    asked = ["kings", "zq", "motels", "aaaaaaaa"]
    expected = WordVectors.of(store, "fasttext").vectors_of(asked)[0]
    monkeypatch.setattr(ngram_rows, "KEPT_VALUES", 60)
    vectors = WordVectors.of(store, "fasttext")
    assert np.array_equal(vectors.vectors_of(asked)[0], expected)
    assert len(vectors.ngrams._loaded) == 1


QUESTIONS = {
    "ppmi": lambda space: space.similarity("king", "queen"),
    "cooccurrence": lambda space: space.similar("king"),
    "sgns": lambda space: space.similar("king"),
    "fasttext": lambda space: space.vector("kings").tolist(),
}


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_pruned_version_gives_the_right_value_or_an_error(engine, tmp_path, remote, is_remote):
    root, corpus = remote if is_remote else tmp_path / "store", tmp_path / "a.txt"
    options = {"method": "sgns,fasttext", "tables": "ppmi", "dim": 4, "epochs": 1, "buckets": 1000, "force": True}
    corpus.write_text("king rules land\nqueen rules land\nfish swims deep\n" * 10)
    spark_embed.run(corpus, root, spark=engine, quiet=True, **options)
    store = Store(root)
    expected = {method: ask(representation(store, method)) for method, ask in QUESTIONS.items()}
    opened = {method: representation(store, method) for method in QUESTIONS}
    corpus.write_text(corpus.read_text() + "king eats fish\n" * 10)
    spark_embed.run(corpus, root, spark=engine, quiet=True, keep_versions=1, keep_days=0, **options)

    for method, ask in QUESTIONS.items():
        with pytest.raises(DamageError, match="pruned"):
            ask(representation(store, method))
        if method == "sgns" and not is_remote:
            assert ask(opened[method]) == expected[method]
            continue
        with pytest.raises(DamageError, match="pruned"):
            ask(opened[method])


def test_a_format_1_store_answers(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "store-format-1.zip", tmp_path)
    store = Store(tmp_path)
    for method in store.methods:
        table, vectors = store.read(f"vectors/{method}"), WordVectors.of(store, method)
        assert vectors.vectors_of(table["word"])[0].tolist() == table["vector"].to_pylist()
