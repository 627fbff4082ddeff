import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors import evaluation
from spark_embed.vectors.evaluation import compare_on, evaluate, quality
from spark_embed.vectors.evaluation_sets import read_sets
from spark_embed.vectors.word_vectors import WordVectors
from tests.gensim_peer import gensim_models

PAIRS = "king\tqueen\t8.5\nhotel\tmotel\t9\nman\t2020\t0.5\nthe\tabsent\t1\n"
QUESTIONS = ": royal\nman king woman queen\n: other\nthe a hotel motel\nthe a absent motel\n"


def test_scores_agree_with_gensim(shared, monkeypatch):
    sets, random = read_sets(shared / "eval"), np.random.default_rng(0)
    words = sorted({word.lower() for one in sets for row in one.words for word in row})
    matrix = random.normal(size=(len(words), 16))
    # Related words lie one offset apart, so that many analogies come out right.
    ids = {word: place for place, word in enumerate(words)}
    for a, b, _, _ in sets[-1].words:
        matrix[ids[b.lower()]] = matrix[ids[a.lower()]] + 0.4
    words, matrix = words + [word.title() for word in words[::9]], np.vstack([matrix, matrix[::9]])
    order = random.permutation(len(words))[:-500]
    words, matrix = [words[place] for place in order], (matrix + random.normal(0, 0.5, matrix.shape))[order]
    theirs = gensim_models().KeyedVectors(16)
    theirs.add_vectors(words, matrix)

    monkeypatch.setattr(evaluation, "COSINES_PER_BATCH", 1 << 20)
    *pairs, analogies = evaluate(WordVectors(words, matrix), shared / "eval", 4000)
    assert len(pairs) == 4
    for score in pairs:
        _, (rho, _), unknown = theirs.evaluate_word_pairs(shared / "eval" / score.name, delimiter=None)
        assert (score.value, score.coverage) == pytest.approx((rho, 1 - unknown / 100), abs=1e-4)
    accuracy, sections = theirs.evaluate_word_analogies(shared / "eval" / analogies.name, restrict_vocab=4000)
    assert 0.1 < accuracy < 0.9 and analogies.value == pytest.approx(accuracy)
    assert [(one.name, one.covered, round((one.value or 0) * one.covered)) for one in analogies.sections] == [
        (one["section"], len(one["correct"] + one["incorrect"]), len(one["correct"])) for one in sections[:-1]
    ]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "set").write_bytes(text.encode(encoding))
    return read_sets(tmp_path / "set")[0]


@pytest.mark.parametrize(
    "saved",
    [
        PAIRS.replace("\t", "  "),
        "\ufeff" + PAIRS.replace("\t", ",").replace("\n", ",,\r\n,,\r\n"),
        "sep=;\nOur ratings, by the spring panel\n\nA;B;Mean\n" + PAIRS.replace("\t", ";").replace(".", ","),
        "".join("{2},{0},{1}\n".format(*row.split()) for row in PAIRS.replace("8.5", "８．５").splitlines()),
        "# Word 1\tWord 2\tHuman (mean)\n" + PAIRS,
        "".join('"' + line.replace("\t", '", "') + '"\n' for line in PAIRS.splitlines()),
        ",a,b,c\n" + "".join(f"{n},{line}\n" for n, line in enumerate(PAIRS.replace("\t", ",").splitlines())),
        "w1\tw2\tconc\tSimLex999\n" + "".join("{}\t{}\t3\t{}\n".format(*row.split()) for row in PAIRS.splitlines()),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_pairs_as_people_save_them(tmp_path, saved, encoding):
    found = read(tmp_path, saved.lstrip("\ufeff") if encoding == "utf-16" else saved, encoding)
    assert found.words == [line.split()[:2] for line in PAIRS.splitlines()]
    assert found.ratings == [8.5, 9, 0.5, 1]


@pytest.mark.parametrize("separator", ["\t", ",", ";", "   "])
def test_analogies_as_people_save_them(tmp_path, separator):
    saved = "A title of four\n" + QUESTIONS.replace(" ", separator).replace(":" + separator, ": ").replace("\n", "\r\n")
    assert read(tmp_path, saved) == read(tmp_path, QUESTIONS)
    assert read(tmp_path, saved).sections == ["royal", "other", "other"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no lines of"),
        (PAIRS + "a\tb\thigh\n", "line 5"),
        ("A title\n" + PAIRS + "a\tb\t1e999\n", "line 6"),
        *((f"a\tb\t{rating}\n" + PAIRS, "line 1") for rating in ("", "NaN", "n/a", "#REF!", "about 3")),
        (PAIRS.replace("\n", "\t3\n"), "2 numbers"),
        (QUESTIONS + "only three words\n", "line 6"),
    ],
)
def test_bad_sets_are_refused(tmp_path, text, message):
    with pytest.raises(SparkEmbedError, match=message):
        read(tmp_path, text)


def test_methods_side_by_side(store, command, tmp_path):
    sets = tmp_path / "sets"
    sets.mkdir()
    for name, text in {
        "a": PAIRS.upper() + "New York\thotel\t3\n",
        "b": QUESTIONS,
        "c": "x y 1",
        "README": "?",
    }.items():
        (sets / name).write_text(text)
    found = command("evaluate", store.root, sets, "--json")
    assert [row["method"] for row in found] == ["sgns", "fasttext"]
    pairs, analogies, uncovered = found[1]["scores"]
    assert [(one["covered"], one["total"]) for one in found[1]["scores"]] == [(4, 5), (2, 3), (0, 1)]
    assert uncovered["value"] is None and quality([]) is None
    assert found[1]["quality"] == pytest.approx((pairs["value"] + analogies["value"]) / 2)
    table = [line.split() for line in command("evaluate", store.root, sets, "--sections").splitlines()]
    assert [line[0] for line in table] == ["set", "a", "b", "royal", "other", "c", "quality"]
    assert table[-1][2:] == [f"{row['quality']:.3f}" for row in found]


@given(st.lists(st.lists(st.sampled_from(["a", "b", "1", "2.5", ":", "", '"', "score"]), max_size=5), max_size=6))
@settings(max_examples=300)
def test_any_table_is_read_or_refused(tmp_path_factory, rows):
    file = tmp_path_factory.getbasetemp() / "any-table"
    file.write_text("\n".join(map(",".join, rows)))
    try:
        (score,) = evaluate(WordVectors(["a", "b"], np.eye(2)), file)
    except SparkEmbedError as error:
        assert file.name in str(error)
    else:
        assert score.covered <= score.total <= len(rows)


def test_models_are_compared_on_the_pairs_that_all_cover(make_store, command, tmp_path):
    random = np.random.default_rng(0)
    words, matrix = [f"w{number}" for number in range(30)], random.normal(size=(30, 4))
    store = make_store({"sgns": (words, matrix), "imported": ([word.upper() for word in words[9::-1]], matrix[9::-1])})
    full, pairs = WordVectors.of(store), tmp_path / "pairs"
    # The ratings are right for the ten words that both have, and upside down for the others.
    signs = {word: 1 if place < 10 else -1 for place, word in enumerate(words[1:], 1)}
    pairs.write_text("".join(f"w0 {word} {sign * full.similarity('w0', word)}\n" for word, sign in signs.items()))
    assert evaluate(full, pairs)[0].value < 0.5
    found = [row["scores"][0] for row in command("evaluate", store.root, pairs, "--json")]
    assert [one["value"] for one in found] == pytest.approx([1, 1])
    assert [(one["covered"], one["covered_alone"]) for one in found] == [(9, 29), (9, 9)]
    table = command("evaluate", store.root, pairs)
    assert "9 of 29" in table and "sgns 29; imported 9" in table

    arguments = ("--format", "glove", "--to", tmp_path / "out", "--max-words", 10, "--eval-files", pairs, "--json")
    (done,) = command("export", store.root, *arguments)
    assert [done[side][0]["value"] for side in ("scores_before", "scores_after")] == pytest.approx([1, 1])


def test_compared_models_choose_among_the_same_answers(tmp_path):
    rows = {"a": [1, 0, 0], "b": [0, 1, 0], "c": [0, 0, 1], "new_york": [-1, 1, 0.5], "decoy": [-1, 1, 1]}
    large = WordVectors(list(rows), list(rows.values()))
    small = WordVectors(["a", "b", "c", "new york"], large.matrix[:4])
    questions = read(tmp_path, "a\tb\tc\tnew york\nb\ta\tdecoy\tc\n")
    assert compare_on([large], [questions])[0][0].value == 0.5
    found = [scores[0] for scores in compare_on([large, small], [questions])]
    assert [(one.value, one.covered, one.covered_alone) for one in found] == [(1, 1, 2), (1, 1, 1)]


def test_a_model_that_orders_no_pairs_scores_zero_and_keeps_the_set_in_its_mean(tmp_path):
    flat = WordVectors(["king", "queen", "hotel", "motel"], np.eye(4))
    assert compare_on([flat], [read(tmp_path, PAIRS)])[0][0].value == 0


def test_the_rating_column_is_the_given_one_or_else_the_stores(make_store, command, tmp_path):
    store = make_store({"sgns": (["a", "b", "c"], [[1, 0], [1, 1], [0, 1]])}, rating_column="second")
    pairs, vectors = tmp_path / "pairs", WordVectors.of(store)
    pairs.write_text("x\ty\tfirst\tsecond\na\tb\t9\t1\na\tc\t2\t8\n")
    for column, rho in {None: -1, "first": 1, "4": -1}.items():
        (found,) = command("evaluate", store.root, pairs, "--json", *(["--rating-column", column] if column else []))
        assert found["quality"] == quality(evaluate(vectors, pairs, rating_column=column)) == pytest.approx(rho)
    for verb in (("export", "--format", "glove"), ("report",)):
        options = ("--to", tmp_path / "out", "--eval-files", pairs, "--rating-column", "third")
        assert "'third'" in command(*verb, store.root, *options, fails=True)
