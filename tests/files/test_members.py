import numpy as np
import pytest

from snapcube import Cube
from snapcube.files import files_of, files_written

CUBE = Cube(np.ones((4, 5, 3)), [450, 500, 550])


@pytest.mark.parametrize("name", ["x.hdr", "x.HDR", "x.1.hdr", "x.mat", "x.tif", "x.npy"])
def test_what_is_written_is_what_is_read(tmp_path, name):
    CUBE.save(tmp_path / name)
    assert set(files_written(tmp_path / name)) == set(files_of(tmp_path / name)) == set(tmp_path.iterdir())


@pytest.mark.parametrize(("header", "data"), [("x.hdr", "x.raw"), ("x.hdr", "x"), ("x.hdr", "x.a"), ("x.a.hdr", "x.a")])
def test_either_half_of_envi_gives_both(tmp_path, header, data):
    CUBE.save(tmp_path / "y.hdr")
    header, data = (tmp_path / "y.hdr").rename(tmp_path / header), (tmp_path / "y.img").rename(tmp_path / data)
    (tmp_path / "x.toml").write_text("kind = 'cassi'")
    assert (files_of(header), files_of(data)) == ([header, data], [data, header])
    assert files_of(tmp_path / "x.toml") == [tmp_path / "x.toml"]


def test_a_tree_gives_all_that_is_read_from_it(tmp_path):
    for name in ("a/bands", "b/x.hdr", "y.mat"):
        CUBE.save(tmp_path / name)
    expected = {path for path in tmp_path.rglob("*") if path.is_file()}
    (tmp_path / "weights.safetensors").touch()
    assert set(files_of(tmp_path)) == expected


def test_missing_and_damaged_files_are_no_error(tmp_path):
    (tmp_path / "x.hdr").write_bytes(b"\xff\x00")
    (tmp_path / "x.txt").touch()
    assert files_of(tmp_path / "x.hdr") == [tmp_path / "x.hdr", tmp_path / "x.img"]
    assert files_of(f"{tmp_path}/gone.mat:key") == [tmp_path / "gone.mat"]
