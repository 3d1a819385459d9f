import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from scipy import ndimage

from snapcube import Camera, Cube, read_frame
from snapcube.camera.generated import example_camera
from snapcube.cli import main
from snapcube.physics import masks
from snapcube.physics.scenes import dead_leaves

SIDE, WAVELENGTHS = 112, np.linspace(450, 650, 10)  # of `cameras`

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """Other people's data, kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def photograph():
    """Makes a generated scene that fits a camera."""

    def scene(camera, seed=1):
        rows, columns, bands = camera.cube_shape
        wavelengths = np.linspace(450, 650, bands) if camera.wavelengths is None else camera.wavelengths
        leaves = dead_leaves(max(rows, 192), max(columns, 192), wavelengths, np.random.default_rng(seed))
        return Cube(leaves.data[:rows, :columns], camera.wavelengths)

    return scene


@pytest.fixture(params=["cassi", "filter-array"])
def small_camera(request):
    return example_camera(request.param, 50, 70)


@pytest.fixture(scope="session")
def cameras():
    rng = np.random.default_rng(0)
    cavities = masks.fabry_perot(WAVELENGTHS, np.linspace(400, 1500, 64), 0.3)
    pass_bands = masks.narrow_band(WAVELENGTHS, np.linspace(450, 650, 16), 30)
    return {
        "cassi": Camera.cassi(masks.aperture(SIDE, SIDE, rng, feature=2, blur=0.5), 2, WAVELENGTHS),
        "array": Camera.filter_array(masks.layout(SIDE, SIDE, 8, rng), WAVELENGTHS, cavities),
        "mosaic": Camera.filter_array(masks.layout(SIDE, SIDE, 4, rng, periodic=True), WAVELENGTHS, pass_bands),
    }


@pytest.fixture(scope="session")
def capture():
    """A camera's frame of a generated scene, which is enlarged as if by a lens."""
    scene = dead_leaves(2 * SIDE, 2 * SIDE, WAVELENGTHS, np.random.default_rng(1))

    def capture(camera, noise=None):
        rows, columns, _ = camera.cube_shape
        data = ndimage.zoom(scene.data[: rows // 2 + 1, : columns // 2 + 1], (2, 2, 1), order=1)
        return camera.capture(Cube(data[:rows, :columns], WAVELENGTHS), noise, seed=0)

    return capture


@pytest.fixture(params=["tsa/scene1", "tsa/scene2", "tsa/scene3", "endoscope/fern_root"])
def real_rig(request, real_data):
    """A real camera and one of its frames."""
    name = "cassi_660" if "tsa" in request.param else "endoscope"
    return Camera.load(real_data / f"cameras/{name}.toml"), read_frame(real_data / f"captures/{request.param}.mat")


@pytest.fixture
def command(capsys):
    """Runs `snapcube` in this process, and gives its exit code, standard output and standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        code, (out, err) = stop.value.code, capsys.readouterr()
        return (1, out, err + code) if isinstance(code, str) else (code or 0, out, err)

    return run


@pytest.fixture
def lab(small_camera, photograph, tmp_path, monkeypatch):
    """A working folder with rig.toml, a scene in scenes/truth.mat, and its snapshot in frame.npy."""
    monkeypatch.chdir(tmp_path)
    small_camera.save("rig.toml")
    truth = photograph(small_camera)
    truth.save("scenes/truth.mat")
    np.save("frame.npy", small_camera.capture(truth))
    return small_camera


@pytest.fixture
def torchrun():
    """Runs `snapcube` as two processes on loopback, and gives their standard output."""

    def run(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        launcher = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
        line = [sys.executable, "-m", *launcher, "-m", "snapcube", *arguments]
        return subprocess.check_output(
            line, text=True, timeout=240, env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
        )

    return run
