"""Weights files: safetensors with a JSON description. Loading one never imports what it names."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from snapcube.camera import Camera
from snapcube.errors import SnapcubeError
from snapcube.files import atomic_path
from snapcube.files.stored import naming, parsing
from snapcube.methods.catalogue import build_network, is_custom
from snapcube.methods.custom import CustomNetwork
from snapcube.methods.network import Network
from snapcube.physics.kinds import KINDS

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "weights"
_SHIFT_TOLERANCE = 0.5  # pixels


@dataclass(frozen=True)
class Weights:
    """A network, the camera that it was trained for, and how."""

    network: Network
    kind: str
    shifts: list[float]
    wavelengths: list[float] | None
    training: dict[str, Any]

    @property
    def method(self) -> str:
        return self.network.name

    @staticmethod
    def of(network: Network, camera: Camera) -> "Weights":
        wavelengths = None if camera.wavelengths is None else camera.wavelengths.tolist()
        return Weights(network, camera.kind, list(camera.shifts), wavelengths, training={})

    @staticmethod
    def load(path: str | Path, method: str | nn.Module | None = None) -> "Weights":
        """`method` is the network that the user expects. Weights for a class of the user's own need it."""
        tensors, description = read_tensors(path, "weights")
        with naming(path):
            with parsing():
                stored, settings = str(description.pop("method")), dict(description.pop("architecture"))
                kind, bands = KINDS[description["kind"]].kind, len(description["shifts"])
            if isinstance(method, nn.Module):
                network: Network = CustomNetwork(method, settings=settings)
            elif method is None and is_custom(stored):
                raise SnapcubeError(f"these weights are for a network of your own; name its class: {stored!r:.80}")
            elif method not in (None, stored) and not (is_custom(method or "") and is_custom(stored)):
                raise SnapcubeError(f"these weights are for {stored}, not {method}")
            else:
                with torch.random.fork_rng(devices=[]):
                    network = build_network(method or stored, kind, bands, settings)
            _fill(network, tensors)
            with parsing():
                return Weights(network, **description)

    def save(self, path: str | Path) -> None:
        description = {name: value for name, value in vars(self).items() if name != "network"}
        description |= {"method": self.method, "architecture": self.network.settings()}
        write_tensors(path, "weights", self.network.state_dict(), description)

    def check_fits(self, camera: Camera) -> None:
        if self.kind != camera.kind:
            raise SnapcubeError(f"these weights are for a {self.kind} camera, and this is a {camera.kind} camera")
        self.network.check_serves(camera)
        if self.network.any_bands:
            return
        if len(self.shifts) != camera.bands:
            raise SnapcubeError(f"these weights are for {len(self.shifts)} bands, and the camera has {camera.bands}")
        if not np.allclose(self.shifts, camera.shifts, atol=_SHIFT_TOLERANCE):
            raise SnapcubeError(
                f"these weights are for a dispersion of {max(self.shifts):g} pixels, "
                f"and the camera's is {max(camera.shifts):g}"
            )


def fitting_weights(source: str | Path | Weights, camera: Camera, method: str | nn.Module | None = None) -> Weights:
    """Load weights, and refuse those of another network or for another camera."""
    weights, label = (source, "the weights") if isinstance(source, Weights) else (Weights.load(source, method), source)
    with naming(label):
        weights.check_fits(camera)
    return weights


def stored_method(path: str | Path) -> str:
    """The name of the network that a weights file is for."""
    return str(read_tensors(path, "weights")[1].get("method"))


def shipped_path(name: str, kind: str) -> Path:
    return SHIPPED / f"{name}-{kind}.safetensors"


def write_tensors(path: str | Path, content: str, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    metadata = {"snapcube": content, "format_version": str(FORMAT_VERSION), "description": json.dumps(description)}
    # Copies, because safetensors refuses tied weights.
    copies = {name: t.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()}
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(copies, metadata))


def read_tensors(path: str | Path, content: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors are copies: Windows cannot replace a file that is still mapped."""
    with parsing(path), safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if metadata.get("snapcube") != content:
            raise SnapcubeError(f"is not a snapcube {content} file")
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise SnapcubeError(f"has format version {metadata['format_version']}; upgrade snapcube to read it")
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, dict(json.loads(metadata["description"]))


def _fill(network: Network, tensors: dict[str, Tensor]) -> None:
    if any(tensor.isnan().any() for tensor in tensors.values()):
        raise SnapcubeError("some weights are NaN")
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise SnapcubeError(f"these weights do not fit {network.name}: {' '.join(str(error).split()):.300}") from error
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise SnapcubeError("some weights are infinite")
