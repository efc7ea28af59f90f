"""The page, in headless Chromium."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support import traces
from support.graphs import random_codes
from support.traces import save, stream, words_of
from zeropoint.sim import demo

pytestmark = pytest.mark.ci

PIXEL = """([id, x, y]) => {
    const canvas = document.getElementById(id);
    const pixel = canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1);
    return [...pixel.data.slice(0, 3)];
}"""
RIGHT_EDGES = """cells => cells.map(cell => {
    const text = document.createRange();
    text.selectNode(cell.firstChild);
    return Math.round(text.getClientRects()[0].right);
})"""
NO_ERROR = [246, 246, 246]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "this tier needs Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(cli, browser):
    """Runs `compare`, and opens its page, which may log no error and ask for no other file."""
    page, problems = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type != "error" or problems.append(message))
    page.on("request", lambda r: r.url.endswith("page.html") or problems.append(r.url))

    def compare(*arguments, status=1):
        assert cli("compare", *arguments, "--html", "page.html").status == status
        page.goto(Path("page.html").absolute().as_uri())
        page.wait_for_selector("#map-title:not(:empty)")
        return page

    yield compare
    page.close()
    assert problems == []


def test_the_cores_page_shows_the_first_error_in_each_of_its_parts(cli, show):
    x = random_codes((2, 28, 28, 1))
    np.save("x.npy", x)
    cli("sim", demo.MODEL, "--input", "x.npy", "--stalls", 0.3, "--trace", "t.vcd")
    arguments = ("t.vcd", "--model", demo.MODEL, "--input", "x.npy")
    page = show(*arguments, status=0)
    assert "PASS" in page.inner_text("h1")
    assert "61,232 of 61,232 values" in page.inner_text("#verdict")
    assert page.locator("#grid td.equal").count() == 12

    x[1, 10, 12, 0] ^= 0x40
    np.save("x.npy", x)
    found, page = cli("compare", *arguments, "--json").json["first_mismatch"], show(*arguments)
    assert "FAIL" in page.inner_text("h1")
    assert "(y, x, channel) = (8, 10, 0)" in page.inner_text("#findings")
    assert "wrong" in page.inner_text("#grid [aria-pressed=true]")
    assert (
        page.inner_text("#readout")
        == f"[0, 8, 10, 0] expected {found['expected']}, actual {found['got']}"
    )
    assert page.evaluate(PIXEL, ["difference", 0.9, 0.9]) == NO_ERROR
    assert page.evaluate(PIXEL, ["difference", 12.5 / 28, 10.5 / 28]) != NO_ERROR
    marked = page.inner_text("#cycles .marked").split()
    assert (marked[0], marked[1]) == (str(found["cycle"]), str(found["got"]))
    rows = ("#cycles .lane-numbers > *", "#cycles .marked > *")
    headings, lanes = (page.locator(row).evaluate_all(RIGHT_EDGES) for row in rows)
    assert (len(lanes), lanes) == (1 + 4 * 4, headings)
    assert page.locator("#timeline .layers i").all_inner_texts() == ["0", "1", "2"]
    stalled = page.locator("#timeline span:text-is('m_axi_ar stalled') + svg path")
    assert stalled.evaluate("path => path.getBBox().height") > 0

    page.click("#grid tbody tr:nth-child(2) td:last-child button")
    page.wait_for_selector("#map-title:has-text('Layer 1, pool, int8 [1,7,7,16]')")
    page.fill("#channel", "5")
    page.hover("#actual", position={"x": 2, "y": 2})
    assert page.inner_text("#readout").startswith("[0, 0, 0, 5] expected")
    for width in (1200, 420):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_from_the_trace_stay_text(show):
    name = "</script><img src=x onerror=alert(1)>{{7*7}}"
    np.save("<b>y.npy", np.int8([1, 2, 3]))
    trace = save("<i>t.csv", f"{name},q\n1,0x01\n1,0x05\n1,0xxx\n")
    page = show(trace, "--expected", "<b>y.npy", "--valid", name)
    assert name in page.inner_text("#cycles thead")
    assert page.inner_text("#verdict p").startswith("<i>t.csv (text) against <b>y.npy")
    assert page.locator("img, #verdict i").count() == 0


@pytest.mark.parametrize(
    "shape", [(), (10,), (3, 50), (2, 4, 4, 3), (2, 2, 3, 3, 2), (1, 1100, 4, 2)]
)
def test_a_stream_of_any_shape_is_drawn_at_its_error(show, shape):
    tensor = np.asarray(random_codes(shape))
    np.save("y.npy", tensor)
    words = words_of(tensor)
    words[-1] ^= 0x30
    page = show(save("t.vcd", traces.vcd(stream(words))), "--expected", "y.npy")
    assert page.inner_text("#readout").startswith(str([size - 1 for size in shape or (1,)]))
    assert page.locator("#cycles .marked .wrong").count() == 1


def test_a_trace_without_beats_has_a_page_too(show):
    np.save("y.npy", np.int8([1, 2]))
    page = show(save("t.vcd", traces.vcd([traces.Sample(0, 1, 7)] * 5)), "--expected", "y.npy")
    assert "no beats" in page.inner_text("h1")
