import base64
import json
import os
import re
import shutil
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from taskwise import (
    AdditiveRegressor,
    CostPathClassifier,
    DriftPathRegressor,
    QuantilePathRegressor,
    write_report,
)
from taskwise.report.picture import Picture

SCRIPT = "</td><script>document.title='ran'</script>"
SHOPS = [SCRIPT, "[red]", "$x^$", "東京\x0b", "w" * 90, *(f"shop {at}" for at in range(2, 12))]
FIXED = {"alpha": 1.0, "basis": "linear", "tol": 0.1}
PICTURES = {"groups": 2, "quantiles": 4, "costs": 6, "drift": 3}


def make_sales():
    generator = np.random.default_rng(0)
    codes = np.arange(150) % len(SHOPS)
    price, rain, noise = generator.normal(size=(3, 150))
    X = pd.DataFrame({"shop": np.array(SHOPS)[codes], "$price^$": price, "<img src=x>": rain})
    return X, pd.Series(3.0 * codes + 5 * price + noise, name="<b>sales</b>")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """``report(job)`` is the path of that job's report, written on first use."""
    folder, (X, y) = tmp_path_factory.mktemp("reports"), make_sales()
    plain, days = X.drop(columns="shop"), pd.date_range("2024-01-01", periods=len(X))
    jobs = {
        "groups": (AdditiveRegressor("shop", smooth=[]), X, y),
        "quantiles": (QuantilePathRegressor(task="shop", **FIXED), X, y),
        "costs": (CostPathClassifier(**FIXED), plain, np.where(y > 20, "<i>high", "low")),
        "drift": (DriftPathRegressor("day", window="30D", **FIXED), plain.assign(day=days), y),
    }

    def write(job):
        path, (model, X, y) = folder / f"{job}.html", jobs[job]
        if not path.exists():
            write_report(model.fit(X, y), X, y, path)
        return path

    return write


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("gpu", "quic", "background-networking", "component-update", "sync"):
        options.add_argument(f"--disable-{flag}")
    options.add_argument("--headless")
    options.add_argument("--no-first-run")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        session.get("about:blank")
        yield session


def visit(browser, path, width):
    """Open the page on a screen so wide, and return the addresses that it asked for."""
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get_log("performance")
    browser.get(path.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [event for event in events if event["method"] == "Network.requestWillBeSent"]
    return {event["params"]["request"]["url"] for event in sent}


def column(browser, at):
    script = """return Array.from(document.querySelectorAll('#tasks tbody tr:not([hidden])'),
                                  row => row.cells[arguments[0]].textContent)"""
    return browser.execute_script(script, at)


@pytest.mark.parametrize("job", PICTURES)
def test_the_page_is_quiet_self_contained_and_fits_a_phone(browser, report, job):
    path = report(job)
    for width in (1200, 360):
        requests = visit(browser, path, width)
        assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}
        assert browser.get_log("browser") == []
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        scales = browser.execute_script(
            "return Array.from(document.images, image => image.width / image.naturalWidth)"
        )
        assert len(scales) == PICTURES[job]
        assert all(0.9 < scale < 1.3 for scale in scales)  # so their text can be read
    headings = [heading.text for heading in browser.find_elements(By.TAG_NAME, "h2")]
    assert headings[0] == "Findings"
    assert headings[1].startswith("Held-out score")
    assert browser.find_elements(By.CSS_SELECTOR, "main b, main i, main script") == []


def test_the_task_table_sorts_and_finds(browser, report):
    visit(browser, report("groups"), 1200)
    name, _, _, _, effect, *_ = browser.find_elements(By.CSS_SELECTOR, "#tasks th button")
    shown = [shop.replace("\x0b", "\\x0b") for shop in SHOPS]
    assert column(browser, 0) == shown[::-1]
    effect.click()
    assert column(browser, 0) == shown
    effect.click()
    assert column(browser, 0) == shown[::-1]
    name.click()
    assert [shop for shop in column(browser, 0) if shop.startswith("shop")] == SHOPS[5:]
    browser.find_element(By.CSS_SELECTOR, "#tasks input").send_keys("[RED")
    assert column(browser, 0) == ["[red]"]
    assert browser.title.startswith("<b>sales</b> by shop")


def test_names_are_text_in_the_pictures(report):
    sources = re.findall(r'base64,([^"]+)"', report("groups").read_text(encoding="utf-8"))
    pictures = [ElementTree.fromstring(base64.b64decode(source)) for source in sources]
    words = {element.text for element in pictures[1].iter()}
    assert {"$x^$", "[red]", "東京 ", "effect on <b>sales</b>"} <= words


def test_the_file_does_not_depend_on_the_user_s_matplotlib_settings(tmp_path):
    X, y = make_sales()
    X = X.assign(shop="only")
    model = AdditiveRegressor("shop", smooth=[]).fit(X, y)
    write_report(model, X, y, tmp_path / "plain.html")
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        write_report(model, X, y, tmp_path / "styled.html")
    page = (tmp_path / "plain.html").read_bytes()
    assert b"<picture>" in page
    assert page == (tmp_path / "styled.html").read_bytes()


def test_a_failure_leaves_the_old_report_whole(tmp_path, monkeypatch):
    X, y = make_sales()
    model, path = AdditiveRegressor("shop", smooth=[]).fit(X, y), tmp_path / "report.html"
    with pytest.raises(ValueError, match="there is no folder"):
        write_report(model, X, y, tmp_path / "absent" / "report.html")
    path.write_text("old")
    monkeypatch.setattr(Picture, "source", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(model, X, y, path)
    assert path.read_text() == "old"


def test_the_funnel_of_equal_groups_and_parallel_curves_are_left_out(report):
    titles = re.findall('alt="Chart: ([^"]*)"', report("groups").read_text(encoding="utf-8"))
    assert titles == ["Where each shop stands", "Whether the noise is as the model assumes"]


def test_control_bytes_in_labels_are_spelled_out(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x\x07": rng.normal(size=120), "kind": rng.choice(["a\x00", "\x1b[2J"], 120)})
    y = pd.Series(X["x\x07"] + (X["kind"] > "a") + rng.normal(size=120), name="y\u202e")
    model = QuantilePathRegressor(alpha=1.0, basis="linear").fit(X, y)
    write_report(model, X, y, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert not set(page) & set("\x00\x07\x1b\u202e")
    assert "\\x1b[2J" in page
