"""TIFF, PNG and OpenEXR as other programs write them."""

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image

from snapcube import Camera, files
from snapcube.cube import Cube, read_cube
from snapcube.errors import SnapcubeError

COUNTS = np.random.default_rng(0).integers(0, 65536, (12, 14, 5), np.uint16)
PAGES = COUNTS.transpose(2, 0, 1)
FRAME = np.ascontiguousarray(COUNTS[..., 0])


@pytest.mark.parametrize(
    ("array", "options", "bands"),
    [
        (PAGES, {}, 5),
        (COUNTS, {}, 5),
        (PAGES, {"imagej": True}, 5),
        (PAGES, {"ome": True}, 5),
        (PAGES, {"metadata": None, "compression": "lzw", "byteorder": ">"}, 5),
        (COUNTS, {"photometric": "minisblack", "planarconfig": "contig"}, 5),
        (COUNTS[..., :3], {"photometric": "rgb"}, 3),
        (PAGES[:4], {"photometric": "rgb", "planarconfig": "separate"}, 4),
        (PAGES[:3], {"photometric": "minisblack"}, 3),
    ],
)
def test_tiff_stacks_read_as_0_to_1_in_any_layout(tmp_path, array, options, bands):
    tifffile.imwrite(tmp_path / "a.tif", array, **options)
    np.testing.assert_allclose(read_cube(tmp_path / "a.tif").data, COUNTS[..., :bands] / 65535)
    np.testing.assert_array_equal(files.read_mask(tmp_path / "a.tif"), COUNTS[..., :bands])


@pytest.mark.parametrize("appended", [False, True])
@pytest.mark.parametrize("rgb", [False, True])
def test_tiff_pages_are_frames(tmp_path, appended, rgb):
    path, pages = tmp_path / "video.tif", np.stack([PAGES] * 3, -1) if rgb else PAGES
    for array in pages if appended else [pages]:
        tifffile.imwrite(path, array, append=True)
    assert files.count_frames(path) == 5
    np.testing.assert_array_equal(list(files.read_frames(path)), PAGES)
    with pytest.raises(SnapcubeError, match="found 5 pages"):
        files.read_frame(path)


def test_a_bad_page_loses_no_other(tmp_path):
    tifffile.imwrite(tmp_path / "video.tif", np.stack([FRAME * np.nan, FRAME]))
    frames = files.read_frames(tmp_path / "video.tif")
    with pytest.raises(SnapcubeError, match=r"video.tif, page 1: .*NaN"):
        next(frames)
    np.testing.assert_array_equal(list(frames), [FRAME])


def test_a_tiff_cut_between_pages_is_not_a_shorter_stack(tmp_path):
    path = tmp_path / "a.tif"
    for page in PAGES:
        tifffile.imwrite(path, page, append=True, metadata=None)
    with tifffile.TiffFile(path) as file:
        end = file.pages[3].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(SnapcubeError, match="truncated or damaged after 3 pages"):
        read_cube(path)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_a_grey_frame_may_be_saved_as_rgb(tmp_path, suffix, mode):
    frame, path = (FRAME >> 8).astype(np.uint8), tmp_path / f"a{suffix}"
    Image.fromarray(frame).convert(mode).save(path)
    assert files.count_frames(path) == 1
    np.testing.assert_array_equal(list(files.read_frames(path)), [frame])
    np.testing.assert_array_equal(files.read_mask(path), frame)


def test_a_palette_gives_its_greys_and_not_its_indices(tmp_path):
    picture = Image.fromarray(np.eye(2, dtype=np.uint8))
    picture.putpalette([200, 200, 200, 30, 30, 30])
    picture.save(tmp_path / "a.png")
    assert files.read_frame(tmp_path / "a.png").tolist() == [[30, 200], [200, 30]]


def test_16_bit_rgb_png_keeps_every_bit(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([FRAME] * 3)))
    np.testing.assert_array_equal(files.read_frame(tmp_path / "a.png"), FRAME)


def test_a_colour_picture_is_neither_frame_nor_mask(tmp_path):
    Image.fromarray(COUNTS[..., :3].astype(np.uint8)).save(tmp_path / "a.png")
    for read in (files.read_frame, lambda path: files.read_mask(path, bands=28)):
        with pytest.raises(SnapcubeError, match="colour picture"):
            read(tmp_path / "a.png")


def test_kaist_exr_leaves_out_its_rgb_preview(tmp_path):
    pages = np.ascontiguousarray(PAGES / 65535, np.float16)
    channels = dict(zip(["w420nm", "w430nm", "w720nm", "w900nm", "w1000nm"], pages, strict=True))
    OpenEXR.File({}, channels | dict.fromkeys("RGB", pages[0] / 2)).write(str(tmp_path / "scene01.exr"))
    cube = read_cube(tmp_path / "scene01.exr")
    assert cube.wavelengths.tolist() == [420, 430, 720, 900, 1000]
    np.testing.assert_array_equal(cube.data, pages.transpose(1, 2, 0))


def test_spectral_exr_leaves_out_previews_and_polarisation(tmp_path):
    pages, names = np.ascontiguousarray(PAGES, np.float32), ["450,000000nm", "550,5nm", "0,65um", "9e2nm", "1000nm"]
    channels = {f"S0.{name}": page for name, page in zip(names, pages, strict=True)}
    channels |= dict.fromkeys([*"RGB", "S0.R", "S1.450,000000nm"], pages[0] / 2)
    OpenEXR.File({}, dict(channels)).write(str(tmp_path / "a.exr"))
    cube = read_cube(tmp_path / "a.exr")
    assert cube.wavelengths.tolist() == [450, 550.5, 650, 900, 1000]
    np.testing.assert_array_equal(cube.data, COUNTS)
    OpenEXR.File({}, channels | {"T.500nm": pages[1], "T.600nm": pages[2]}).write(str(tmp_path / "a.exr"))
    assert read_cube(f"{tmp_path}/a.exr:T").wavelengths.tolist() == [500, 600]


@pytest.mark.parametrize("maxval", [1, 100, 255, 256, 4095, 65535])
@pytest.mark.parametrize("magic", ["P2", "P5"])
def test_pgm_gives_counts_in_a_frame_and_0_to_1_in_a_cube(tmp_path, maxval, magic):
    counts = FRAME.astype(int) % (maxval + 1)
    plain, binary = " ".join(map(str, counts.flat)).encode(), counts.astype(">u2" if maxval > 255 else "u1").tobytes()
    for name in ("1.pgm", "2.pgm"):
        header = f"{magic}\n# 8 ms\n14 12\n{maxval}\n".encode()
        (tmp_path / name).write_bytes(header + (plain if magic == "P2" else binary))
    np.testing.assert_array_equal(files.read_frame(tmp_path / "1.pgm"), counts)
    np.testing.assert_allclose(read_cube(tmp_path).data[..., 1], counts / maxval)


def test_a_pgm_mask_is_scaled_by_its_header(tmp_path):
    (tmp_path / "mask.pgm").write_text("P2 2 2 4095 0 819 4095 0")
    (tmp_path / "rig.toml").write_text('kind = "cassi"\nmask = "mask.pgm"\nstep = 1\nbands = 2')
    np.testing.assert_allclose(Camera.load(tmp_path / "rig.toml").mask.ravel(), [0, 0.2, 1, 0])


@pytest.mark.parametrize(
    ("raster", "message"),
    [(bytes(6), "truncated"), (b"\xff\x0f" * 4, "byte order"), (bytes(8) + b"P5 2 2 4095\n" + bytes(8), "several")],
)
def test_a_pgm_that_disagrees_with_its_header(tmp_path, raster, message):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 2 4095\n" + raster)
    with pytest.raises(SnapcubeError, match=message):
        files.read_frame(tmp_path / "a.pgm")


@pytest.mark.parametrize(("array", "planar"), [(COUNTS, "contig"), (PAGES, "separate")])
def test_gdals_wavelengths_scale_and_no_data(tmp_path, array, planar):
    items = '<Item name="SCALE" sample="1" role="scale">2</Item><Item name="OFFSET" sample="4" role="offset">-3</Item>'
    items += "".join(f'<Item name="wavelength" sample="{band}">0.{band + 4}</Item>' for band in range(5))
    tags = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>"), (42113, "s", 0, str(COUNTS[2, 3, 4]))]
    tifffile.imwrite(tmp_path / "a.tif", array, photometric="minisblack", planarconfig=planar, extratags=tags)
    expected = COUNTS * [1, 2, 1, 1, 1] - [0, 0, 0, 0, 3]
    expected[2, 3, 4] = 0
    cube = read_cube(tmp_path / "a.tif")
    np.testing.assert_array_equal(cube.data, expected)
    assert cube.wavelengths.tolist() == [400, 500, 600, 700, 800]


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "CYX", "Channel": {"EmissionWavelength": [400, 500, 600, 700, 800]}}},
        {"ome": True, "metadata": {"axes": "CYX", "Channel": {"Name": [f"0.{n} um" for n in range(4, 9)]}}},
        {"imagej": True, "metadata": {"Labels": [f"leaf_{n}00nm.png" for n in range(4, 9)]}},
    ],
)
def test_wavelengths_from_ome_and_imagej(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", PAGES, **options)
    assert read_cube(tmp_path / "a.tif").wavelengths.tolist() == [400, 500, 600, 700, 800]


def test_imagejs_signed_counts(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", FRAME, imagej=True, metadata={"cf": 0, "c0": -32768.0, "c1": 1.0})
    np.testing.assert_array_equal(files.read_frame(tmp_path / "a.tif"), FRAME - 32768.0)


def test_tiffs_for_gdal_and_for_imagej(tmp_path):
    for name in ("a.tif", "a.ome.tif"):
        Cube(COUNTS, [400, 500, 600, 700, 800.5]).save(tmp_path / name)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert [page.samplesperpixel for page in file.pages] == [5]
        assert '<Item name="wavelength" sample="4">800.5</Item>' in file.gdal_metadata
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        assert len(file.pages) == 5
        assert file.pages[0].tags["IJMetadata"].value["Labels"][4] == "800.5 nm"
