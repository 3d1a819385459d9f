"""Which method serves a camera."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from snapcube.camera import Camera
from snapcube.camera.camera import as_batch
from snapcube.camera.tint import untinted
from snapcube.errors import SnapcubeError
from snapcube.methods.method import Method
from snapcube.methods.networks.weights import CONFIGS, Weights, shipped_path
from snapcube.methods.solvers.classical import GapTV, TwIST
from snapcube.methods.solvers.tv import SubspaceTV
from snapcube.physics.measurement import Measurement, exposure_of
from snapcube.physics.optics import Optics
from snapcube.physics.scenes import dead_leaves
from snapcube.physics.subspace import band_positions
from snapcube.reconstruction.tiles import middle

SOLVERS: dict[str, Callable[[], Method]] = {"tv": SubspaceTV, "gap-tv": GapTV, "twist": TwIST}
METHODS = ("auto", "fast", "best", "s2mlp", *SOLVERS)
_CASSI_BANDS, _CASSI_SPREAD = (8, 64), 189  # what the shipped weights were trained on


class Trial(NamedTuple):
    """A small contest between a network and `tv`."""

    size: tuple[int, int]
    rounds: int  # of tv
    allowance: float  # how many times tv's error the network may have, as it does better on real scenes


_FILTER_TRIAL, _CASSI_TRIAL = Trial((64, 64), 100, 1), Trial((32, 128), 40, 1.12)


class Choice(NamedTuple):
    name: str
    method: Method
    reason: str


def choose(camera: Camera, name: str, weights: str | Path | Weights | None) -> Choice:
    if name not in METHODS:
        raise SnapcubeError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    if name in SOLVERS:
        if weights is not None:
            raise SnapcubeError(f"{name} uses no weights; leave them out, or choose a network")
        return Choice(name, SOLVERS[name](), "as asked")
    if weights is not None:
        loaded = fitting_weights(weights, camera, name if name in CONFIGS else None)
        return Choice(loaded.method, loaded.network, "with the given weights")
    if name == "s2mlp":
        return Choice(name, _shipped_s2mlp(camera), "as asked")
    size = "best" if name == "best" else "fast"
    network = Weights.load(shipped_path(size, camera.kind)).network
    if name == "fast":
        return Choice(name, network, "as asked")
    if obstacle := _obstacle(camera, network):
        return Choice("tv", SubspaceTV(), f"the shipped weights do not fit: {obstacle}")
    return Choice(size, network, _fit(camera))


def fitting_weights(source: str | Path | Weights, camera: Camera, method: str | None) -> Weights:
    """Load weights, and refuse those of another network or for another kind of camera."""
    weights, label = (source, "the weights") if isinstance(source, Weights) else (Weights.load(source), source)
    if method and weights.method != method:
        raise SnapcubeError(f"{label}: these weights are for {weights.method}, not {method}")
    if weights.kind != camera.kind:
        raise SnapcubeError(
            f"{label}: these weights are for a {weights.kind} camera, and this is a {camera.kind} camera"
        )
    if weights.method == "s2mlp":  # its layers are tied to the bands
        if len(weights.shifts) != camera.bands:
            raise SnapcubeError(
                f"{label}: these weights are for {len(weights.shifts)} bands, and the camera has {camera.bands}"
            )
        if not np.allclose(weights.shifts, camera.shifts, atol=0.5):
            raise SnapcubeError(
                f"{label}: these weights are for a dispersion of {max(weights.shifts):g} pixels, "
                f"and the camera's is {max(camera.shifts):g}"
            )
    return weights


def _shipped_s2mlp(camera: Camera) -> Method:
    """It has learned one set of filters, and gives nonsense with others."""
    weights = Weights.load(shipped_path("s2mlp", "filter-array"))
    if (camera.kind, camera.bands) != (weights.kind, len(weights.shifts)) or _obstacle(camera, weights.network):
        raise SnapcubeError(
            "the shipped s2mlp weights are for the benchmark's 28-band Fabry-Perot filters alone; "
            "train some for this camera with `snapcube train --recipe s2mlp`, and give them with --weights"
        )
    return weights.network


def _obstacle(camera: Camera, network: Method) -> str | None:
    """Why the shipped network would do worse than `tv`, if it would."""
    cassi = camera.kind == "cassi"
    if cassi and not _CASSI_BANDS[0] <= camera.bands <= _CASSI_BANDS[1]:
        return f"they are for {_CASSI_BANDS[0]} to {_CASSI_BANDS[1]} bands, and this camera has {camera.bands}"
    if camera.spread > _CASSI_SPREAD:
        return f"they are for a dispersion of up to {_CASSI_SPREAD} pixels, and this camera's is {camera.spread}"
    trial = _CASSI_TRIAL if cassi else _FILTER_TRIAL  # masks vary in too many ways for a rule
    optics = untinted(camera)[0].optics(*map(middle, camera.turned(camera.mask).shape, trial.size))
    if cassi and optics.mask.var(1, correction=0).mean() > 0.25 * optics.mask.var(correction=0):
        return "they are for one aperture, and this camera's differs from band to band"
    positions = band_positions(camera.wavelengths, camera.bands)
    network_error, tv_error = _trial_errors(optics, positions, network, SubspaceTV(trial.rounds))
    if network_error < trial.allowance * tv_error:
        return None
    return f"tv did better on a test scene through {'this mask' if cassi else 'these filters'}"


@torch.inference_mode()
def _trial_errors(optics: Optics, positions: np.ndarray, *methods: Method) -> list[float]:
    """Each one's mean squared error on a generated scene."""
    scene = dead_leaves(128, 128, 450 + 200 * positions, np.random.default_rng(0)).data
    truth = as_batch(scene[: optics.mask.shape[2], : optics.mask.shape[3]])
    exposure = exposure_of(frame := optics.forward(truth))
    measurement = Measurement(frame, 0.003 * exposure, None, exposure)
    cubes = (method(method.rig(optics, positions, optics), measurement) for method in methods)
    return [float((cube - truth).square().mean()) + 1e-12 for cube in cubes]


def _fit(camera: Camera) -> str:
    if camera.wavelengths is None:
        return "the shipped weights need no wavelengths, and take the bands to be evenly spaced"
    if camera.wavelengths.min() < 399 or camera.wavelengths.max() > 701:
        return "the shipped weights learned from visible light, but assume only that spectra are smooth"
    return "the shipped weights fit this camera"
