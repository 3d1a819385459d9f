"""docs/mosaics.md, as it is written but for the sensor's size."""

import re
import shutil
from pathlib import Path

import numpy as np

from snapcube import read_cube

GUIDE = (Path(__file__).parents[2] / "docs" / "mosaics.md").read_text(encoding="utf-8").replace("\\\n", "")


def test_the_guide_leads_to_reflectance(sensor, run):
    Path("rig.toml").unlink()
    Path("rig_filters.npz").unlink()
    Path("frames").mkdir()
    shutil.copy(Path("scene.raw").rename("leaf.raw"), "frames")
    np.full(sensor.shape, 64, "<u2").tofile("dark.raw")
    sensor.frame(0.95).astype("<u2").tofile("white.raw")
    for line in re.findall(r"^snapcube (.*)", GUIDE.replace("1088x2048", "72x100"), re.MULTILINE):
        assert run(line)[0] == 0, line
    cube = read_cube("leaf.hdr")
    assert sensor.error(cube) < 0.03 and np.allclose(read_cube("cubes/leaf.hdr").data * 0.95, cube.data, atol=1e-3)
    exec(re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)[0], {})
    assert np.allclose(read_cube("leaf.hdr").data, cube.data)
