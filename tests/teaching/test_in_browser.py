"""The page and the notebook in a real browser. QPSVM_REQUIRE_BROWSER=1 forbids skipping these."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import qpsvm

NOTEBOOK = Path(__file__).parents[2] / "examples" / "playground.py"
OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
LABELS = ["<img src=x>$a$\\b", "好瓜</text><script>"]
COLUMNS = ["密度 <b>&amp;", "$\\frac{1}$ *c* {{7}}"]

# Anything that sticks out of the page, or of its figure. Tables may scroll in their own box.
OVERFLOWING = """() => {
  const outside = (inner, outer) => {
    const a = inner.getBoundingClientRect(), b = outer.getBoundingClientRect();
    return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1
      || a.bottom > b.bottom + 1;
  };
  const loose = [...document.querySelectorAll('math, svg, .scroll')]
    .filter(e => !e.closest('table') && outside(e, document.documentElement));
  const cut = [...document.querySelectorAll('svg text')].filter(e => outside(e, e.closest('svg')));
  return [...loose, ...cut].map(e => e.textContent);
}"""


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        required = os.environ.get("QPSVM_REQUIRE_BROWSER") == "1"
        (pytest.fail if required else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split())


@pytest.fixture
def page(browser):
    page = browser.new_page()
    yield page
    page.close()


def awkward_labels():
    X, y = np.array([[0.697, 0.46], [0.243, 0.267], [0.6, 0.1], [0.4, 0.4]]), LABELS * 2
    return qpsvm.explain(qpsvm.SoftMargin(X, y, C=10), feature_names=COLUMNS, title=LABELS[1])


def tiny_regression():
    X = [[0.123, 45.6], [1.7, 12.9], [2.31, 33.3], [-4.2, 8.1], [3.3, 1.9]]
    return qpsvm.explain(qpsvm.NuRegression(X, [1.2, 3.4, -0.7, 2.2, 0.9], C=3.7))


LESSONS = {
    "three-points": lambda: qpsvm.explain(qpsvm.example("three-points")),
    "xor-linear": lambda: qpsvm.explain(qpsvm.example("xor-linear")),
    "regression": tiny_regression,
    "labels": awkward_labels,
}


@pytest.mark.parametrize("name", LESSONS)
def test_the_page_renders_alone_at_desktop_and_phone_widths(name, page, tmp_path):
    address = LESSONS[name]().save(tmp_path / "lesson.html").as_uri()
    problems, requests = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(OVERFLOWING) == []
        assert page.locator("figure svg").first.bounding_box()["height"] > 150
        top, bottom = (
            part.bounding_box() for part in page.locator("mfrac").first.locator("> *").all()
        )
        assert top["y"] + top["height"] <= bottom["y"]  # The browser really typeset the MathML.
    assert problems == [] and set(requests) == {address}


def test_labels_stay_text_in_the_page_and_its_figures(page):
    page.set_content(awkward_labels().html())
    assert page.locator("img, script, th b").count() == 0
    assert page.title() == page.inner_text("h1") == LABELS[1]
    figure, prose = page.text_content("figure svg"), page.inner_text("p")
    assert all(label in figure and label in prose for label in LABELS)
    assert all(name in figure and name in page.inner_text("thead") for name in COLUMNS)


@pytest.fixture
def notebook(browser, tmp_path):
    """The address of the notebook, served on this machine."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "marimo", "run", shutil.copy(NOTEBOOK, tmp_path), "--headless"]
    homes = {f"XDG_{name}_HOME": str(tmp_path) for name in ("CONFIG", "STATE")}
    environment = os.environ | homes
    server = subprocess.Popen([*command, "--host=127.0.0.1", f"--port={port}"], env=environment)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def test_the_notebook_s_controls_change_its_plots(notebook, page):
    page.route(lambda url: not url.startswith(notebook), lambda route: route.abort())
    page.goto(notebook)
    plots, sliders = page.locator(".output img"), page.get_by_role("slider")
    expect(plots).to_have_count(3, timeout=180_000)  # The first solve may have to compile.

    def changes(plot, act):
        before = plot.get_attribute("src")
        act()
        expect(plot).not_to_have_attribute("src", before, timeout=60_000)

    changes(plots.nth(1), lambda: sliders.last.press("ArrowRight"))  # The SMO step.
    changes(plots.first, lambda: sliders.first.press("ArrowLeft"))  # C
    changes(plots.first, lambda: page.get_by_role("radio", name="RBF").click())
    page.get_by_role("switch").click()
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text("soft", timeout=60_000)
    page.locator("textarea").fill("0 0 1\n1 1")
    page.locator("textarea").blur()
    expect(page.get_by_text("Each line needs three numbers")).to_be_visible(timeout=60_000)
