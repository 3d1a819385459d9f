import sys
from pathlib import Path

import numpy as np
import pytest

from snapcube.cube import Cube, read_cube
from snapcube.errors import SnapcubeError

COUNTS = np.arange(24).reshape(2, 4, 3) * 300


def envi_file(folder, extra="", interleave="bip", raw=None):
    (folder / "a.raw").write_bytes(COUNTS.astype("<u2").tobytes() if raw is None else raw)
    text = f"ENVI\nLines = 2\nsamples = 4\nbands = 3\ndata type = 12\ninterleave = {interleave}\n{extra}\n"
    (folder / "a.hdr").write_text(text, newline="\r\n")
    return folder / "a.hdr"


@pytest.mark.parametrize(("interleave", "axes"), [("BSQ", (2, 0, 1)), ("bil", (0, 2, 1)), ("Bip", (0, 1, 2))])
@pytest.mark.parametrize(("line", "dtype"), [("", "<u2"), ("byte order = 0", "<u2"), ("byte order = 1", ">u2")])
def test_every_interleave_and_byte_order(tmp_path, interleave, axes, line, dtype):
    raw = b"pad" + COUNTS.transpose(axes).astype(dtype).tobytes()
    header = envi_file(tmp_path, f"header offset = 3\n{line}", interleave, raw)
    np.testing.assert_array_equal(read_cube(header).data, COUNTS)
    np.testing.assert_array_equal(read_cube(tmp_path / "a.raw").data, COUNTS)


def test_micrometres_ignored_values_and_the_reflectance_scale(tmp_path):
    extra = "wavelength units = Micrometers\nwavelength = {0.45,\n0.55, 1.1,\n}\n"
    cube = read_cube(envi_file(tmp_path, extra + "data ignore value = 600\nreflectance scale factor = 10000"))
    assert cube.wavelengths.tolist() == [450, 550, 1100]
    np.testing.assert_allclose(cube.data, np.where(COUNTS == 600, 0, COUNTS / 10000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"raw": bytes(40)}, "has 40 bytes, the header needs 48"),
        ({"interleave": "bsp"}, "expected bsq, bil or bip"),
        ({"extra": "wavelength = {400, 500}"}, "2 wavelengths for 3 bands"),
        ({"extra": "lines = 100000000"}, "too large"),
    ],
)
def test_headers_that_do_not_fit(tmp_path, options, message):
    with pytest.raises(SnapcubeError, match=message):
        read_cube(envi_file(tmp_path, **options))


def test_a_missing_data_file(tmp_path):
    header = envi_file(tmp_path)
    (tmp_path / "a.raw").unlink()
    with pytest.raises(SnapcubeError, match="data file is missing"):
        read_cube(header)


def test_a_real_header_without_byte_order(real_data):
    header = real_data / "formats" / "envi" / "corn-kernel-hyperspectral.hdr"
    cube = read_cube(header)
    lines = np.fromfile(header.with_suffix(".raw"), "<u2").reshape(31, 580, 43)
    np.testing.assert_array_equal(cube.data, lines.transpose(0, 2, 1))
    assert cube.wavelengths[0] == 366.551


@pytest.mark.parametrize("name", ["a", "a.bin", "a.IMG", "a.float32"])
def test_data_with_any_extension_or_none(tmp_path, name):
    header = envi_file(tmp_path)
    data = (tmp_path / "a.raw").rename(tmp_path / name)
    (tmp_path / "a.log").write_text("a longer file of notes\n" * 9)
    for path in (header, data):
        np.testing.assert_array_equal(read_cube(path).data, COUNTS)


def test_data_takes_its_own_header(tmp_path):
    envi_file(tmp_path).rename(tmp_path / "a.raw.hdr")
    Cube(np.ones((2, 2, 2))).save(tmp_path / "a.hdr")
    np.testing.assert_array_equal(read_cube(tmp_path / "a.raw").data, COUNTS)
    (tmp_path / "a.img").unlink()
    with pytest.raises(SnapcubeError, match="data file is missing"):
        read_cube(tmp_path / "a.hdr")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig"])
def test_headers_from_windows(tmp_path, encoding):
    header = envi_file(tmp_path)
    header.write_text(
        header.read_text() + "temperature = 21 °C\nwavelength units = µm\nwavelength = {.4, .5, .6}", encoding
    )
    assert read_cube(header).wavelengths.tolist() == [400, 500, 600]


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("data gain values = {1, 2, 3}\ndata offset values = {0, 0, -1}", COUNTS * [1, 2, 3] - [0, 0, 1]),
        ("data offset values = {5, 5, 5}\ndata ignore value = 600", np.where(COUNTS == 600, 0, COUNTS + 5)),
        ("data gain values = {.01, .01, .01}\nreflectance scale factor = 100", COUNTS / 100),
        ("description = {two lines,\nbands = 7}\n; lines = 9", COUNTS),
    ],
)
def test_gains_and_offsets(tmp_path, extra, expected):
    np.testing.assert_allclose(read_cube(envi_file(tmp_path, extra)).data, expected, 1e-6)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("Wavelengths =\n{450, 550, 650}", [450, 550, 650]),
        ("wavelength = {4500, 5500, 6500}\nwavelength units = Angstroms", [450, 550, 650]),
        ("band names = {\n450.0 Nanometers,\nBand 2 (0.55 Micrometers),\n650nm}", [450, 550, 650]),
        ("band names = {Band 1, Band 2, Band 3}", None),
        ("wavelength = {0, 0, 0}", None),
    ],
)
def test_wavelengths_wherever_they_are(tmp_path, extra, expected):
    np.testing.assert_array_equal(read_cube(envi_file(tmp_path, extra)).wavelengths, expected)


def test_writing_breaks_no_other_pair(tmp_path):
    header = envi_file(tmp_path)
    with pytest.raises(SnapcubeError, match=r"is the header of \S+a.raw"):
        Cube(COUNTS).save(header)
    header.rename(tmp_path / "a.img.hdr")
    (tmp_path / "a.raw").rename(tmp_path / "a.img")
    with pytest.raises(SnapcubeError, match=r"the data of a\.img\.hdr"):
        Cube(COUNTS).save(header)


def test_a_stop_between_the_two_files_leaves_no_old_header_on_new_data(tmp_path, monkeypatch):
    Cube(COUNTS).save(tmp_path / "a.hdr")
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda old, new: sys.exit() if new.suffix == ".hdr" else replace(old, new))
    with pytest.raises(SystemExit):
        Cube(COUNTS.T).save(tmp_path / "a.hdr")
    with pytest.raises(SnapcubeError, match="header is missing"):
        read_cube(tmp_path / "a.img")
