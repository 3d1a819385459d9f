"""Files of plain arrays: .mat, .npy, .npz and HDF5."""

import struct

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_matrix

from snapcube import files
from snapcube.cube import Cube, read_cube, read_cubes
from snapcube.errors import SnapcubeError
from snapcube.training.held_out import read_scenes

DATA = np.random.default_rng(0).random((6, 7, 5), np.float32)
WAVELENGTHS = [400, 450, 500, 550, 600]


@pytest.mark.parametrize("name", ["img", "img_expand", "data_slice", "HSI", "rad", "anything"])
def test_the_only_array_that_fits_is_taken(tmp_path, name):
    savemat(tmp_path / "a.mat", {name: DATA, "note": "text", "gain": 2, "dark": DATA[..., 0], "row": [1, 2, 3]})
    np.testing.assert_array_equal(read_cube(tmp_path / "a.mat").data, DATA)
    np.testing.assert_array_equal(files.read_frame(tmp_path / "a.mat"), DATA[..., 0])


def test_several_candidates_are_listed_and_chosen_by_key(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"truth": DATA, "pred": DATA / 2})
    with pytest.raises(SnapcubeError, match=r"truth \(6 x 7 x 5\), pred \(6 x 7 x 5\).* :truth"):
        read_cube(path)
    with pytest.raises(SnapcubeError, match="no array called 'prd'; it holds truth"):
        read_cube(f"{path}:prd")
    with pytest.raises(SnapcubeError, match=r"expected a 2-D frame, found pred \(6 x 7 x 5\)"):
        files.read_frame(f"{path}:pred")
    np.testing.assert_array_equal(read_cube(f"{path}:pred").data, DATA / 2)
    np.testing.assert_array_equal(files.read_mask(f"{path}:pred"), DATA / 2)


@pytest.mark.parametrize(
    ("name", "vector", "expected"),
    [
        ("bands", WAVELENGTHS, WAVELENGTHS),
        ("Wavelengths", np.array([WAVELENGTHS]).T, WAVELENGTHS),
        ("lambda", np.float32(WAVELENGTHS) / 1000, WAVELENGTHS),
        ("bands", [1, 2, 3, 4, 5], None),
        ("bands", [400, 500], None),
    ],
)
def test_a_matching_vector_gives_the_wavelengths(tmp_path, name, vector, expected):
    savemat(tmp_path / "a.mat", {"rad": DATA, name: vector})
    np.testing.assert_array_equal(read_cube(tmp_path / "a.mat").wavelengths, expected)


@pytest.mark.parametrize(
    ("shape", "bands", "expected"),
    [
        ((31, 64, 80), None, (64, 80, 31)),
        ((64, 80, 31), None, (64, 80, 31)),
        ((31, 43, 580), None, (31, 43, 580)),
        ((8, 24, 28), None, (8, 24, 28)),
        ((8, 24, 28), 8, (24, 28, 8)),
        ((8, 40, 40), 40, (8, 40, 40)),
    ],
)
def test_bands_may_come_first_or_last(tmp_path, shape, bands, expected):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.uint8))
    assert read_cube(tmp_path / "a.npy", bands).data.shape == expected
    assert files.read_mask(tmp_path / "a.npy", bands).shape == expected


def test_hdf5_groups_and_wavelength_attributes(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("scan/data", data=DATA.transpose(2, 0, 1)).attrs["wavelengths"] = WAVELENGTHS
    cube = read_cube(f"{tmp_path}/a.h5:/scan/data")
    np.testing.assert_array_equal(cube.data, DATA)
    assert cube.wavelengths.tolist() == WAVELENGTHS


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".v73.mat", ".h5"])
def test_stacks_of_results(tmp_path, suffix):
    stack, path = np.stack([DATA, DATA / 2, DATA / 4]), tmp_path / f"results{suffix}"
    if suffix in (".h5", ".v73.mat"):
        with h5py.File(path, "w") as file:
            file["pred"] = stack if suffix == ".h5" else stack.T
    else:
        {
            ".npy": lambda: np.save(path, stack),
            ".npz": lambda: np.savez(path, pred=stack),
            ".mat": lambda: savemat(path, {"pred": stack}),
        }[suffix]()
    cubes = dict(read_cubes(path))
    assert list(cubes) == [f"{path.stem}_{index}" for index in range(3)]
    np.testing.assert_array_equal([cube.data for cube in cubes.values()], stack)
    np.testing.assert_array_equal(read_cube(f"{path}:[2]").data, DATA / 4)
    for source in (path, f"{path}:[3]"):
        with pytest.raises(SnapcubeError, match="holds 3 cubes"):
            read_cube(source)


@pytest.mark.parametrize("dtype", [np.uint16, np.float64])
@pytest.mark.parametrize("peak", [200, 300, 65535])
@pytest.mark.parametrize(("name", "divisor"), [("img", 65535), ("img_expand", 65535), ("data_slice", 65535), ("x", 1)])
def test_toolbox_cubes_are_read_as_stored_and_scaled_as_scenes(tmp_path, name, divisor, peak, dtype):
    counts = np.rint(DATA * peak)
    savemat(tmp_path / "a.mat", {name: counts.astype(dtype)})
    np.testing.assert_array_equal(read_cube(tmp_path / "a.mat").data, counts)
    np.testing.assert_allclose(dict(read_scenes(tmp_path))["a"].data, counts / divisor)


@pytest.mark.parametrize(("stored", "divisor"), [(1.2 * DATA, 1), (np.uint8(255 * DATA), 255)])
def test_scenes_with_highlights_or_in_8_bits(tmp_path, stored, divisor):
    savemat(tmp_path / "a.mat", {"img": stored})
    np.testing.assert_allclose(dict(read_scenes(tmp_path))["a"].data, stored / divisor, 1e-6)


def test_structs_and_their_own_wavelengths(tmp_path):
    path = tmp_path / "a.mat"
    scan = {"data": DATA, "note": "text", "info": {"wavelength_nm": WAVELENGTHS}}
    savemat(path, {"scan": scan, "frame": DATA[..., 0], "setup": {"dark": DATA[..., 1]}})
    np.testing.assert_array_equal(read_cube(path).data, DATA)
    np.testing.assert_array_equal(files.read_frame(path), DATA[..., 0])
    savemat(path, {"other": {"data": DATA / 2, "wl": np.add(WAVELENGTHS, 5)}, "scan": scan}, do_compression=True)
    for key in ("scan.data", "scan/data"):
        assert read_cube(f"{path}:{key}").wavelengths.tolist() == WAVELENGTHS


def test_a_cube_beside_a_matlab_string(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def flags(matlab_class):
        return element(6, struct.pack("<II", matlab_class, 0))

    savemat(tmp_path / "a.mat", {"cube": DATA})
    whole = (tmp_path / "a.mat").read_bytes()
    handle = flags(13) + element(5, struct.pack("<ii", 6, 1)) + element(1, b"") + element(6, bytes(24))
    string = flags(17) + element(1, b"note") + element(1, b"MCOS") + element(1, b"string") + element(14, handle)
    (tmp_path / "a.mat").write_bytes(whole[:128] + 2 * element(14, string) + whole[128:])
    np.testing.assert_array_equal(read_cube(tmp_path / "a.mat").data, DATA)


def test_a_sparse_mask(tmp_path):
    savemat(tmp_path / "a.mat", {"mask": csc_matrix(np.eye(3, dtype=bool))})
    np.testing.assert_array_equal(files.read_mask(tmp_path / "a.mat"), np.eye(3))


def test_packed_hdf5_with_its_bands_in_the_middle(tmp_path):
    counts = np.int16(1000 * DATA)
    counts[0, 0, 0] = -1
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["wavelength"] = np.multiply(WAVELENGTHS, 1e-9)
        file["data"] = counts.transpose(0, 2, 1)
        file["data"].attrs.update({"scale_factor": [0.001], "add_offset": 2, "_FillValue": -1})
    cube = read_cube(tmp_path / "a.h5")
    np.testing.assert_allclose(cube.data, np.where(counts < 0, 0, counts / 1000 + 2), 1e-6)
    assert cube.wavelengths.tolist() == WAVELENGTHS


@pytest.mark.parametrize("shape", [(16, 256, 64), (8, 40, 40), (28, 40, 31)])
def test_our_own_strips_keep_their_axes(tmp_path, shape):
    Cube(np.zeros(shape)).save(tmp_path / "a.npy")
    assert read_cube(tmp_path / "a.npy").data.shape == read_cube(tmp_path / "a.npy", shape[0]).data.shape == shape
    assert np.load(tmp_path / "a.npy").shape == np.load(tmp_path / "a.npy", mmap_mode="r").shape == shape


def test_another_programs_strip_is_ambiguous(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((16, 256, 64), np.uint8))
    with pytest.raises(SnapcubeError, match="may have 16 bands or 64"):
        read_cube(tmp_path / "a.npy")
    assert read_cube(tmp_path / "a.npy", 64).data.shape == (16, 256, 64)


@pytest.mark.parametrize("version", ["v6", "v7", "v7.3"])
def test_files_written_by_matlab(real_data, version):
    """SciPy returns these whole-numbered doubles as uint8, and h5py reverses their axes."""
    folder = real_data / "formats" / "matlab" / version
    assert files.read_frame(folder / "array.mat").tolist() == [[1, 3], [4, 2]]
    assert read_cube(folder / "array.mat").data.tolist() == [[[1, 1], [3, 2]], [[4, 3], [2, 4]]]
    assert files.read_mask(folder / "logical.mat").tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
