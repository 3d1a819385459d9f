import json
from pathlib import Path

import numpy as np
import pytest

from snapcube import Camera, Cube, SnapcubeError, evaluate, evaluate_spectrum

BANDS, FINE = np.arange(450.0, 651, 10), np.arange(350, 900, 0.25)
AREA = "--region", "2,3,4,5"


def sloping(wavelengths):
    return 0.2 + (wavelengths - 350) / 1000


def lines(wavelengths, form="{},{}"):
    return [form.format(nm, round(40 * sloping(nm), 6)) for nm in wavelengths]


@pytest.fixture
def score(command, tmp_path, monkeypatch):
    """Evaluates cube.npz, which has the sloping spectrum in AREA alone, against these lines."""
    monkeypatch.chdir(tmp_path)
    data = np.random.default_rng(0).random((30, 40, len(BANDS)))
    data[2:6, 3:8], data[20:, :5] = sloping(BANDS), 0
    Cube(data, BANDS).save("cube.npz")
    Cube(data).save("bare.npz")

    def run(rows, *options, cube="cube.npz"):
        Path("s.csv").write_text("\n".join(rows), encoding="utf-8")
        code, out, err = command("evaluate", cube, "s.csv", *options, "--json")
        return err if code else json.loads(out)

    return run


EXPORTS = {
    "plain": ["wavelength,counts", *lines(FINE)],
    "falling": lines(FINE[::-1]),
    "coarse": lines(range(400, 701, 25)),
    "semicolons": ["Probe 3", "", "nm;Signal", *(row.replace(".", ",") for row in lines(FINE, "{};{}"))],
    "micrometres": [f"{nm / 1000} {40 * sloping(nm)}" for nm in FINE],
    "pixels": ["Pixel,Wavelength (nm),Counts", *(f"{n},{row}" for n, row in enumerate(lines(FINE)))],
    "in rows": [",".join(map(str, row)) for row in (BANDS, 40 * sloping(BANDS))],
    "values alone": [str(40 * value) for value in sloping(BANDS)],
    "settings and an end mark": [
        "SpectraSuite Data File",
        "Integration Time (usec): 100000 (USB4F00001)",
        "Number of Pixels in Processed Spectrum: 2200",
        ">>>>>Begin Processed Spectral Data<<<<<",
        *lines(FINE, "{}\t{}"),
        ">>>>>End Processed Spectral Data<<<<<",
    ],
    "sections": [
        "[SpectrumHeader]",
        "#Date;20200101",
        "#XAxisUnit;nm_air",
        "[Data]",
        *lines(FINE, "{};{}"),
        "[EndOfFile]",
    ],
    "settings in two columns": ["Model,X1", "Averages,10", "Exposure,2.5", "Wavelength,Intensity", *lines(FINE)],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_of_a_spectrum_gives_the_same_scores(export, score):
    scores = score(EXPORTS[export], *AREA)
    assert (scores["sam"], scores["rmse"], scores["scale"]) == pytest.approx((0, 0, 40), abs=1e-3)
    assert (scores["wavelengths"], scores["region"]) == (BANDS.tolist(), [2, 3, 4, 5])


def test_only_the_bands_that_the_spectrum_covers_count(score, command):
    assert score(lines(np.arange(495, 604, 0.5)), *AREA)["sam"] < 0.1
    assert "(11 of 21 bands, 500 to 600 nm)" in command("evaluate", "cube.npz", "s.csv")[1]


def test_angle_scale_and_error_are_those_of_least_squares():
    scores = evaluate_spectrum(np.array([[[1, 0]], [[3, 0]]]), [3, 4])
    assert (scores.sam, scores.scale, scores.rmse) == pytest.approx((np.degrees(np.arctan2(4, 3)), 1.5, 8**0.5))


@pytest.mark.parametrize("bands", [BANDS, BANDS[::-1]])
@pytest.mark.parametrize(("centre", "shares"), [(500, {500: 1}), (503, {500: 0.7, 510: 0.3}), (654, {650: 0.6})])
def test_a_narrow_line_is_shared_between_the_bands_beside_it(bands, centre, shares):
    line = (centre == FINE) * 40.0  # its area is that of a band of height 1
    scores = evaluate_spectrum(Cube(np.ones((1, 1, 21)), bands), line, FINE)
    assert scores.reference == pytest.approx([shares.get(band, 0) for band in bands], abs=1e-6)


def test_a_cube_without_wavelengths_takes_the_cameras_or_the_tables(score):
    assert score(lines(BANDS[::-1]), *AREA, cube="bare.npz")["sam"] < 1e-3
    assert "give a --camera" in score(lines(FINE), cube="bare.npz")
    Camera.cassi(np.eye(30, 40), 1, BANDS).save("rig.toml")
    assert score(lines(FINE), *AREA, "--camera", "rig.toml", cube="bare.npz")["sam"] < 1e-3


@pytest.mark.parametrize(
    ("rows", "region", "message"),
    [
        (lines(BANDS), "1,2,3", "TOP,LEFT,ROWS,COLUMNS"),
        (lines(BANDS), "-1,2,3,4", "TOP,LEFT,ROWS,COLUMNS"),
        (lines(BANDS), "28,0,3,3", "inside the cube's 30 x 40"),
        (lines(BANDS), "0,0,0,3", "at least one pixel"),
        (lines(BANDS), "20,0,3,3", "the region is zero"),
        (lines(range(700, 900)), "0,0,3,3", "from 700 to 899 nm and the cube from 450 to 650"),
        (lines(BANDS, "{},{},7"), "0,0,3,3", "s.csv: has 2 curves"),
        (["wavenumber,counts", *lines(BANDS)], "0,0,3,3", "is in wavenumbers"),
        (["0,5", "1,7", "2,6"], "0,0,3,3", "lists no wavelengths"),
        ([*lines(BANDS), "660,n/a"], "0,0,3,3", "s.csv: line 22"),
    ],
)
def test_bad_regions_and_tables_get_one_line(rows, region, message, score):
    (line,) = score(rows, "--region", region).splitlines()
    assert message in line


def test_a_region_restricts_the_scores_of_two_cubes(score, command):
    truth = np.random.default_rng(1).random((30, 40, 21), np.float32)
    cube = truth + np.linspace(0, 0.2, 40, dtype=np.float32)[:, None]
    expected = evaluate(cube[5:20, 8:30], truth[5:20, 8:30])
    assert evaluate(cube, truth, region=(5, 8, 15, 22)) == expected
    Cube(cube).save("a.npz"), Cube(truth).save("b.npz")
    assert f"PSNR {expected.psnr:.2f}" in command("evaluate", "a.npz", "b.npz", "--region", "5,8,15,22")[1]
    for other, region, message in [
        (truth[:25], (0, 0, 12, 12), "same rows"),
        (truth, (0, 0, 5, 12), "the region has 5 x 12"),
        (truth, (0.5, 0, 12, 12), "four whole numbers"),
    ]:
        with pytest.raises(SnapcubeError, match=message):
            evaluate(cube, other, region=region)
