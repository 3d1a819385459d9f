"""Networks by name, and their files: safetensors with a JSON description."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from snapcube.errors import SnapcubeError
from snapcube.files import atomic_path
from snapcube.files.stored import parsing
from snapcube.methods.networks.fast.cassi import FastCassi
from snapcube.methods.networks.fast.filter_array import FastFilterArray
from snapcube.methods.networks.fast.layers import FastConfig
from snapcube.methods.networks.network import Network
from snapcube.methods.networks.s2mlp.network import MaskGuidedS2MLP, S2MLPConfig
from snapcube.settings import configured

FORMAT_VERSION = 1
CONFIGS = {"fast": FastConfig, "s2mlp": S2MLPConfig}


def build_network(method: str, kind: str, bands: int, settings: dict[str, Any]) -> Network:
    """An untrained network for one kind of camera."""
    if method == "s2mlp":
        return MaskGuidedS2MLP(configured(S2MLPConfig, settings), bands, dispersed=kind == "cassi")
    return (FastCassi if kind == "cassi" else FastFilterArray)(configured(FastConfig, settings))


@dataclass(frozen=True)
class Weights:
    """A network, the camera that it was trained for, and how."""

    network: Network
    method: str
    kind: str
    shifts: list[float]
    wavelengths: list[float] | None
    training: dict[str, Any]

    @staticmethod
    def load(path: str | Path) -> "Weights":
        tensors, description = read_tensors(path, "weights")
        with parsing(path):
            settings = description.pop("architecture")
            network = build_network(description["method"], description["kind"], len(description["shifts"]), settings)
            network.load_state_dict(tensors)
            if not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise SnapcubeError("some weights are NaN or infinite")
            return Weights(network, **description)

    def save(self, path: str | Path) -> None:
        description = {name: value for name, value in vars(self).items() if name != "network"}
        write_tensors(
            path, "weights", self.network.state_dict(), description | {"architecture": asdict(self.network.config)}
        )


def shipped_path(method: str, kind: str) -> Path:
    return Path(__file__).parents[2] / "weights" / f"{method}-{kind}.safetensors"


def write_tensors(path: str | Path, content: str, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    metadata = {"snapcube": content, "format_version": str(FORMAT_VERSION), "description": json.dumps(description)}
    with atomic_path(path) as temporary:
        temporary.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def read_tensors(path: str | Path, content: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with parsing(path), safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if metadata.get("snapcube") != content:
            raise SnapcubeError(f"is not a snapcube {content} file")
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise SnapcubeError(f"has format version {metadata['format_version']}; upgrade snapcube to read it")
        return file.get_tensors(), json.loads(metadata["description"])
