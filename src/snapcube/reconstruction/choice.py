"""Which method serves a camera."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.methods.method import Method
from snapcube.methods.networks.weights import CONFIGS, Weights, shipped_path
from snapcube.methods.solvers.classical import GapTV, TwIST
from snapcube.methods.solvers.tv import SubspaceTV

SOLVERS = {"tv": SubspaceTV, "gap-tv": GapTV, "twist": TwIST}
METHODS = ("auto", "fast", "best", "s2mlp", *SOLVERS)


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
        raise SnapcubeError(
            "no s2mlp weights are shipped; train some with `snapcube train --recipe s2mlp` and give them"
        )
    obstacle = _obstacle(camera)
    if obstacle and name != "fast":
        return Choice("tv", SubspaceTV(), f"the shipped weights do not fit: {obstacle}")
    network = Weights.load(shipped_path("fast", camera.kind)).network
    return Choice("fast", network, f"as asked, although {obstacle}" if obstacle else _fit(camera))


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


def _obstacle(camera: Camera) -> str | None:
    """Why the shipped network may do worse than `tv`, if it may. docs/model-card.md has the measurements."""
    return None


def _fit(camera: Camera) -> str:
    if camera.wavelengths is None:
        return "the shipped weights need no wavelengths, and take the bands to be evenly spaced"
    if camera.wavelengths.min() < 399 or camera.wavelengths.max() > 701:
        return "the shipped weights learned from visible light, but assume only that spectra are smooth"
    return "the shipped weights fit this camera"
