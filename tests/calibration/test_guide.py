"""The commands of docs/your-camera.md, on raw frames made without snapcube's optics."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from typer.testing import CliRunner

from snapcube import read_cube
from snapcube.cli import app
from snapcube.physics import masks

GUIDE = Path(__file__).parents[2] / "docs" / "your-camera.md"
SPECTRUM = np.arange(450.0, 651, 2)


def paint(wavelengths):
    return 0.2 + 0.6 * (wavelengths - 450) / 200


def save(name, electrons, dark, rng):
    Image.fromarray(np.rint(dark + rng.poisson(8 * electrons) / 8).clip(0, 4095).astype(np.uint16)).save(name)


def write_cassi_frames(rng):
    mask = np.pad(masks.aperture(96, 128, rng, feature=2, blur=0.5), ((12, 12), (50, 10)))
    dark, shade = rng.uniform(90, 110, mask.shape), np.where(np.arange(120) < 60, 1, 0.5)[:, None]

    def through_prism(wavelength):
        return ndimage.shift(mask, (0, -1.4e7 * (450**-2 - wavelength**-2)), order=1)

    images = np.dstack([through_prism(wavelength) for wavelength in SPECTRUM])
    lines = {name: 3000 * through_prism(nm) for name, nm in (("blue", 450), ("green", 532), ("red", 650))}
    scenes = {"dark": 0 * mask, "white": 35 * images.sum(2), "leaf": 35 * shade * (images @ paint(SPECTRUM))}
    for name, light in (lines | scenes).items():
        save(f"{name}.png", light, dark, rng)


def write_mosaic_frames(rng):
    filters = masks.narrow_band(SPECTRUM, rng.permutation(np.linspace(455, 645, 16)), 25)
    np.savetxt("filters.csv", np.c_[SPECTRUM, 100 * filters.T], delimiter=",", header="imec-like", comments="")
    cell = 120 * (filters @ paint(SPECTRUM)).reshape(4, 4)
    save("fruit.png", np.tile(cell, (32, 40)) * np.linspace(0.5, 1, 160), 64, rng)


def test_the_guide_leads_to_envi_cubes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cassi_frames(np.random.default_rng(0))
    write_mosaic_frames(np.random.default_rng(1))
    for line in "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)).replace("\\\n", "").splitlines():
        result = CliRunner().invoke(app, line.split()[1:], catch_exceptions=False)
        print(line, result.output, sep="\n")
        assert result.exit_code == 0

    leaf, fruit = read_cube("leaf.hdr"), read_cube("fruit.hdr")
    assert leaf.wavelengths[[0, -1]] == pytest.approx([450, 650], abs=6)
    for rows, shade in ((np.s_[8:40], 1), (np.s_[56:88], 0.5)):  # the end bands get only half their light
        assert np.median(leaf.data[rows], (0, 1))[1:-1] == pytest.approx(
            shade * paint(leaf.wavelengths[1:-1]), abs=0.08
        )
    spectrum, truth = np.median(fruit.data, (0, 1))[2:-2], paint(fruit.wavelengths)[2:-2]
    assert spectrum / spectrum.mean() == pytest.approx(truth / truth.mean(), abs=0.15)
