"""Which method serves a camera."""

from pathlib import Path
from typing import NamedTuple

from torch import nn

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.methods.catalogue import build_method, is_custom, method_names
from snapcube.methods.custom import CustomNetwork
from snapcube.methods.method import Method
from snapcube.methods.network import Network
from snapcube.methods.subspace import lit_part
from snapcube.methods.tiling import REFERENCE_SIDE, middle
from snapcube.methods.weights import Weights, fitting_weights, shipped_path
from snapcube.physics.optics import Optics

_PRESETS = {"auto": "fast", "best": "best"}  # shipped weights, which give way to the fallback where they do not fit
_FALLBACK = "tv"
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
        method = build_method(asked, camera.kind, camera.bands, {})
        method.check_serves(camera)
        return Choice(asked, method, reason)
    if asked in _PRESETS:
        return _preset(camera, _PRESETS[asked])
    return Choice(asked, _shipped(camera, asked), "as asked")


def _preset(camera: Camera, name: str) -> Choice:
    obstacle: str | None = f"there are none for a {camera.subkind} camera"
    if (path := shipped_path(name, camera.subkind)).exists():
        network = Weights.load(path).network
        if not (obstacle := network.obstacle(_centre(camera))):
            return Choice(name, network, _fit(camera))
    fallback = build_method(_FALLBACK, camera.kind, camera.bands, {})
    return Choice(_FALLBACK, fallback, f"the shipped weights do not fit: {obstacle}")


def _shipped(camera: Camera, name: str) -> Network:
    """Weights that have learned one camera give nonsense with others."""
    advice = f"train some for this camera with `snapcube train --method {name}`, and give them with --weights"
    # A subkind's network has its name, and is shipped as its `fast`.
    if not (path := shipped_path("fast" if name == camera.subkind else name, camera.subkind)).exists():
        build_method(name, camera.kind, camera.bands, {}).check_serves(camera)
        raise SnapcubeError(f"no {name} weights are shipped for a {camera.subkind} camera; {advice}")
    network = Weights.load(path).network
    if network.one_camera and (obstacle := network.obstacle(_centre(camera))):
        raise SnapcubeError(f"the shipped {name} weights do not fit: {obstacle}; {advice}")
    return network


def _centre(camera: Camera) -> Optics:
    optics = camera.tile(*(middle(length, REFERENCE_SIDE) for length in camera.turned(camera.mask).shape[:2]))
    optics = optics.with_mask(optics.mask.detach())
    return lit_part(optics.flat_fielded(optics)[0])


def _fit(camera: Camera) -> str:
    if camera.physics.subkind:
        return f"the shipped weights for {camera.physics.description}"
    if camera.wavelengths is None:
        return "the shipped weights need no wavelengths, and take the bands to be evenly spaced"
    if camera.wavelengths.min() < _VISIBLE[0] or camera.wavelengths.max() > _VISIBLE[1]:
        return "the shipped weights learned from visible light, but assume only that spectra are smooth"
    return "the shipped weights fit this camera"
