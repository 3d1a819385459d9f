import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from snapcube import files
from snapcube.cube import Cube, read_cube, read_cubes
from snapcube.errors import SnapcubeError


def write_bands(folder, names, dtype=np.uint16, mode=None, shape=(4, 6)):
    """Each image is filled with its position in `names`."""
    folder.mkdir(parents=True, exist_ok=True)
    for value, name in enumerate(names):
        picture = Image.fromarray(np.full(shape, value, dtype))
        (picture.convert(mode) if mode else picture).save(folder / name)


def test_natural_order():
    assert sorted(["Scene10", "scene2", "10", "9b"], key=files.natural_key) == ["9b", "10", "scene2", "Scene10"]


def test_the_cave_download(tmp_path):
    for scene, options in [("beads_ms", {}), ("watercolors_ms", {"dtype": np.uint8, "mode": "RGBA"})]:
        folder = tmp_path / scene / scene
        write_bands(folder, [f"{scene}_{number:02}.png" for number in range(1, 32)], **options)
        write_bands(folder, [scene.replace("ms", "RGB.bmp")], np.uint8, "RGB")
        (folder / "Thumbs.db").touch()
        (folder / f"._{scene}_01.png").touch()
    cubes = dict(read_cubes(tmp_path))
    assert list(cubes) == ["beads_ms", "watercolors_ms"]
    np.testing.assert_allclose(cubes["beads_ms"].data[3, 5], np.arange(31) / 65535)
    np.testing.assert_allclose(cubes["watercolors_ms"].data[3, 5], np.arange(31) / 255)
    assert read_cube(tmp_path / "beads_ms").wavelengths.tolist() == list(range(400, 701, 10))
    assert [name for name, _ in read_cubes(tmp_path / "beads_ms" / "beads_ms")] == ["beads_ms"]


def test_the_toolbox_folders(tmp_path):
    (tmp_path / "Truth").mkdir()
    savemat(tmp_path / "mask.mat", {"mask": np.ones((4, 6))})
    savemat(tmp_path / "mask_3d_shift.mat", {"mask_3d_shift": np.ones((4, 10, 3))})
    savemat(tmp_path / "Truth" / "scene10.mat", {"img": np.full((4, 6, 3), 0.2)})
    savemat(tmp_path / "Truth" / "scene2.mat", {"img_expand": np.full((4, 6, 3), 13107.0)})
    found = [(name, cube.data.max()) for name, cube in read_cubes(tmp_path)]
    assert found == [("Truth/scene2", 13107), ("Truth/scene10", pytest.approx(0.2))]


@pytest.mark.parametrize("suffix", [".tif", ".exr", ".hdr"])
def test_a_folder_of_cubes_beside_previews(tmp_path, suffix):
    write_bands(tmp_path, ["scene1.png", "scene2.png"], np.uint8, "RGB")
    for number in (1, 2):
        Cube(np.full((4, 6, 3), number)).save(tmp_path / f"scene{number}{suffix}")
    assert [(name, cube.data.max()) for name, cube in read_cubes(tmp_path)] == [("scene1", 1), ("scene2", 2)]


@pytest.mark.parametrize(
    ("names", "wavelengths"),
    [
        ([f"band{number}.tif" for number in range(12)], None),
        (["leaf_450nm.png", "leaf_550.5nm.png", "leaf_1000nm.png"], [450, 550.5, 1000]),
    ],
)
def test_bands_are_ordered_by_their_numbers(tmp_path, names, wavelengths):
    write_bands(tmp_path, names)
    cube = read_cube(tmp_path)
    np.testing.assert_allclose(cube.data[0, 0], np.arange(len(names)) / 65535)
    np.testing.assert_array_equal(cube.wavelengths, wavelengths)


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        (["a1_4.png"], {}, "band 3 is missing"),
        (["b_1.png", "b_2.png"], {}, "mixes images like a1_1.png and b_1.png"),
        (["a2_1.png", "a2_2.png"], {}, "repeat band numbers"),
        (["a1_3.png"], {"shape": (5, 6)}, "a1_3.png: is 5 x 6 uint16, but a1_1.png is 4 x 6 uint16"),
        (["a1_3.png"], {"dtype": np.uint8}, "a1_3.png: is 4 x 6 uint8"),
    ],
)
def test_images_that_are_not_one_cube(tmp_path, more, options, message):
    write_bands(tmp_path, ["a1_1.png", "a1_2.png"])
    write_bands(tmp_path, more, **options)
    with pytest.raises(SnapcubeError, match=message):
        read_cube(tmp_path)


def test_a_folder_without_cubes(tmp_path):
    with pytest.raises(SnapcubeError, match="holds no cubes"):
        list(read_cubes(tmp_path))
    with pytest.raises(SnapcubeError, match="without numbered band images"):
        read_cube(tmp_path)


def test_colour_previews_in_every_place(tmp_path):
    colour = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    savemat(tmp_path / "a.mat", {"rad": np.ones((4, 6, 5)), "rgb": colour, "mask": np.ones((4, 6, 5))})
    np.save(tmp_path / "a_RGB.npy", colour)
    write_bands(tmp_path / "b", ["band1.png", "band2.png"])
    (tmp_path / "previews").mkdir()
    for name in ("previews/1.png", "previews/2.png", "b/view1.png", "b/view2.png"):
        Image.fromarray(colour).save(tmp_path / name)
    assert [(name, cube.bands) for name, cube in read_cubes(tmp_path)] == [("a", 5), ("b", 2)]


def test_a_table_of_band_numbers_and_wavelengths(tmp_path):
    write_bands(tmp_path, ["1.png", "2.png"])
    (tmp_path / "wavelengths.csv").write_text("Band,Wavelength (µm)\n1,0.45\n2,0.55\n", "utf-8")
    assert read_cube(tmp_path).wavelengths.tolist() == [450, 550]
