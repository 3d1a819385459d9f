import numpy as np
import pytest

from snapcube.cube import read_cube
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
