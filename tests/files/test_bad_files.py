import json

import h5py
import numpy as np
import pytest
import tifffile

from snapcube import files
from snapcube.cube import read_cube
from snapcube.errors import SnapcubeError
from snapcube.files import stored
from snapcube.files.formats import open_contents

SUFFIXES = [".npy", ".npz", ".mat", ".h5", ".hdr", ".tif", ".exr", ".png"]
FRAME = np.random.default_rng(0).integers(0, 65536, (40, 50))
DAMAGE = {
    "empty": lambda whole: b"",
    "header only": lambda whole: whole[:20],
    "half": lambda whole: whole[: len(whole) // 2],
    "text": lambda whole: b"<html>Not found</html>\n" * 20,
}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_gives_one_line_that_names_it(tmp_path, capfd, suffix, damage):
    path = tmp_path / f"frame{suffix}"
    files.write_frame(path, FRAME)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    with pytest.raises(SnapcubeError, match=rf"^\S+frame{suffix}: [^\n]*(empty|truncated|missing)[^\n]*$"):
        files.read_frame(path)
    if suffix != ".exr":  # OpenEXR's C library prints a warning of its own
        assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["gone.npy", "gone.mat:img", "gone"])
def test_a_missing_file(tmp_path, name):
    with pytest.raises(SnapcubeError, match=r"gone(\.\w+)?: no such file"):
        read_cube(tmp_path / name)


def test_an_unknown_extension(tmp_path):
    (tmp_path / "a.xyz").write_text("1")
    with pytest.raises(SnapcubeError, match=r"unknown extension \.xyz"):
        read_cube(tmp_path / "a.xyz")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize(
    ("read", "shape"), [(read_cube, (2, 3, 4)), (files.read_frame, (4, 6)), (files.read_mask, (4, 6))]
)
def test_values_that_are_not_finite(tmp_path, value, read, shape):
    np.save(tmp_path / "a.npy", np.append(np.ones(23), value).reshape(shape))
    with pytest.raises(SnapcubeError, match="1 of 24 values are NaN or infinite"):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize("dtype", [object, complex, str])
@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_pickles_and_other_non_numbers_are_not_loaded(tmp_path, dtype, name, save):
    save(tmp_path / name, np.ones((3, 3), dtype))
    with pytest.raises(SnapcubeError, match="no numeric array"):
        files.read_frame(tmp_path / name)


def test_a_header_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (9999, 9999, 99)})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", (9999, 9999, 99), "f4")
    for name in ("a.npy", "a.h5"):
        with pytest.raises(SnapcubeError, match="9999 x 9999 x 99 is too large"):
            read_cube(tmp_path / name)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_obeys_the_size_limit(tmp_path, monkeypatch, suffix):
    files.write_frame(tmp_path / f"a{suffix}", FRAME)
    monkeypatch.setattr(stored, "MAX_PIXELS", 1999)
    with pytest.raises(SnapcubeError, match="40 x 50 is too large: the limit is 1,999"):
        files.read_frame(tmp_path / f"a{suffix}")


def test_the_size_limit_applies_to_each_frame_of_a_video(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "video.tif", np.stack([FRAME] * 5))
    monkeypatch.setattr(stored, "MAX_VALUES", 5000)
    assert len(list(files.read_frames(tmp_path / "video.tif"))) == 5


def test_only_a_parsers_failure_is_called_damage(tmp_path):
    files.write_frame(tmp_path / "a.mat", FRAME)
    with pytest.raises(KeyError), open_contents(tmp_path / "a.mat") as contents:
        contents["a bug"]
    with pytest.raises(SnapcubeError, match=r"^a.json: is truncated"), stored.parsing("a.json"):
        json.loads("{")
