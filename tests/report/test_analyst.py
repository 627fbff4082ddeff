"""The report on a store with two versions, used at a desk and on a phone."""

import itertools
import shlex

import numpy as np
import pytest

from spark_embed import WordVectors, write_report
from spark_embed.base.settings import Settings
from spark_embed.store import schemas
from spark_embed.text.listing import current_state
from spark_embed.text.reading import read_records
from tests.report.browsing import boxes, search, texts, vocabulary, wait
from tests.vectors.conftest import publish

WORDS = ["catholic", "physical", *(f"word{'s' * (number % 9)}{number}" for number in range(400))]
MODELS, MAPPED = ("sgns", "cbow", "glove", "svd", "imported"), 150


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """(file, store). The last model is the best."""
    folder, random = tmp_path_factory.mktemp("analyst"), np.random.default_rng(0)
    moved = [
        ("physical", "moved", "sgns", 9, 0.25, WORDS[10:15], WORDS[15:20]),
        (WORDS[-1], "new", None, 5, *[None] * 3),
    ]
    tables = {
        "vocabulary": vocabulary(WORDS),
        "loss/sgns": (schemas.LOSS, ([1, 2, 3], [1.0, 2.0, 3.0], [3.0, 2.41, 2.4])),
        "changes": (schemas.CHANGES, list(zip(*moved, strict=True))),
    }
    for words, held in ((WORDS[:-1], {}), (WORDS, tables)):
        vectors = {model: (words, random.normal(size=(len(words), 8))) for model in MODELS}
        store = publish(folder / "my store", vectors, held, part_rows=500)
    best, pairs = WordVectors.of(store, MODELS[-1]), folder / "ratings-by-the-spring-panel.txt"
    pairs.write_text("".join(f"{a} {b} {best.similarity(a, b)}\n" for a, b in itertools.pairwise(WORDS[:40])))
    write_report(store, folder / "report.html", eval_files=pairs, words=MAPPED)
    return folder / "report.html", store


@pytest.fixture(params=[1280, 390])
def width(request, report, show):
    show(report[0], request.param)
    return request.param


def scroll_to(browser, selector, block="center"):
    browser.execute_script(
        "document.querySelector(arguments[0]).scrollIntoView({block: arguments[1]})", selector, block
    )


def middle(box):
    return {"x": (box[0] + box[2]) / 2, "y": (box[1] + box[3]) / 2}


def mouse(browser, kind, at, count=1):
    browser.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": kind, "button": "left", "clickCount": count, **at})


def touch(browser, kind, *points):
    browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": list(points)})


def click(browser, width, at):
    if width < 500:
        touch(browser, "touchStart", at)
        touch(browser, "touchEnd")
    else:
        mouse(browser, "mousePressed", at)
        mouse(browser, "mouseReleased", at)


def assert_on_screen(found, width):
    assert len(found) and (found >= -1).all() and (found[:, 2] <= width).all() and (found[:, 3] <= 801).all()


def test_the_conclusions_and_scores_can_be_read(browser, width):
    assert "Version 2" in texts(browser, "header p")[0]
    assert texts(browser, "#best strong, #settled strong") == ["imported is the best model", "sgns had settled"]
    assert_on_screen(boxes(browser, "#best, #settled"), width)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    scroll_to(browser, "#section-scores")
    assert texts(browser, "#section-scores tr:first-child td")[2] == "1.000"
    assert_on_screen(boxes(browser, "#section-scores td"), width)
    assert boxes(browser, ".legend span")[:, 3].max() <= boxes(browser, "#section-scores .point")[:, 1].min()
    assert boxes(browser, "#section-changes td")[:, 2].max() <= width


def test_a_search_shows_the_typed_word_or_says_that_it_is_absent(browser, width, report, command):
    scroll_to(browser, "#search", "end")
    search(browser, "Physical")
    assert texts(browser, "#chosen") == texts(browser, "#map .label.pinned") == ["physical"]
    assert_on_screen(boxes(browser, "#search, #chosen, #neighbours div:first-child li:nth-child(-n + 5)"), width)
    for word, offered in {"photosynthesis": [], "cat": ["catholic"]}.items():
        search(browser, word)
        assert texts(browser, "#chosen") == [word] and texts(browser, "#matches button") == offered
        assert texts(browser, "#map .pinned, #neighbours li") == []
        assert "not on the map" in texts(browser, "#about")[0]
        assert_on_screen(boxes(browser, "#about"), width)
    assert "'cat' is not among" in command(*shlex.split(*texts(browser, "#about code"))[1:], fails=True)


def test_every_neighbour_can_be_followed(browser, width, report):
    search(browser, "physical")
    near = texts(browser, "#neighbours li button")
    assert len(near) == len(texts(browser, "#neighbours li")) == 10 * len(MODELS)
    unmapped = next(word for word in near if WORDS.index(word) >= MAPPED)
    browser.find_elements("css selector", "#neighbours button")[near.index(unmapped)].click()
    assert texts(browser, "#chosen") == [unmapped] and "not on the map" in texts(browser, "#about")[0]
    # In so small a store, every word is some mapped word's neighbour.
    expected = [one.word for model in MODELS for one in WordVectors.of(report[1], model).similar(unmapped)]
    assert texts(browser, "#neighbours li button") == expected


def test_labels_stay_apart_and_a_click_on_one_picks_its_word(browser, width):
    scroll_to(browser, "#map", "end")
    found = boxes(browser, "#map .label text")
    overlaps = ((found[:, None, :2] < found[None, :, 2:]) & (found[None, :, :2] < found[:, None, 2:])).all(axis=2)
    assert len(found) > 15 and overlaps.sum() == len(found)
    for place in (1, 8):
        word, box = texts(browser, "#map .label")[place], boxes(browser, "#map .label text")[place]
        click(browser, width, middle(box) | {"x": box[2] - 2})
        wait(lambda word=word: texts(browser, "#chosen") == [word])
        assert_on_screen(boxes(browser, "#chosen, #neighbours div:first-child li:nth-child(-n + 5)"), width)


def test_a_double_click_returns_from_a_zoom_and_picks_nothing(browser, width):
    def spread():
        return np.ptp(boxes(browser, "#map .point")[:, 0])

    scroll_to(browser, "#map")
    whole, chosen, centre = spread(), texts(browser, "#chosen"), middle(boxes(browser, "#map")[0])
    if width < 500:
        click(browser, width, middle(boxes(browser, "#zoom-in")[0]))
    else:
        corner = {"x": centre["x"] + 200, "y": centre["y"] + 200}
        for kind, at in (("mousePressed", centre), ("mouseMoved", corner), ("mouseReleased", corner)):
            mouse(browser, kind, at)
    wait(lambda: spread() > 1.9 * whole)
    label = middle(boxes(browser, "#map .label:not(.pinned)")[0])
    for count, kind in itertools.product((1, 2), ("mousePressed", "mouseReleased")):
        mouse(browser, kind, label, count)
    browser.execute_async_script("setTimeout(arguments[0], DOUBLE_CLICK_MS + 50)")
    assert spread() == pytest.approx(whole) and texts(browser, "#chosen") == chosen


def test_a_swipe_over_a_chart_scrolls_the_page(browser, report, show):
    show(report[0], 390)
    for chart in ("#section-corpus .chart", "#section-loss .chart", "#section-scores .chart", "#map"):
        scroll_to(browser, chart)
        before, at = (
            browser.execute_script("return scrollY"),
            middle(boxes(browser, f"{chart} :is(.nsewdrag, svg:has(> .frame))")[0]),
        )
        touch(browser, "touchStart", at)
        for step in (30, 60, 90):
            touch(browser, "touchMove", at | {"y": at["y"] - step})
        wait(lambda before=before: browser.execute_script("return scrollY") > before + 40)
        touch(browser, "touchCancel")


def test_a_report_among_the_input_is_not_read_as_text(report):
    assert list(read_records(current_state(str(report[0])), Settings())) == []
