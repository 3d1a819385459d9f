import csv
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from snapcube.reports.view import view

READ_PIXEL = """(canvas, [x, y]) => {
    const box = canvas.getBoundingClientRect();
    return [...canvas.getContext("2d").getImageData(x - box.x, y - box.y, 1, 1).data.slice(0, 3)];
}"""


class Viewer:
    """A user of the page, who aims at pixels as they lie when the picture fits its panel."""

    def __init__(self, page, shape):
        self.page, self.shape = page, shape
        self.devtools = page.context.new_cdp_session(page)

    def position(self, row, column, panel=0):
        box = self.page.locator("canvas").nth(panel).bounding_box()
        rows, columns, _ = self.shape
        scale = min(box["height"] / rows, box["width"] / columns)
        x = box["x"] + box["width"] / 2 + (column + 0.5 - columns / 2) * scale
        return x, box["y"] + box["height"] / 2 + (row + 0.5 - rows / 2) * scale

    def click(self, *pixel):
        self.page.mouse.click(*self.position(*pixel))

    def drag(self, start, end, button="left"):
        self.page.mouse.move(*self.position(*start))
        self.page.mouse.down(button=button)
        self.page.mouse.move(*self.position(*end), steps=2)
        self.page.mouse.up(button=button)

    def touch(self, kind, *pixels):
        """One real touch event, with a finger on each pixel."""
        points = [dict(zip("xy", self.position(*pixel), strict=True), id=i) for i, pixel in enumerate(pixels)]
        self.devtools.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    def stroke(self, starts, ends, finish="End"):
        self.touch("Start", *starts)
        self.touch("Move", *((np.array(starts) + ends) / 2).tolist())
        self.touch("Move", *ends)
        self.touch(finish)

    def tap(self, *pixel):
        self.touch("Start", pixel)
        self.touch("End")

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)

    def selections(self):
        return self.texts("#selections .place")

    def colour(self, row, column, panel=0):
        return self.page.locator("canvas").nth(panel).evaluate(READ_PIXEL, self.position(row, column, panel))

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def download(self):
        """The CSV's headings, and its columns."""
        with self.page.expect_download() as download:
            self.page.click("#download")
        headings, *lines = csv.reader(download.value.path().read_text(encoding="utf-8").splitlines())
        return headings, np.array(lines, float).T


@pytest.fixture(scope="module")
def browser_page():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield browser.new_page(offline=True)
        browser.close()


@pytest.fixture
def show(browser_page, tmp_path):
    """Open a page. A script error or a refused request fails the test."""

    def open_page(cubes, truth=None, size=(1300, 800), **options):
        browser_page.set_viewport_size({"width": size[0], "height": size[1]})
        view(cubes, tmp_path / "page.html", truth, **options)
        browser_page.goto((tmp_path / "page.html").as_uri())
        browser_page.wait_for_selector("body[aria-busy=false]")
        return Viewer(browser_page, next(iter(cubes.values())).data.shape)

    yield open_page
    assert not browser_page.page_errors()
    assert not [message.text for message in browser_page.console_messages() if message.type == "error"]
