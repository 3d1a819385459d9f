import numpy as np
import pytest
from matplotlib import colormaps

from snapcube.cube import Cube
from snapcube.metrics import evaluate
from snapcube.reports import packing
from snapcube.reports.colour import to_srgb


def test_points_and_regions_give_spectra_in_the_cubes_units(show, truth):
    counts = Cube(4000 * truth.data - 450, truth.wavelengths)
    viewer = show({"counts": counts})
    viewer.click(3, 30)
    viewer.drag((20, 9), (11, 2))
    headings, (wavelengths, point, region) = viewer.download()
    assert headings == ["wavelength (nm)", "row 3, column 30: counts", "rows 11-20, columns 2-9: counts"]
    np.testing.assert_array_equal(wavelengths, truth.wavelengths)
    np.testing.assert_allclose(point, counts.data[3, 30], atol=2800 / 65535 / 2)
    np.testing.assert_allclose(region, counts.data[11:21, 2:10].mean(axis=(0, 1)), atol=0.01)
    assert float(viewer.texts(".value")[0]) == pytest.approx(counts.data[3, 30].mean(), rel=1e-3)
    assert viewer.page.locator("#spectra .series").count() == 2
    assert not viewer.page.is_visible("#reduced")

    viewer.page.get_by_label("Remove 1").click()
    assert viewer.selections() == ["rows 11-20, columns 2-9"]
    viewer.page.click("#clear")
    assert viewer.page.is_disabled("#download")


def test_pictures_show_true_colour_and_the_chosen_band(show, truth):
    truth.data[5, 7, 8], truth.data[5, 8, 8] = 0, 0.8
    viewer = show({"scene": truth})
    assert viewer.texts("#show-colour") == ["True colour"]
    np.testing.assert_allclose(viewer.colour(5, 7), to_srgb(truth)[5, 7], atol=1)
    viewer.page.fill("#band", "8")
    assert viewer.texts("#band-label") == ["650 nm"]
    assert viewer.colour(5, 7) == [0, 0, 0]
    for stops in ("0", "-1"):
        viewer.page.fill("#exposure", stops)
        white = float(viewer.texts(".limit")[0])
        assert white == pytest.approx(0.9 / 2 ** int(stops), rel=0.05)
        assert viewer.colour(5, 8)[0] == pytest.approx(255 * (1.055 * (0.8 / white) ** (1 / 2.4) - 0.055), abs=1)


def test_zoom_and_pan_move_every_panel(show, truth, result):
    viewer = show({"result": result}, truth)
    viewer.page.click("#zoom-in")
    viewer.click(2.2, 4.2, 1)
    viewer.page.click("#tool-pan")
    viewer.drag((10, 10), (14, 16))
    viewer.click(2.2, 4.2, 2)
    viewer.page.click("#zoom-fit")
    viewer.click(2, 4)
    viewer.page.mouse.wheel(0, -600)  # four times, about the pointer
    viewer.page.wait_for_function("() => new Promise(requestAnimationFrame)")
    viewer.click(10, 12, 1)
    expected = ["row 7, column 10", "row 5, column 7", "row 2, column 4", "row 4, column 6"]
    assert viewer.selections() == expected


def test_the_truth_adds_errors_and_scores(show, truth, result):
    viewer = show({"result": result}, truth)
    scores = evaluate(result, truth)
    assert viewer.texts("figcaption .name") == ["truth", "result", "Error of result"]
    assert viewer.texts("#scores td") == ["result", "37.78 dB", f"{scores.ssim:.4f}", f"{scores.sam:.2f}°"]
    viewer.page.fill("#exposure", "-1")
    quarter = colormaps["magma"](0.25, bytes=True)[:3]
    assert viewer.texts("figure:last-child .scale span") == ["mean:", "0.08"]  # the mean over bands is 0.02
    np.testing.assert_allclose(viewer.colour(5, 7, 2), quarter, atol=2)
    viewer.page.fill("#band", "0")
    assert viewer.texts("figure:last-child .scale span") == ["450 nm:", "0.4"]
    np.testing.assert_allclose(viewer.colour(5, 7, 2), quarter, atol=2)
    dot = viewer.page.locator("#psnr circle")
    height_of = {tick: float(viewer.page.get_attribute(f"#psnr text:text-is('{tick}')", "y")) for tick in (25, 35)}
    decibel = (height_of[25] - height_of[35]) / 10
    first = float(dot.get_attribute("cy"))
    viewer.page.fill("#band", "1")
    assert (first - float(dot.get_attribute("cy"))) / decibel == pytest.approx(40 - 20, abs=0.01)
    viewer.click(5, 7, 2)
    np.testing.assert_allclose(viewer.download()[1][1:], [truth.data[5, 7], result.data[5, 7]], atol=1e-5)


def test_names_stay_text(show, truth, result):
    names = ["</script><!--<img src=x> $levels", '=1+1",=2;=3\n=4 é']
    viewer = show(dict(zip(names, (truth, result), strict=True)), region=(1, 2, 1, 1))
    assert viewer.texts("#legend .name") == names
    assert viewer.page.locator("img").count() == 0
    assert viewer.download()[0][1:] == [f"row 1, column 2: {names[0]}", 'row 1, column 2: =1+1",=2 =3 =4 é']


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 7, 300)])
def test_small_cubes_without_wavelengths(show, shape):
    cube = Cube(np.random.default_rng(0).normal(0, 1e-9, shape))
    viewer = show({"a": cube, "b": cube}, bands=[0])
    assert viewer.texts("#show-colour, #band-label") == ["False colour", "band 0"]
    assert viewer.texts("#scoring")[0].startswith("No scores: SSIM needs at least 11 x 11")
    viewer.click(0, 0)
    headings, (bands, spectrum, _) = viewer.download()
    assert (headings[0], bands.tolist()) == ("band", list(range(shape[2])))
    np.testing.assert_allclose(spectrum, cube.data[0, 0], atol=1e-13)


def test_a_large_cube_is_reduced_and_says_so(show, truth, monkeypatch):
    monkeypatch.setattr(packing, "MAX_VALUES", truth.data.size // 4)
    viewer = show({"large": truth}, region=(4, 6, 5, 3))
    assert viewer.page.inner_text("#reduced") == "Reduced for display to 12 \u00d7 16: one row and column in 2"
    assert viewer.page.is_visible("#reduced")
    viewer.click(20, 10)
    headings, (_, region, point) = viewer.download()
    assert headings[1:] == ["rows 4-8, columns 6-8, in steps of 2: large", "row 20, column 10: large"]
    np.testing.assert_allclose(region, truth.data[4:9:2, 6:9:2].mean(axis=(0, 1)), atol=1e-5)
    np.testing.assert_allclose(point, truth.data[20, 10], atol=1e-5)


def test_a_tight_budget_costs_precision_that_the_page_states(show, truth, monkeypatch):
    monkeypatch.setattr(packing, "MAX_BYTES", 1.7 * truth.data.size)
    viewer = show({"noisy": truth}, region=(3, 5, 1, 1))
    stated = float(viewer.texts("#precision")[0].split("±")[1].rstrip("."))
    error = np.abs(viewer.download()[1][1] - truth.data[3, 5]).max()
    assert 1e-5 < error <= 1.05 * stated < 0.002
    assert not viewer.page.is_visible("#reduced")
