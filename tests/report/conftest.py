import os
import shutil

import pytest

from tests.vectors.conftest import command, make_store  # noqa: F401

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """Headless Chromium, cut off from the network."""
    from selenium import webdriver

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = [*FLAGS.split(), "disable-sync", "window-size=1280,1000", f"user-data-dir={tmp_path_factory.mktemp('web')}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.set_network_conditions(offline=True, latency=0, throughput=0)
        yield chrome
