"""The shape that docs/architecture.md describes."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest

import snapcube
from snapcube import Camera, Reconstructor
from snapcube.methods.method import REGISTERED, Method
from snapcube.metrics import psnr
from snapcube.physics.kinds import KINDS
from snapcube.physics.optics import Optics

SOURCE = Path(snapcube.__file__).parent
LAYERS = "errors settings fingerprint files cube curves metrics physics camera methods reconstruction"
RANKS = {name: rank for rank, name in enumerate(LAYERS.split())}
RANKS |= {"calibration": 20, "training": 20, "reports": 20, "benchmarks": 21, "cli": 22, "__main__": 23}


def imports():
    """Each module's imports of others, those inside functions included."""
    paths = {".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items() if name != "__init__"}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("snapcube."):
                module = node.module.removeprefix("snapcube.")
                graph[name] |= {inner if (inner := f"{module}.{one.name}") in paths else module for one in node.names}
    graph["cube"].remove("reports.colour")  # a cube's picture of itself in a notebook
    return graph


def test_layers_import_only_from_earlier_ones_and_nothing_imports_in_a_circle():
    graph = imports()
    layers = {(name.partition(".")[0], other.partition(".")[0]) for name, others in graph.items() for other in others}
    assert [(own, other) for own, other in layers if own != other and RANKS[other] >= RANKS[own]] == []
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_a_new_kind_is_one_class(monkeypatch, photograph, tmp_path):
    class Plain(Optics):
        kind = "plain"

        def disperse(self, cube):
            return cube.sum(1, keepdim=True)

        def windows(self, frame):
            return frame.expand(-1, self.bands, -1, -1)

        @staticmethod
        def random_mask(rows, columns, wavelengths, rng):
            return rng.random((rows, columns, len(wavelengths)))

    monkeypatch.setitem(KINDS, Plain.kind, Plain)
    wavelengths = np.linspace(450, 650, 12)
    mask = Plain.random_mask(48, 48, wavelengths, np.random.default_rng(0))
    camera = Camera.load(Camera.of("plain", mask, wavelengths).save(tmp_path / "rig.toml")[0])
    truth, reconstruct = photograph(camera), Reconstructor(camera)
    assert "there are none for" in reconstruct.reason
    assert psnr(reconstruct(camera.capture(truth)).data, truth.data) > 22


def test_a_new_method_is_one_class(small_camera):
    class BackProjection(Method):
        name = "back-projection"

        def prepare(self, optics, reference):
            return optics

        def forward(self, plan, measurement):
            return plan.adjoint(measurement.frame / plan.gram.clamp(min=1e-9))

    try:
        snapshot = small_camera.capture(np.ones(small_camera.cube_shape))
        cube = Reconstructor(small_camera, "back-projection")(snapshot)
    finally:
        REGISTERED.remove(BackProjection)
    assert small_camera.capture(cube) == pytest.approx(snapshot, abs=1e-3)
