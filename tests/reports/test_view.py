import numpy as np
import pytest
from PIL import Image

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.metrics import Region
from snapcube.reports.comparison import compare
from snapcube.reports.figure import distinct_regions, overview, paper_figure
from snapcube.reports.view import view


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.jpg", {}, r"out.jpg: .* use one of .html .png .pdf"),
        ("out.html", {"cubes": {}}, "no cube"),
        ("out.html", {"truth": Cube(np.ones((5, 5, 9)))}, "a: is 24 x 32 x 9, but truth is 5 x 5 x 9"),
        ("out.html", {"truth": Cube(np.ones((24, 32, 2)), [900, 950])}, "truth: the cube covers 900 to 950 nm"),
        ("out.html", {"cubes": {"a": Cube([[[1]]], [500]), "b": Cube([[[1]]], [600])}}, "b: has other wavelengths"),
        ("out.html", {"cubes": {"a": Cube([[[np.nan]]])}}, "a: 1 of 1 values are NaN"),
        ("out.png", {"bands": [3]}, "no band at 3: the cube runs from 450 nm to 650 nm"),
        ("out.png", {"region": (20, 0, 5, 5)}, "inside the cube's 24 x 32"),
        ("out.png", {"region": (0, 0, 0, 5)}, "at least one pixel"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(tmp_path, result, name, options, message):
    with pytest.raises(SnapcubeError, match=message):
        view(**{"cubes": {"a": result}, "output": tmp_path / name, **options})
    assert not list(tmp_path.iterdir())


def test_the_truth_is_resampled_and_bands_are_sorted():
    comparison = compare({"a": Cube([[[7, 3]]], [575, 425])}, Cube([[[0, 8]]], [400, 600]))
    assert [cube.data.ravel().tolist() for cube in comparison.cubes] == [[1, 7], [3, 7]]
    assert comparison.reference.wavelengths.tolist() == [425, 575]


def test_counts_are_scored_against_the_maximum_of_the_first_cube(truth):
    counts = 1000 * truth.data / truth.data.max()
    cubes = {"first": Cube(counts), "second": Cube(counts - 10)}
    assert compare(cubes).scores[0].psnr == pytest.approx(40, abs=1e-3)
    assert compare(cubes, peak=10_000).scores[0].psnr == pytest.approx(60, abs=1e-3)


def test_the_figure_shows_the_right_numbers(truth, result):
    figure = paper_figure(compare({"_mine": result}, truth), [0, 4], Region(2, 3, 4, 5))
    assert [axes.get_title() for axes in figure.axes[:3]] == ["all bands", "450 nm", "550 nm"]
    for axes, error in zip(figure.axes[6:9], [0.02, 0.1, 0.01], strict=True):
        np.testing.assert_allclose(axes.images[0].get_array(), error, rtol=1e-4)
    spectra, psnr = figure.axes[-2:]
    means = [cube.data[2:6, 3:8].mean(axis=(0, 1)) for cube in (truth, result)]
    np.testing.assert_allclose([line.get_ydata() for line in spectra.lines], means, rtol=1e-6)
    assert spectra.get_legend().texts[1].get_text() == f"_mine, correlation {np.corrcoef(means)[0, 1]:.4f}"
    np.testing.assert_allclose(psnr.lines[0].get_ydata(), [20] + 8 * [40], atol=1e-3)


def test_the_figure_tells_many_alike_cubes_apart(truth, result):
    names = [f"experiment_run{i}_scene01_reconstruction.mat" for i in range(11)]
    figure = paper_figure(compare(dict.fromkeys(names, result), truth), [0])
    runs = [f"run{i}" for i in range(11)]
    assert [axes.get_ylabel() for axes in figure.axes[:46:2]] == ["truth", *runs, *(f"error of\n{run}" for run in runs)]
    spectra, psnr = ([(line.get_color(), line.get_marker()) for line in axes.lines] for axes in figure.axes[-2:])
    assert len(set(spectra)) == 12
    assert psnr == spectra[1:]
    assert [text.get_text().split(",")[0] for text in figure.axes[-1].get_legend().texts] == runs


def test_each_band_of_the_figure_has_a_scale_that_holds_it(truth):
    truth.data[..., 8] *= 100
    figure = paper_figure(compare({"scene": truth}), [0, 8])
    for axes, band in zip(figure.axes[1:3], (0, 8), strict=True):
        low, high = axes.images[0].get_clim()
        assert low == 0 < truth.data[..., band].max() <= high < 2 * truth.data[..., band].max()
        assert [text.get_text() for text in axes.child_axes[0].get_xticklabels()] == ["0", f"{high:.3g}"]


def test_a_cube_called_truth_is_not_mistaken_for_the_truth(truth, result):
    assert compare({"truth": result}, truth).labels == ["truth (reference)", "truth"]


def test_regions_are_chosen_by_the_shape_of_their_spectra():
    data = np.ones((48, 48, 3))
    data[4:14, 4:14], data[4:14, 30:40], data[30:40, 30:40] = (1, 0, 0), (0.8, 0, 0), (0, 0, 0.5)
    cube = Cube(data)
    assert [region.mean_spectrum(cube).tolist() for region in distinct_regions(cube, 2)] == [[1, 0, 0], [0, 0, 0.5]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "signature"), [("out.png", b"\x89PNG"), ("out.PDF", b"%PDF")])
def test_a_dark_single_value_with_an_odd_name_makes_a_figure(tmp_path, name, signature):
    cube = Cube([[[0]]])
    view({r"$\nonsense$": cube}, tmp_path / name, cube if name == "out.png" else None)
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [signature]


def test_the_overview_shows_truth_snapshot_and_result_from_left_to_right(tmp_path):
    truth, result = (Cube(np.tile(spectrum, (24, 24, 1))) for spectrum in ([0, 0, 1], [0, 1, 0]))
    overview(truth, np.ones((24, 28)), result, tmp_path / "overview.png", "Title")
    picture = Image.open(tmp_path / "overview.png").convert("RGB")
    colours = [picture.getpixel((picture.width * sixth // 6, picture.height * 2 // 5)) for sixth in (1, 3, 5)]
    assert colours == [(255, 0, 0), (255, 255, 255), (0, 255, 0)]
