"""Generated scenes with what real frames have and tidy data sets lack: narrow spectral features, and trouble."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from scipy import ndimage

from snapcube.camera import Camera
from snapcube.camera.sensor import Sensor
from snapcube.curves import spectrum_in_bands
from snapcube.errors import SnapcubeError
from snapcube.files.stored import finite_float32, shape_text
from snapcube.methods.tiling import middle
from snapcube.metrics import psnr, spectral_angle
from snapcube.physics.narrow_spectra import sharp_spectra
from snapcube.physics.scenes import dead_leaves
from snapcube.physics.spectra import band_positions
from snapcube.reconstruction.reconstructor import Reconstructor
from snapcube.reports.tables import Table, figure

LEAST_SIDE, _MOST_SIDE = 32, 256
COLUMNS = {  # by JSON key
    "chart_sam": "chart SAM",
    "peaky_lamps_sam": "peaky lamps SAM",
    "plain_psnr": "plain PSNR",
    "lamp_loss": "loss: lamp",
    "hot_pixels_loss": "hot pixels",
    "clipping_loss": "clipping",
    "undeclared_clipping_loss": "undeclared clipping",
    "rig_loss": "rig unlike its file",
}
_SEED = np.random.SeedSequence(0, spawn_key=(2**31,))  # which no recipe's seed gives to training
_CIE_LAMPS, _CIE_RANGE = ("FL10", "LED-RGB1", "HP3"), (380, 780)  # a tube, coloured LEDs and metal halide; nm
_CHARTS, _PATCHES = 2, 4  # the latter along each side
_NOISE = 0.002  # of a frame's mean
_LAMP_BRIGHTNESS = 100
_HOT_SHARE, _HOT_LEVEL = 1e-4, 10  # of all pixels; times the frame's peak
_HEADROOM, _OVEREXPOSURE = 1.1, 5  # saturation over the plain frame's peak; the highlight's peak over saturation
_MASK_BLUR, _MASK_OFFSET, _STRAY_LIGHT, _DARK_LEVEL = 0.5, (0.4, -0.2), 0.1, 0.02  # pixels, pixels, shares

Results = dict[str, float | None]  # by the keys of COLUMNS
Builder = Callable[[Camera], Reconstructor]
Solver = Callable[[np.ndarray], np.ndarray]


class Trials:
    """The trials for the middle of a camera, behind an ideal sensor. Every method gets the same frames."""

    def __init__(self, camera: Camera) -> None:
        mask = camera.mask[middle(camera.mask.shape[0], _MOST_SIDE), middle(camera.mask.shape[1], _MOST_SIDE)]
        self.camera = camera = replace(camera, mask=mask, sensor=Sensor(), noise=None)
        rng, wavelengths = np.random.default_rng(_SEED), _visible(camera)
        rows, columns, _ = camera.cube_shape
        self.scene = dead_leaves(_MOST_SIDE, _MOST_SIDE, wavelengths, rng).data[:rows, :columns]
        self.charts = [_chart(self.scene, band_positions(wavelengths, camera.bands), rng) for _ in range(_CHARTS)]
        self.lit = [self.scene * _cie_lamp(name, wavelengths) for name in _CIE_LAMPS]
        self.frame, self.grain = camera.capture(self.scene), _NOISE * rng.standard_normal(camera.snapshot_shape)
        self.hot = rng.choice(self.frame.size, max(round(_HOT_SHARE * self.frame.size), 1), replace=False)

    def run(self, build: Builder) -> Results:
        """One method's angles in degrees, and its PSNR and losses in dB."""

        def solver(camera: Camera) -> Solver:
            reconstruct = build(camera)
            return lambda frame: finite_float32(reconstruct(frame).data)

        solve = solver(self.camera)
        cube = solve(self._frame(self.scene))
        plain, saturation = psnr(cube, self.scene), _HEADROOM * float(self.frame.max())
        aware = solver(replace(self.camera, sensor=Sensor(saturation=saturation)))
        return {
            "chart_sam": self._angle(solve, self.charts),
            "peaky_lamps_sam": self._angle(solve, self.lit),
            "plain_psnr": plain,
            "lamp_loss": self._loss_to_lamp(solve, cube),
            "hot_pixels_loss": plain - self._with_hot_pixels(solve),
            "clipping_loss": plain - self._with_highlight(aware, saturation),
            "undeclared_clipping_loss": plain - self._with_highlight(solve, saturation),
            "rig_loss": self._loss_to_rig(solve, solver) if self.camera.physics.disperses else None,
        }

    def _frame(self, scene: np.ndarray, camera: Camera | None = None) -> np.ndarray:
        """The noise follows the scene's median brightness, so a small bright light adds none."""
        level = self.frame.mean() * np.median(scene.mean(2)) / np.median(self.scene.mean(2))
        return (camera or self.camera).capture(scene) + level * self.grain

    def _angle(self, solve: Solver, scenes: list[np.ndarray]) -> float:
        return fmean(spectral_angle(_patch_means(solve(self._frame(scene))), _patch_means(scene)) for scene in scenes)

    def _spot(self) -> np.ndarray:
        """A white disc, in the upper half of the turned scene."""
        rows, columns, _ = shape = self.camera.turned(self.scene).shape
        down, across = np.ogrid[:rows, :columns]
        disc = np.hypot(down - rows // 5, across - columns // 2) <= min(rows, columns) / 20
        return self.camera.unturned(np.tile(disc[..., None], shape[2]))

    def _loss_to_lamp(self, solve: Solver, plain: np.ndarray) -> float:
        """In the half of the picture that the lamp's light does not reach."""
        lit = solve(self._frame(np.where(self._spot(), _LAMP_BRIGHTNESS, self.scene)))
        truth, before, after = (np.array_split(self.camera.turned(cube), 2)[1] for cube in (self.scene, plain, lit))
        return psnr(before, truth) - psnr(after, truth)

    def _with_hot_pixels(self, solve: Solver) -> float:
        frame = self._frame(self.scene)
        frame.flat[self.hot] = _HOT_LEVEL * frame.max()
        return psnr(solve(frame), self.scene)

    def _with_highlight(self, solve: Solver, saturation: float) -> float:
        """The highlight counts as right wherever it is at least as bright as the dimmest white that clips."""
        spot = self._spot()
        brightness = _OVEREXPOSURE * saturation / self.camera.capture(spot).max()
        cube = solve(self._frame(np.where(spot, brightness, self.scene)).clip(max=saturation))
        white = saturation / self.camera.capture(np.ones_like(self.scene)).max()
        return psnr(np.where(spot, cube.clip(max=white), cube), np.where(spot, white, self.scene))

    def _loss_to_rig(self, solve: Solver, solver: Callable[[Camera], Solver]) -> float:
        """Against knowing the true mask and dark level. Only a mask that is imaged through a prism can drift so."""
        mask = ndimage.gaussian_filter(self.camera.transmission(self.camera.mask), _MASK_BLUR, axes=(0, 1))
        mask = ndimage.shift(mask, (*_MASK_OFFSET, 0), order=1, mode="nearest")
        mask += _STRAY_LIGHT * (mask.mean((0, 1)) - mask)
        rig = replace(self.camera, mask=mask, filters=None, sensitivity=None)
        frame = self._frame(self.scene, rig)
        return psnr(solver(rig)(frame), self.scene) - psnr(solve(frame + _DARK_LEVEL * frame.max()), self.scene)


def run_trials(camera: Camera, methods: Iterable[tuple[str, Builder]]) -> Table:
    """A row for each method. One that refuses a trial's frame or camera gets none of its scores, and a note."""
    trials, notes = Trials(camera), ""
    results: list[dict[str, Any]] = []
    for name, build in methods:
        try:
            results.append({"name": name} | trials.run(build))
        except SnapcubeError as error:
            results.append({"name": name, "error": str(error)} | dict.fromkeys(COLUMNS))
            notes += f" {name} failed: {error}."
    size = trials.camera.cube_shape[:2]
    return Table(
        f"Trials on generated scenes of {shape_text(size)}. SAM is in degrees, and PSNR and its losses in dB.{notes}",
        ["method", *COLUMNS.values()],
        [[result["name"], *(figure(result[key], 2) for key in COLUMNS)] for result in results],
        {"trials": {"size": size, "methods": results}},
    )


def _visible(camera: Camera) -> np.ndarray:
    """The camera's wavelengths or, where the CIE's lamps do not cover them, their places from 450 to 650 nm."""
    known = camera.wavelengths
    if known is not None and _CIE_RANGE[0] <= known.min() and known.max() <= _CIE_RANGE[1]:
        return known
    return 450 + 200 * band_positions(known, camera.bands)


def _cie_lamp(name: str, wavelengths: np.ndarray) -> np.ndarray:
    with np.printoptions():  # importing colour-science changes how NumPy prints
        import colour

    lamp, fine = colour.SDS_ILLUMINANTS[name], np.arange(*_CIE_RANGE, 0.5)
    power = spectrum_in_bands(np.interp(fine, lamp.wavelengths, lamp.values), fine, wavelengths)
    return power / power.max()


def _chart(scene: np.ndarray, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A grid of sharp spectra, faintly textured by a scene."""
    spectra = sharp_spectra(positions, _PATCHES**2, rng).reshape(_PATCHES, _PATCHES, -1)
    down, across = (np.arange(length) * _PATCHES // length for length in scene.shape[:2])
    grey = scene.mean(2, keepdims=True)
    return ndimage.gaussian_filter(spectra[down[:, None], across], 0.7, axes=(0, 1)) * (0.5 + 0.4 * grey / grey.max())


def _patch_means(cube: np.ndarray) -> np.ndarray:
    """The mean spectrum of the middle of each cell of the chart's grid, as a spectrometer would be compared."""
    cells = [cell for strip in np.array_split(cube, _PATCHES) for cell in np.array_split(strip, _PATCHES, 1)]
    return np.array([[cell[*(middle(n, 2 * n // 3) for n in cell.shape[:2])].mean((0, 1)) for cell in cells]])
