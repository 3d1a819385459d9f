"""Which method serves a camera."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from snapcube.camera import Camera
from snapcube.camera.sensor import Sensor
from snapcube.errors import SnapcubeError
from snapcube.methods.catalogue import build_method, is_custom, method_names
from snapcube.methods.custom import CustomNetwork
from snapcube.methods.method import Method
from snapcube.methods.network import Network
from snapcube.methods.tiling import middle
from snapcube.methods.weights import Weights, fitting_weights, shipped_path
from snapcube.physics.noise import Noise
from snapcube.physics.scenes import dead_leaves
from snapcube.physics.spectra import band_positions
from snapcube.physics.tensors import as_tensor
from snapcube.reconstruction.pipeline import Pipeline

_PRESETS = {"auto": "fast", "best": "best"}  # shipped weights, which give way to the fallback where they do not fit
_FALLBACK = "tv"
_TRIAL_NOISE = Noise(read=0.004)  # that the methods are told of
_VISIBLE = (399, 701)  # nm


class Choice(NamedTuple):
    name: str
    method: Method
    reason: str


def choose(camera: Camera, asked: str | nn.Module, weights: str | Path | Weights | None) -> Choice:
    names = [*_PRESETS, *method_names(learned=True), *(solvers := method_names(learned=False))]
    if isinstance(asked, type) or not (isinstance(asked, nn.Module) or asked in names or is_custom(str(asked))):
        raise SnapcubeError(
            f"unknown method {asked!r}; choose from {', '.join(names)}, or a network of your own such as mine:Net"
        )
    if weights is not None:
        if asked in solvers:
            raise SnapcubeError(f"{asked} uses no weights; leave them out, or choose a network")
        loaded = fitting_weights(weights, camera, None if asked in _PRESETS else asked)
        return Choice(loaded.method, loaded.network, "with the given weights")
    if isinstance(asked, nn.Module):
        network = CustomNetwork(asked)
        return Choice(network.name, network, "as given")
    if asked in solvers or is_custom(asked):
        reason = "as asked" if asked in solvers else "as its class builds it, with no weights file"
        return Choice(asked, build_method(asked, camera.kind, camera.bands, {}), reason)
    if asked in _PRESETS:
        return _preset(camera, _PRESETS[asked])
    return Choice(asked, _shipped(camera, asked), "as asked")


def _preset(camera: Camera, name: str) -> Choice:
    obstacle: str | None = f"there are none for a {camera.kind} camera"
    if (path := shipped_path(name, camera.kind)).exists():
        network = Weights.load(path).network
        if not (obstacle := _obstacle(camera, network)):
            return Choice(name, network, _fit(camera))
    fallback = build_method(_FALLBACK, camera.kind, camera.bands, {})
    return Choice(_FALLBACK, fallback, f"the shipped weights do not fit: {obstacle}")


def _shipped(camera: Camera, name: str) -> Network:
    """Weights that have learned one camera give nonsense with others."""
    advice = f"train some for this camera with `snapcube train --method {name}`, and give them with --weights"
    if not (path := shipped_path(name, camera.kind)).exists():
        raise SnapcubeError(f"no {name} weights are shipped for a {camera.kind} camera; {advice}")
    weights = Weights.load(path)
    network = weights.network
    if network.domain and (camera.bands != len(weights.shifts) or _obstacle(camera, network)):
        raise SnapcubeError(f"the shipped {name} weights are for {network.domain} alone; {advice}")
    return network


@torch.inference_mode()
def _obstacle(camera: Camera, network: Network) -> str | None:
    """Why a shipped network would do worse than the fallback, if it would. Masks vary in too many ways for a rule."""
    mask, trial = camera.turned(camera.mask), network.trial
    window = tuple(map(middle, mask.shape, trial.size))
    small = replace(camera, mask=camera.unturned(mask[window]), noise=_TRIAL_NOISE, sensor=Sensor())
    if obstacle := network.obstacle(small.tile()):
        return obstacle
    wavelengths = 450 + 200 * band_positions(camera.wavelengths, camera.bands)
    scene = dead_leaves(128, 128, wavelengths, np.random.default_rng(0)).data
    truth = as_tensor(small.unturned(scene[: mask[window].shape[0], : mask[window].shape[1]]))
    snapshot, rival = small.capture(truth), build_method(_FALLBACK, camera.kind, camera.bands, {"rounds": trial.rounds})
    ours, theirs = (
        float((Pipeline(small, method, torch.device("cpu")).forward(snapshot) - truth).square().mean()) + 1e-12
        for method in (network, rival)
    )
    return None if ours < trial.allowance * theirs else f"{_FALLBACK} did better on a test scene through this mask"


def _fit(camera: Camera) -> str:
    if camera.wavelengths is None:
        return "the shipped weights need no wavelengths, and take the bands to be evenly spaced"
    if camera.wavelengths.min() < _VISIBLE[0] or camera.wavelengths.max() > _VISIBLE[1]:
        return "the shipped weights learned from visible light, but assume only that spectra are smooth"
    return "the shipped weights fit this camera"
