"""What the report's tests do in a browser."""

import numpy as np
from selenium.webdriver.support.wait import WebDriverWait

from spark_embed.store import schemas


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(found => found.textContent)"
    return browser.execute_script(script, selector)


def boxes(browser, selector):
    """Where the elements are on the screen: rows of left, top, right and bottom."""
    script = "return [...document.querySelectorAll(arguments[0])].map(found => found.getBoundingClientRect())"
    found = browser.execute_script(script, selector)
    return np.array([[box[side] for side in ("left", "top", "right", "bottom")] for box in found])


def wait(condition):
    WebDriverWait(None, 20, poll_frequency=0.05).until(lambda _: condition())


def search(browser, text):
    browser.execute_script("const box = document.getElementById('search'); box.value = ''; box.focus()")
    browser.execute_cdp_cmd("Input.insertText", {"text": text})


def vocabulary(words):
    counts = np.arange(len(words), 0, -1)
    return schemas.VOCABULARY, (np.arange(len(words)), words, counts, counts, np.ones(len(words)))
