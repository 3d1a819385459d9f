"""Full disks and killed runs."""

import os
import subprocess
import sys

import numpy as np
import pytest

from snapcube import Cube, SnapcubeError
from snapcube.files import matlab

CUBE = Cube(np.random.default_rng(0).random((20, 30, 4)), [400, 500, 600, 700])
WRITER = """
import sys
from snapcube.files import atomic_path
with atomic_path(sys.argv[1]) as temporary:
    temporary.write_text("whole")
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat", "v73.mat", "a.h5", "a.hdr", "a.tif", "a.exr", "bands"])
def test_a_full_disk_gives_one_line_and_loses_nothing(tmp_path, monkeypatch, name):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(matlab, "MAX_V5_BYTES", 0 if name == "v73.mat" else 2**20)
    CUBE.save(tmp_path / name)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    size, limits = max(map(len, before.values())), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (0, size // 2, size - 1):
        with pytest.raises(SnapcubeError, match=r"^(?!.*partial).*: cannot be written: File too large$"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            try:
                CUBE.save(tmp_path / name.replace("bands", "more"))
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_rerun_clears_the_partial_files_of_dead_runs_only(tmp_path):
    def start(name):
        line = [sys.executable, "-c", WRITER, tmp_path / name]
        process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        return process

    live, killed = start("live.txt"), start("killed.txt")
    killed.kill()
    killed.communicate()
    elsewhere, old, notes = (
        tmp_path / f".partial-{name}" for name in (f"0-{killed.pid}-{'a' * 16}", "a" * 12, "notes")
    )
    for path in (elsewhere, old, notes):
        path.touch()
        os.utime(path, None if path == elsewhere else (0, 0))
    CUBE.save(tmp_path / "a.npy")
    live.communicate(b"\n")
    assert {path.name for path in tmp_path.iterdir()} == {"a.npy", "live.txt", elsewhere.name, notes.name}
