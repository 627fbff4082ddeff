import numpy as np
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from spark_embed import WordVectors, evaluate, import_vectors, write_report
from spark_embed.store import schemas

MARKUP = ["<script>", "<b>", "<b>x</b>", "</script><i>y</i>", "<!--", "&lt;", "%{x}", '"it\'s"', "$x$", "__proto__"]
WORDS = [*MARKUP, "king", "new_york", "中文", *(f"w{number}" for number in range(12))]


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(found => found.textContent)"
    return browser.execute_script(script, selector)


def wait(browser, condition):
    WebDriverWait(browser, 20, poll_frequency=0.05).until(lambda _: condition())


def search(browser, text):
    browser.find_element("id", "search").clear()
    browser.execute_script("document.getElementById('search').focus()")
    browser.execute_cdp_cmd("Input.insertText", {"text": text})


def vocabulary(words):
    counts = np.arange(len(words), 0, -1)
    return schemas.VOCABULARY, (np.arange(len(words)), words, counts, counts, np.ones(len(words)))


@pytest.fixture
def visit(browser, command, tmp_path):
    def open_report(root, *options):
        command("report", root, "--to", tmp_path / "report.html", *options)
        browser.get((tmp_path / "report.html").as_uri())
        wait(browser, lambda: browser.find_elements("css selector", "body.drawn"))

    yield open_report
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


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
    assert texts(browser, "h2") == ["Corpus", "Loss", "Scores", "Words", "Changes"]
    assert texts(browser, ".tiles strong") == [str(len(WORDS))]
    assert len(texts(browser, "#section-loss .point")) == 3
    values = [f"{evaluate(WordVectors.of(store, method), pairs)[0].value:.3f}" for method in store.methods]
    assert texts(browser, "#section-scores tr:first-child td") == ["<b>pairs", "spearman", *values, "3 of 4"]
    assert texts(browser, "#section-scores .xtick") == ["<b>pairs"]
    moved = ["<!--", "9", "0.250", "<b>x</b>", "&lt;"]
    assert texts(browser, "#section-changes td") == ["<b>", "7", "<script>", "6", *moved]

    search(browser, "New York")
    expected = [near.word for method in store.methods for near in WordVectors.of(store, method).similar("new_york")]
    assert texts(browser, "#neighbours li > :first-child") == expected
    browser.find_element("css selector", "#neighbours button").click()
    assert texts(browser, "#chosen") == expected[:1]
    search(browser, "absent")
    assert texts(browser, "#matches") == ["No word on the map matches."]


def test_markup_stays_text(store, browser, visit):
    visit(store.root)
    for place, word in enumerate(MARKUP):
        search(browser, word)
        assert texts(browser, "#chosen") == texts(browser, "#map .annotation-text") == [word]
        for chart in ("#map", "#section-corpus .chart"):
            hover = (
                "Plotly.Fx.hover(document.querySelector(arguments[0]), [{curveNumber: 0, pointNumber: arguments[1]}])"
            )
            browser.execute_script(hover, chart, place)
            wait(browser, lambda chart=chart, word=word: texts(browser, f"{chart} .hovertext .line")[:1] == [word])
    assert set(texts(browser, "#map .textpoint")) < set(WORDS)
    assert texts(browser, "b, i") == []


def test_the_mouse_hovers_chooses_and_zooms(store, browser, visit):
    visit(store.root)
    point = browser.find_elements("css selector", "#map .point")[WORDS.index("king")]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", point)
    ActionChains(browser).move_to_element(point).perform()
    wait(browser, lambda: texts(browser, "#map .hovertext .line")[:1] == ["king"])
    ActionChains(browser).click().perform()
    wait(browser, lambda: texts(browser, "#chosen") == ["king"])

    def width():
        return browser.execute_script("const [a, b] = document.getElementById('map').layout.xaxis.range; return b - a")

    whole, area = width(), browser.find_element("id", "map")
    ActionChains(browser).move_to_element(area).click_and_hold().move_by_offset(150, 100).release().perform()
    wait(browser, lambda: width() < whole / 2)
    ActionChains(browser).pause(0.4).double_click().perform()
    wait(browser, lambda: width() == whole)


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


def test_size_does_not_follow_the_vocabulary(make_store, tmp_path):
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
