"""Files of plain arrays: .mat, .npy, .npz and HDF5."""

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from snapcube import files
from snapcube.cube import read_cube, read_cubes
from snapcube.errors import SnapcubeError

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
@pytest.mark.parametrize(("name", "divisor"), [("img", 65535), ("img_expand", 65535), ("data_slice", 65535), ("x", 1)])
def test_only_toolbox_training_cubes_are_rescaled(tmp_path, name, divisor, dtype):
    counts = np.rint(DATA * 65535)
    savemat(tmp_path / "a.mat", {name: counts.astype(dtype)})
    np.testing.assert_allclose(read_cube(tmp_path / "a.mat").data, counts / divisor)
    np.testing.assert_array_equal(files.read_mask(tmp_path / "a.mat"), counts)


@pytest.mark.parametrize("version", ["v6", "v7", "v7.3"])
def test_files_written_by_matlab(real_data, version):
    """SciPy returns these whole-numbered doubles as uint8, and h5py reverses their axes."""
    folder = real_data / "formats" / "matlab" / version
    assert files.read_frame(folder / "array.mat").tolist() == [[1, 3], [4, 2]]
    assert read_cube(folder / "array.mat").data.tolist() == [[[1, 1], [3, 2]], [[4, 3], [2, 4]]]
    assert files.read_mask(folder / "logical.mat").tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
