from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import snapcube
from snapcube import Noise, Reconstructor
from snapcube.camera.sensor import Sensor
from snapcube.metrics import psnr


def test_graph_gives_the_cube_that_the_api_gives(lab, photograph, command):
    changes = {"direction": "up"} if lab.kind == "cassi" else {}
    camera = replace(lab, sensor=Sensor(dark=3.0, saturation=12.0), **changes)
    camera.save("raw.toml")
    assert command("export", "--camera", "raw.toml", "-o", "rig.onnx")[0] == 0
    graph = Path("rig.onnx").read_bytes()
    assert all(str(Path(module.__file__).parent).encode() not in graph for module in (snapcube, torch))
    session, reconstruct = onnxruntime.InferenceSession("rig.onnx"), Reconstructor(camera)
    for noise in (None, Noise(read=0.02)):
        snapshot = camera.capture(photograph(camera), noise, seed=0)
        snapshot[5:9, 7:11] = 12
        (cube,) = session.run(["cube"], {"snapshot": np.ascontiguousarray(snapshot, np.float32)})
        assert psnr(cube, reconstruct(snapshot).data) > 50
