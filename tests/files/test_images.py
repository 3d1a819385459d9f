"""TIFF, PNG and OpenEXR as other programs write them."""

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image

from snapcube import files
from snapcube.cube import read_cube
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
