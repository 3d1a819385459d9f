import os
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
import spectral
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st

from snapcube import files
from snapcube.cube import Cube, read_cube
from snapcube.errors import SnapcubeError
from snapcube.files import hdf5, matlab

SUFFIXES = [".npy", ".npz", ".mat", ".h5", ".hdr", ".tif", ".ome.tif", ".exr"]
CUBE = Cube(np.random.default_rng(0).random((5, 6, 7)).transpose(1, 2, 0), [400, 453.5, 500, 600, 1000.25])


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(shape=st.tuples(*[st.integers(1, 5)] * 3), scale=st.sampled_from([1, 4095, 65535]), labelled=st.booleans())
@example(shape=(4, 40, 40), scale=1, labelled=False)
@example(shape=(4, 40, 40), scale=1, labelled=True)
def test_cubes_round_trip_exactly(tmp_path_factory, suffix, shape, scale, labelled):
    strided = np.random.default_rng(0).normal(0, scale, shape[::-1]).astype(np.float32).T
    cube = Cube(strided, np.linspace(400.1, 1000, shape[2]) if labelled else None)
    path = tmp_path_factory.mktemp("trip") / f"cube{suffix}"
    cube.save(path)
    back = read_cube(path, bands=shape[2] if suffix == ".npy" else None)
    np.testing.assert_array_equal(back.data, cube.data, strict=True)
    np.testing.assert_array_equal(back.wavelengths, None if suffix == ".npy" else cube.wavelengths)


@pytest.mark.parametrize(
    ("scale", "band_suffix", "tolerance"), [(1, ".png", 0.51 / 65535), (4095, ".tif", 0), (1e-6, ".tif", 0)]
)
def test_band_folders_round_trip_without_clipping(tmp_path, scale, band_suffix, tolerance):
    Cube(CUBE.data * scale, CUBE.wavelengths).save(tmp_path / "bands")
    back = read_cube(tmp_path / "bands")
    assert (tmp_path / "bands" / f"band_001{band_suffix}").is_file()
    np.testing.assert_allclose(back.data, CUBE.data * scale, rtol=0, atol=tolerance)
    np.testing.assert_array_equal(back.wavelengths, CUBE.wavelengths)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".png", ".TIFF", ".MAT"])
def test_frames_and_masks_round_trip_in_raw_counts(tmp_path, suffix):
    frame = np.array([[0, 1, 300], [65535, 4095, 7]], np.float32)
    files.write_frame(tmp_path / f"frame{suffix}", frame)
    np.testing.assert_array_equal(files.read_frame(tmp_path / f"frame{suffix}"), frame, strict=True)
    for mask in [frame] if suffix == ".png" else [frame, np.dstack([frame, frame + 1, frame / 2])]:
        files.write_mask(tmp_path / f"mask{suffix}", mask)
        np.testing.assert_array_equal(files.read_mask(tmp_path / f"mask{suffix}"), mask, strict=True)


def test_other_libraries_read_what_is_written(tmp_path):
    for suffix in SUFFIXES:
        CUBE.save(tmp_path / f"cube{suffix}")
    image = spectral.open_image(str(tmp_path / "cube.hdr"))
    assert image.bands.centers == CUBE.wavelengths.tolist()
    np.testing.assert_array_equal(image.open_memmap(), CUBE.data)
    np.testing.assert_array_equal(np.load(tmp_path / "cube.npy"), CUBE.data)
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "cube.mat")["cube"], CUBE.data)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "cube.tif"), CUBE.data.transpose(2, 0, 1))


def test_a_large_mat_is_written_as_v73(tmp_path, monkeypatch):
    monkeypatch.setattr(matlab, "MAX_V5_BYTES", 100)
    path = tmp_path / "cube.mat"
    CUBE.save(path)
    assert scipy.io.matlab.matfile_version(path) == (2, 0)
    with h5py.File(path) as file:
        assert (file["cube"].shape, file["cube"].attrs["MATLAB_class"]) == ((5, 7, 6), b"single")
    np.testing.assert_array_equal(read_cube(path).data, CUBE.data)
    np.testing.assert_array_equal(read_cube(path).wavelengths, CUBE.wavelengths)


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".h5", ".hdr", ".tif"])
@pytest.mark.parametrize("order", "CF")
def test_saving_makes_no_copy_of_the_cube(tmp_path, monkeypatch, suffix, order):
    monkeypatch.setattr(matlab, "MAX_V5_BYTES", 100)
    monkeypatch.setattr(hdf5, "_BLOCK_BYTES", 2**16)
    monkeypatch.setattr("snapcube.files.planes._STRIP_BYTES", 2**16)
    CUBE.save(tmp_path / f"imports{suffix}")
    cube = Cube(np.ones((128, 128, 32), np.float32, order))
    tracemalloc.start()
    cube.save(tmp_path / f"cube{suffix}")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < cube.data.nbytes / 4


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.xyz", CUBE.save, "use one of .npy"),
        ("a.png", CUBE.save, "cannot write a cube"),
        ("a.npy", Cube(CUBE.data * np.nan).save, "210 of 210 values are NaN"),
        ("a.exr", Cube(CUBE.data, CUBE.wavelengths[::-1]).save, "do not increase"),
        ("a.png", lambda path: files.write_frame(path, np.full((2, 2), 0.5)), "whole numbers"),
        ("a.png", lambda path: files.write_frame(path, np.full((2, 2), 70000)), "whole numbers"),
        ("a.png", lambda path: files.write_mask(path, np.ones((2, 2, 3))), "cannot hold 2 x 2 x 3"),
        ("a.npy", lambda path: files.write_frame(path, CUBE.data), "6 x 7 x 5 is not a frame"),
    ],
)
def test_what_would_not_read_back_is_refused(tmp_path, name, write, message):
    with pytest.raises(SnapcubeError, match=f"{name}: .*{message}"):
        write(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_impossible_outputs_are_refused_in_advance(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder.npy").mkdir()
    for name, message in [("file/new/a.npy", "is not a folder"), ("folder.npy", "is a folder"), (".", "exists")]:
        with pytest.raises(SnapcubeError, match=message):
            files.check_writable(tmp_path / name)
    files.check_writable(tmp_path / "new" / "page.html", kind=None)
    assert not (tmp_path / "new").exists()


def test_atomic_output_has_usual_permissions_and_survives_a_failed_rewrite(tmp_path):
    path = tmp_path / "new" / "notes.txt"
    previous_umask = os.umask(0o027)
    with files.atomic_path(path) as temporary:
        temporary.write_text("whole")
    os.umask(previous_umask)
    with pytest.raises(KeyboardInterrupt), files.atomic_path(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "whole")
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("suffix", [".mat", ".hdr", ".tif", ".ome.tif"])
def test_a_cube_written_in_strips_reads_back(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("snapcube.files.planes._STRIP_BYTES", 800)
    cube = Cube(np.random.default_rng(0).random((11, 13, 7), np.float32)[..., 1:6], [4e2, 5e2, 6e2, 7e2, 8e2])
    cube.save(tmp_path / f"cube{suffix}")
    np.testing.assert_array_equal(read_cube(tmp_path / f"cube{suffix}").data, cube.data)
