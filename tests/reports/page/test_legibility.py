import numpy as np
import pytest

from snapcube.cube import Cube

NAMES = ["scene01_reconstruction_fast.mat", "scene01_reconstruction_tv.mat"]
CUT_OFF = """() => [...document.querySelectorAll("html, h1, figure, figcaption, section, .scale, .legend, td, dt")]
    .filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.textContent.slice(0, 80))"""


def attributes(viewer, selector, name):
    return viewer.page.locator(selector).evaluate_all("(nodes, name) => nodes.map((n) => n.getAttribute(name))", name)


def test_alike_names_are_told_apart_at_every_size(show, truth, result):
    viewer = show(dict.fromkeys(NAMES, result), truth, region=(1, 2, 3, 4))
    assert viewer.texts("figcaption") == ["truth", "fast", "tv", "Error of fast", "Error of tv"]
    assert viewer.texts("#scores .name") == viewer.texts("#psnr-legend .name") == ["fast", "tv"]
    assert viewer.texts("#legend .name") == ["truth", *NAMES]
    for width, height in ((1300, 800), (1024, 768), (820, 1180), (844, 390), (320, 640)):
        viewer.page.set_viewport_size({"width": width, "height": height})
        viewer.page.evaluate("new Promise(requestAnimationFrame)")
        assert viewer.page.evaluate(CUT_OFF) == [], width


def test_no_two_selections_or_cubes_look_the_same(show, truth, result):
    viewer = show({f"cube {i}": result for i in range(7)}, truth, size=(2200, 700))
    for column in range(20):
        viewer.click(column, column)
    colours = set(attributes(viewer, "#spectra .series", "stroke"))
    assert len(colours) == 20
    assert viewer.texts("#spectra .badge") == viewer.texts("#selections b") == [str(n) for n in range(1, 21)]
    assert not colours & set(attributes(viewer, "#psnr .series", "stroke"))

    dashes = attributes(viewer, "#legend .series", "stroke-dasharray")
    assert len(set(dashes)) == 8
    assert attributes(viewer, "#spectra .series", "stroke-dasharray") == 20 * dashes
    for chart in ("#psnr", "#psnr-legend"):
        assert attributes(viewer, f"{chart} .series", "stroke-dasharray") == dashes[1:]
    assert viewer.texts("#psnr .badge") == attributes(viewer, "#psnr-legend .name", "data-letter") == list("BCDEFGH")

    viewer.page.hover("#selections li:nth-child(3) b")
    assert viewer.texts("#spectra .badge[opacity='1']") == ["3"]


def test_each_value_names_its_cube_and_band(show, truth, result):
    viewer = show({"result": result}, truth, region=(5, 7, 1, 1))
    spectra = np.array([truth.data[5, 7], result.data[5, 7]])
    assert viewer.texts("#band-label, dt") == ["all bands", "truth, mean of bands", "result, mean of bands"]
    np.testing.assert_allclose(np.array(viewer.texts("dd"), float), spectra.mean(axis=1), atol=1e-4)
    assert viewer.page.locator(".marker").count() == 0
    viewer.page.click("#show-band")
    assert viewer.texts("#band-label, dt") == ["550 nm", "truth at 550 nm", "result at 550 nm"]
    np.testing.assert_allclose(np.array(viewer.texts("dd"), float), spectra[:, 4], atol=1e-4)
    assert viewer.page.locator(".marker").count() == 2


def test_no_band_opens_burnt_out(show):
    data = np.random.default_rng(0).uniform(0, 1, (12, 12, 300))
    data[..., 1], data[..., 2] = 50 * np.linspace(0, 1, 12), 900
    viewer = show({"dim": Cube(data), "bright": Cube(2 * data)}, bands=[1])
    assert viewer.texts(".limit") == ["100", "100", "50"]
    greys = [viewer.colour(5, column, 1)[0] for column in range(12)]
    assert greys == sorted(set(greys))
    viewer.page.fill("#band", "2")
    assert viewer.texts(".limit")[0] == "3600"
    assert viewer.colour(5, 5, 1)[0] == pytest.approx(188, abs=1)  # half the light, in sRGB
