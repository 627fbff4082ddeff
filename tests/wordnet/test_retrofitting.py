import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed import SparkEmbedError, Store, WordVectors, import_vectors, representation, retrofit, synonym_recall
from spark_embed.store import schemas
from spark_embed.wordnet.retrofitting import pulled_together
from spark_embed.wordnet.synonyms import Thesaurus, read_synonyms
from tests.gensim_peer import gensim_models

LETTERS = list("abcdefghijkl")
MATRIX = np.random.default_rng(0).normal(size=(len(LETTERS), 5))
LENGTHS = np.linalg.norm(MATRIX, axis=1, keepdims=True)
GROUPS = st.lists(st.lists(st.sampled_from([*LETTERS, "unknown"]), max_size=5), min_size=1, max_size=6)


def slow_synonyms(groups):
    return [
        [place for place, other in enumerate(LETTERS) if other != word and any({word, other} <= set(g) for g in groups)]
        for word in LETTERS
    ]


@given(GROUPS, st.sampled_from([0.3, 1.0, 2.0]))
def test_converges_where_the_papers_loop_does(groups, strength):
    first, synonyms = MATRIX / LENGTHS, slow_synonyms(groups)
    rows = first.copy()
    for _ in range(40):
        for word, others in enumerate(synonyms):
            if others:
                rows[word] = (first[word] + strength * rows[others].mean(axis=0)) / (1 + strength)
    vectors = WordVectors(LETTERS, MATRIX)
    found = pulled_together(vectors, Thesaurus(vectors, groups).links(), strength, 40)
    np.testing.assert_allclose(found.matrix, rows / np.linalg.norm(rows, axis=1, keepdims=True) * LENGTHS, atol=1e-4)


@given(GROUPS, st.integers(1, 14), st.integers(1, 14))
def test_recall_is_that_of_one_query_a_word(groups, k, limit):
    vectors, shares = WordVectors(LETTERS, MATRIX), []
    for word, others in zip(LETTERS, slow_synonyms(groups), strict=True):
        near = {found.word for found in vectors.similar(word, k) if found.similarity > 0}
        shares += [np.mean([LETTERS[other] in near for other in others])] if others else []
    shares = shares[:limit]
    assert synonym_recall(vectors, groups, k, limit) == (
        pytest.approx(np.mean(shares)) if shares else None,
        len(shares),
    )


def test_one_hot_recalls_nothing(make_store):
    store = make_store(tables={"vocabulary": (schemas.VOCABULARY, ([0, 1], ["hotel", "motel"], *[[5, 5]] * 3))})
    assert synonym_recall(representation(store, "onehot"), [["hotel", "motel"]]) == (0, 2)


@pytest.mark.parametrize(
    "content",
    [
        b"car,auto,motor car\nbig, large",
        "My synonyms\r\nWord;Synonym 1;Synonym 2\r\n;;\r\ncar;auto;motor car\r\nbig;large;\r\n".encode("utf-16"),
        '# note, with a comma\nword\tsynonyms\ncar\t"auto, motor car"\n\nbig\tlarge\n'.encode("utf-8-sig"),
        b"car, auto => motor car\rbig | large\r",
        b"car: auto, motor car\nbig: large\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert read_synonyms(str(tmp_path / "list")) == [["car", "auto", "motor car"], ["big", "large"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no line with two words"),
        ("a,b\nc d\n", "line 2: 'c d' stands alone"),
        ("a " * 1001, "line 1 has over"),
        ("word,synonym,remarks\na,b,ok\n", "column 'remarks'"),
    ],
)
def test_bad_lists(tmp_path, content, message):
    (tmp_path / "list").write_text(content)
    with pytest.raises(SparkEmbedError, match=message):
        read_synonyms(str(tmp_path / "list"))


@pytest.mark.parametrize("method", ["sgns", "fasttext"])
def test_the_result_is_a_store_like_any_other(store, method, tmp_path, command):

    (tmp_path / "list").write_text("HOTEL motel inn\nking New_York\n")
    (tmp_path / "pairs").write_text("hotel motel 9\nman woman 2\nthe queen 1\n")
    out, options = tmp_path / "out", ("--synonyms", tmp_path / "list", "--eval", tmp_path / "pairs", "--json")
    (done,) = command("wordnet", "retrofit", store.root, "--out", out, "--method", method, "--strength", 9, *options)
    assert (done["moved"], done["unknown"]) == (4, ["inn"])
    assert done["effects"][0]["after"] == 1
    assert done["effects"][2]["after"] == command("evaluate", out, tmp_path / "pairs", "--json")[0]["quality"]
    assert command("similar", out, "New York", "--json")[0]["word"] == "king"
    before, after = WordVectors.of(store, method), WordVectors.of(out)
    for untouched in ("queen", "queens"):
        np.testing.assert_array_equal(before.vector(untouched), after.vector(untouched))
    command("export", out, "--format", "fasttext", "--to", tmp_path / "out.bin")
    np.testing.assert_allclose(
        gensim_models().fasttext.load_facebook_vectors(tmp_path / "out.bin")["hotel"], after.vector("hotel"), atol=1e-4
    )
    assert Store(store.root).number == store.number
    assert retrofit(store, out, [["man", "woman"]]).version == 2


def test_held_out_recall_does_not_rise_on_arbitrary_pairs(make_store, tmp_path):
    words = [f"w{number}" for number in range(1000)]
    store = make_store({"sgns": (words, np.random.default_rng(0).normal(size=(1000, 30)))}, part_rows=1000)
    pairs = [words[start : start + 2] for start in range(0, 1000, 2)]
    trained_on, held_out = retrofit(store, tmp_path / "out", pairs).effects
    assert trained_on.before < 0.1 < 0.9 < trained_on.after
    assert held_out.after < 0.1
    assert 100 < held_out.covered < 300


def test_imported_words_keep_their_case(wordnet, tmp_path):
    (tmp_path / "vectors").write_text("Car 1 0 0\nAutomobile 0 1 0\nbanana 0 0 1\n")
    import_vectors(tmp_path / "vectors", tmp_path / "in")
    assert retrofit(tmp_path / "in", tmp_path / "out", wordnet).moved == 2
    assert WordVectors.of(tmp_path / "out").similarity("car", "automobile") == pytest.approx(0.8, abs=0.01)


def test_phrases_reach_the_new_store(make_store, tmp_path):
    store = make_store(
        {"sgns": (LETTERS, MATRIX)}, {"phrases": (schemas.PHRASES, (["new"], ["york"], [9], [0.9], [["new", "york"]]))}
    )
    retrofit(store, tmp_path / "out", [["a", "b"]])
    assert Store(tmp_path / "out").tokenizer("in New York") == ["in", "new_york"]


def test_refusals(store, tmp_path):
    (tmp_path / "vectors").write_text("car 1 0\n")
    import_vectors(tmp_path / "vectors", tmp_path / "other")
    pair = [["hotel", "motel"]]
    for out, synonyms, options, message in [
        (store.root, pair, {}, "a store of their own"),
        (tmp_path / "other", pair, {}, "holds other tables"),
        (tmp_path / "out", [["hotel", "inn"]], {}, "no two synonyms"),
        (tmp_path / "out", ["hotel", "motel"], {}, "lists of at most"),
        (tmp_path / "out", pair, {"strength": float("nan")}, "--strength"),
    ]:
        with pytest.raises(SparkEmbedError, match=message):
            retrofit(store, out, synonyms, **options)
    assert not (tmp_path / "out").exists()
    assert Store(tmp_path / "other").number == 1
