from dataclasses import fields, replace

import numpy as np
import pytest
from PIL import Image

from snapcube import Camera, Cube, Noise, SnapcubeError
from snapcube.camera.sensor import Sensor

CASSI = 'kind = "cassi"\nmask = "mask.npy"\nstep = 2\n'
THREE_BANDS = CASSI + "bands = 3\n"
MOSAIC = 'kind = "filter-array"\nmask = [[0, 1]]\nsize = [2, 3]\nfilters = "table.csv"\n'


@pytest.mark.parametrize(
    ("name", "snapshot", "cube"),
    [
        ("cassi_256", (256, 310), (256, 256, 28)),
        ("cassi_660", (660, 714), (660, 660, 28)),
        ("endoscope", (660, 706), (660, 660, 24)),
        ("filter_array", (256, 256), (256, 256, 28)),
    ],
)
def test_real_cameras(real_data, name, snapshot, cube):
    camera = Camera.load(real_data / "cameras" / f"{name}.toml")
    assert (camera.snapshot_shape, camera.cube_shape) == (snapshot, cube)


def test_a_file_as_typed_on_windows(load):
    camera = load(
        '\ufeffKind = "CASSI"\r\nMASK = "mask.npy"\r\nStep = 2\r\nDirection = "Up"\r\nBands = 3.0\r\n'
        "[Noise]\r\nShot-Bits = 11\r\n"
    )
    assert (camera.shifts, camera.direction, camera.noise) == ((0, 2, 4), "up", Noise(shot_bits=11))


@pytest.mark.parametrize(
    "table",
    [
        "450.5,500,550",
        "\ufeffRig 2\r\nBand;Wavelength (nm)\r\n1;450,5\r\n2;500\r\n3;550\r\n",
        "0.4505\n0.5\n0.55\n",
        "1,450.5\n2,500\n3,550\n",
    ],
)
def test_wavelengths_from_a_table(load, table):
    assert load(CASSI + 'wavelengths = "table.csv"', table=table).wavelengths.tolist() == [450.5, 500, 550]


def test_curves_are_taken_at_the_cameras_wavelengths(load):
    camera = load(
        'kind = "cassi"\nmask = "mask.npy"\nwavelengths = [450, 500]\nshifts = "table.csv"\nsensitivity = "gain.csv"',
        table="nm,shift\n400,10\n600,20\n",
        gain="400,0.2\n600,1\n",
    )
    assert camera.shifts == (0, 2.5)
    assert camera.sensitivity == pytest.approx([0.4, 0.6])
    assert camera.capture(Cube(np.ones((6, 8, 2)))).sum() == pytest.approx(camera.mask.sum())


@pytest.mark.parametrize(("peak", "dtype"), [(255, np.uint8), (65535, np.uint16)])
def test_a_mask_saved_as_a_picture_keeps_its_scale(load, mask, tmp_path, peak, dtype):
    Image.fromarray(np.rint(mask * peak).astype(dtype)).save(tmp_path / "mask.png")
    assert load(THREE_BANDS.replace("npy", "png")).mask[..., 0] == pytest.approx(mask, abs=1 / peak)


def test_other_counts_need_their_full_scale(load, mask):
    counts = np.rint(mask * 4095).astype(np.uint16)
    with pytest.raises(SnapcubeError, match=f"such as full_scale = {counts.max()}"):
        load(THREE_BANDS, mask=counts)
    assert load(THREE_BANDS + "full_scale = 4095", mask=counts).mask[..., 0] == pytest.approx(mask, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (MOSAIC, {"table": "nm;a;b\n500;0,1;0,4\n550;0,2;0,5\n600;0,3;0,6\n"}),
        (MOSAIC, {"table": "500,550,600\n0.1,0.2,0.3\n0.4,0.5,0.6\n"}),
        (MOSAIC + "bands = 3", {"table": "0.1,0.4\n0.2,0.5\n0.3,0.6\n"}),
        (MOSAIC.replace("0, 1", "1, 2") + "full_scale = 100", {"table": "10,20,30\n40,50,60\n"}),
        ('kind = "Filter array"\nmask = "mask.npy"\nsize = [2, 3]', {"mask": [[[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]]}),
    ],
)
def test_forms_of_one_filter_array(load, text, files):
    camera = load(text, **files)
    assert camera.mask.dtype == np.uint8
    assert camera.capture(Cube(np.tile([1, 10, 100], (2, 3, 1)))) == pytest.approx(np.tile([32.1, 65.4, 32.1], (2, 1)))


def test_a_narrow_filter_between_two_bands_is_not_lost(load):
    table = "".join(f"{nm},{int(nm == 525)},1\n" for nm in range(400, 701))
    filters = load(MOSAIC + "wavelengths = [450, 500, 550, 600]", table=table).filters
    assert filters == pytest.approx(np.array([[0, 0.01, 0.01, 0], [1, 1, 1, 1]]), abs=1e-6)


def test_a_simulated_snapshot_develops_to_the_plain_sum(load):
    dark = np.random.default_rng(1).uniform(90, 110, (20, 20))
    camera = load(THREE_BANDS + '[sensor]\ncrop = [3, 4, 6, 12]\ndark = "dark.npy"\nsaturation = 4095', dark=dark)
    scene = Cube(np.ones(camera.cube_shape))
    plain = load(THREE_BANDS).capture(scene)
    assert camera.develop(camera.capture(scene))[0] == pytest.approx(plain, abs=1e-4)
    assert camera.develop(dark + np.pad(plain, ((3, 11), (4, 4))))[0] == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no kind"),
        (CASSI + "wavelenghts = [1]", "unknown key 'wavelenghts'; did you mean 'wavelengths'"),
        (THREE_BANDS + "dark = 3", r"it belongs under \[sensor\]"),
        (CASSI + "[noise]\nbands = 3", r"it belongs above \[noise\]"),
        (THREE_BANDS + "Bands = 3", "bands is given twice"),
        (CASSI + "bands = 2.5", "bands must be a whole number, not 2.5"),
        (CASSI + "bands = true", "bands must be a whole number"),
        (CASSI + 'wavelengths = ["500"]', "nothing but real numbers"),
        (CASSI + "direction = up", "not valid TOML.*line 4"),
        (THREE_BANDS + "format = 2\nnovelty = 1", "reads format 1"),
        (THREE_BANDS + "sensitivity = [1, 1]", "3 in shifts, but 2 in sensitivity"),
        (THREE_BANDS + "[noise]\nread = 7", "from 0 to 1"),
        (THREE_BANDS + "size = [100000, 100000]", "too large"),
        (THREE_BANDS.replace("mask.npy", "gone.npy"), "gone.npy: no such file"),
        (THREE_BANDS.replace("cassi", "casi"), "kind must be"),
        (THREE_BANDS.replace("cassi", "filter-array"), "has no step"),
        (MOSAIC + "wavelengths = [400, 500]", "table.csv: the table covers 500 to 600 nm"),
    ],
)
def test_mistakes_get_one_line_that_names_the_file(load, text, message):
    with pytest.raises(SnapcubeError, match=f"^[^\n]*rig.toml: [^\n]*{message}[^\n]*$"):
        load(text, table="500,0.1,0.2\n600,0.3,0.4\n")


RNG = np.random.default_rng(2)
CAMERAS = [
    Camera.cassi(RNG.random((5, 6)), -54 / 28, np.linspace(450, 650, 29)),
    Camera.cassi(RNG.random((3, 40, 3)), shifts=[4.3, 1.2, 0], direction="down"),
    Camera.filter_array(RNG.random((4, 40, 50))),
    Camera.filter_array(np.tile([[0, 1], [2, 3]], (4, 4))[:7], [500, 600], RNG.random((4, 2))),
    Camera.filter_array(RNG.integers(4, size=(5, 6)), filters=RNG.random((4, 4))),
    replace(
        Camera.cassi(RNG.random((5, 6)), 2, bands=2),
        sensitivity=np.array([0.3, 1]),
        noise=Noise(11, 1e-5, 12),
        sensor=Sensor((1, 1, 5, 8), RNG.random((9, 9)), 4095.0, np.eye(9)),
    ),
    replace(Camera.cassi(RNG.random((5, 6)), 2, bands=2), sensor=Sensor(dark=0.1)),
]


@pytest.mark.parametrize("camera", CAMERAS)
def test_a_saved_camera_loads_the_same(camera, tmp_path):
    written = camera.save(tmp_path / "rig é.toml")
    assert sorted(written) == sorted(tmp_path.iterdir())
    loaded = Camera.load(written[0])
    np.testing.assert_equal(vars(loaded.sensor), vars(camera.sensor))
    for name in {field.name for field in fields(camera)} - {"sensor", "files"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(camera, name))
    assert list(loaded.files) == written


@pytest.mark.parametrize("name", ["rig.toml", "rig_mask.npz"])
def test_saving_overwrites_nothing_unasked(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SnapcubeError, match=f"{name}: already exists"):
        CAMERAS[0].save(tmp_path / "rig.toml")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    CAMERAS[0].save(tmp_path / "rig.toml", overwrite=True)
    assert Camera.load(tmp_path / "rig.toml").bands == 29
