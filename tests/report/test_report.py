import re
import shlex

import numpy as np
import pytest

from spark_embed import WordVectors, evaluate, import_vectors, write_report
from spark_embed.report import neighbour_lists
from spark_embed.report.conclusions import conclusions
from spark_embed.store import schemas
from spark_embed.vectors.evaluation import Score
from tests.report.browsing import search, texts, vocabulary, wait

MARKUP = ["<script>", "<b>", "<b>x</b>", "</script><i>y</i>", "<!--", "&lt;", "%{x}", '"it\'s"', "$x$", "__proto__"]
WORDS = [*MARKUP, "king", "new_york", "中文", *(f"w{number}" for number in range(12))]


@pytest.fixture
def visit(show, command, tmp_path):
    def open_report(root, *options):
        command("report", root, "--to", tmp_path / "report.html", *options)
        show(tmp_path / "report.html")

    return open_report


@pytest.fixture
def store(make_store):
    random = np.random.default_rng(0)
    changes = [
        ("<b>", "new", None, 7, None, None, None),
        ("<script>", "dropped", None, 6, None, None, None),
        ("<!--", "moved", "sgns", 9, 0.25, ["<b>x</b>"], ["&lt;"]),
    ]
    tables = {
        "vocabulary": vocabulary(WORDS),
        "loss/sgns": (schemas.LOSS, ([1, 2, 3], [0.5, 1.0, 1.5], [3.0, 2.5, 2.4])),
        "changes": (schemas.CHANGES, list(zip(*changes, strict=True))),
    }
    return make_store({method: (WORDS, random.normal(size=(len(WORDS), 8))) for method in ("sgns", "glove")}, tables)


def test_sections_show_the_stores_figures(store, browser, visit, tmp_path):
    pairs = tmp_path / "<b>pairs"
    pairs.write_text("king w1 1\nw2 w3 2\nw4 w5 3\nw6 absent 4\n")
    visit(store.root, "--eval", pairs)
    assert texts(browser, "h2") == ["Conclusions", "Corpus", "Loss", "Scores", "Words", "Changes"]
    assert texts(browser, ".tiles strong") == [str(len(WORDS))]
    assert len(texts(browser, "#section-loss .point")) == 3
    values = [f"{evaluate(WordVectors.of(store, method), pairs)[0].value:.3f}" for method in store.methods]
    values.sort(key=float, reverse=True)
    assert texts(browser, "#section-scores tr:first-child td") == ["<b>pairs", "spearman", *values, "3 of 4"]
    assert texts(browser, "#section-scores .ytick") == ["<b>pairs"]
    moved = ["<!--", "9", "0.250", "<b>x</b>", "&lt;"]
    assert texts(browser, "#section-changes td") == ["<b>", "7", "<script>", "6", *moved]

    search(browser, "New York")
    expected = [near.word for method in store.methods for near in WordVectors.of(store, method).similar("new_york")]
    assert texts(browser, "#neighbours li > :first-child") == expected
    browser.find_element("css selector", "#neighbours button").click()
    assert texts(browser, "#chosen") == expected[:1]


def test_markup_stays_text(store, browser, visit):
    visit(store.root)
    for place, word in enumerate(MARKUP):
        search(browser, word)
        assert texts(browser, "#chosen") == texts(browser, "#map .label.pinned") == [word]
        hover = "Plotly.Fx.hover(document.querySelector('.chart'), [{curveNumber: 0, pointNumber: arguments[0]}])"
        browser.execute_script(hover, place)
        wait(lambda word=word: texts(browser, ".chart .hovertext .line")[:1] == [word])
    assert set(texts(browser, "#map .label")) <= set(WORDS)
    search(browser, "<i>it's $(x)")
    assert shlex.split(*texts(browser, "#about code"))[-1] == "<i>it's $(x)"
    assert texts(browser, "b, i") == []


@pytest.mark.parametrize(
    ("losses", "verdict"),
    [
        ([3, 2.01, 2], "sgns had settled: its loss fell by 0.1%"),
        ([3, 3, 2], "sgns had not settled: its loss fell by 13.0% in the last tenth of training. Try more --epochs."),
        ([3, 2, 3], "sgns had not settled: its loss rose by 11.1% in the last tenth of training. Try a lower --rate."),
        ([3], "sgns has one loss only"),
    ],
)
def test_whether_training_had_settled(make_store, losses, verdict):
    rounds = list(range(1, len(losses) + 1))
    store = make_store({"sgns": (["a"], [[1]])}, {"loss/sgns": (schemas.LOSS, (rounds, rounds, losses))})
    assert verdict in re.sub("<.*?>", "", "".join(conclusions(store, {"sgns": []})))


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ({"a": [0.5, 0.1, None], "b": [0.4, 0.4, None]}, "b is the best model.*0.400; a is next.*0.300.*1 of the 2"),
        ({"a": [0.5], "b": [0.1], "c": [0.5001]}, "c and a tie"),
        ({"a": [0.5]}, "a is the only model"),
        ({"a": [None], "b": [None]}, "too little"),
        ({"a": [], "b": []}, "no model is named best"),
    ],
)
def test_which_model_is_best(store, values, verdict):
    scores = {model: [Score("", "", value, 1, 1, 1) for value in found] for model, found in values.items()}
    assert re.search(verdict, re.sub("<.*?>", "", conclusions(store, scores)[0]))


def test_counts_only(make_store, browser, visit):
    ppmi = schemas.PPMI, ([0, 1, 2], [2, 2, 0], [1.0, 1.0, 1.0])
    store = make_store(tables={"vocabulary": vocabulary(["hotel", "motel", "room"]), "ppmi": ppmi})
    visit(store.root)
    assert len(texts(browser, "#section-corpus .js-line")) == 1
    assert "no vectors" in texts(browser, "#section-words")[0]
    visit(store.root, "--method", "ppmi")
    assert texts(browser, "#neighbours li")[0] == "motel1.00"


@pytest.mark.parametrize("lines", ["a 1 0\n", "a 1 0\nb 0 0\n", "a 1 1\nb 1 1\nc 1 1\n"])
def test_imported_only(browser, visit, tmp_path, lines):
    (tmp_path / "vectors").write_text(lines)
    import_vectors(tmp_path / "vectors", tmp_path / "store")
    visit(tmp_path / "store")
    assert len(texts(browser, "#map .point")) == lines.count("\n")
    assert "without counts" in texts(browser, "#section-corpus")[0]


def test_size_does_not_follow_the_vocabulary(make_store, tmp_path, monkeypatch):
    monkeypatch.setattr(neighbour_lists, "MOST_LISTED", 200)
    sizes = []
    for size in (2000, 200_000):
        words = ["long" * size, *(f"w{number}" for number in range(1, size))]
        nothing = [None] * size
        new = schemas.CHANGES, (words, ["new"] * size, nothing, np.ones(size, int), nothing, nothing, nothing)
        vectors = {"sgns": (words, np.random.default_rng(0).normal(size=(size, 4)))}
        store = make_store(vectors, {"vocabulary": vocabulary(words), "changes": new}, part_rows=size)
        write_report(store, tmp_path / "report.html", words=50)
        sizes.append((tmp_path / "report.html").stat().st_size)
    assert sizes[1] - sizes[0] < 20_000


def test_refusals(store, tmp_path, command):
    assert "is in the way" in command("report", store.root, "--to", tmp_path, fails=True)
    for options, message in [(("--words", 0), "--words"), (("--method", "cbow"), "cbow"), (("--eval", "no"), "exist")]:
        assert message in command("report", store.root, "--to", tmp_path / "report.html", *options, fails=True)
    assert not (tmp_path / "report.html").exists()
