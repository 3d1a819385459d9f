"""`reconstruct` into a folder."""

import shutil
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import tifffile
from scipy.io import savemat

from snapcube import Cube, read_cube
from snapcube.camera.generated import example_camera
from snapcube.files import write_frame
from snapcube.reconstruction.jobs import find_sources, plan, subfolders

RECONSTRUCT = ("reconstruct", "--camera", "rig.toml")


@pytest.fixture
def small_camera():
    return example_camera("cassi", 50, 70)


@pytest.fixture
def batch(lab, command):
    """Reconstructs into `out`, and gives the last line's counts and the errors."""

    def run(*arguments):
        code, out, err = command(*RECONSTRUCT, "-o", "out", *arguments)
        assert code == bool(err)
        return out.splitlines()[-1].removeprefix("out: "), err.splitlines()

    return run


def brightness(path):
    """Of a cube, against the scene's."""
    return round(float(read_cube(path, 28).data.mean() / read_cube("scenes/truth.mat").data.mean()), 1)


def write_frames(count):
    Path("frames").mkdir()
    for number in range(1, count + 1):
        np.save(f"frames/f{number}.npy", number * np.load("frame.npy"))


def test_a_bad_frame_loses_no_other_and_a_second_run_does_only_what_is_missing(lab, command):
    write_frames(4)
    Path("frames/f2.npy").write_bytes(b"damaged")
    np.save("frames/f3.npy", np.ones((5, 6)))
    code, out, err = command(*RECONSTRUCT, "frames", "-o", "out")
    assert (code, out.splitlines()[-1]) == (1, "out: 2 written, 0 already done, 2 failed")
    assert [line.split(": ")[1] for line in err.splitlines()] == ["frames/f2.npy", "frames/f3.npy"]
    np.testing.assert_allclose(read_cube("out/f4.mat").data, 4 * read_cube("out/f1.mat").data, atol=1e-3)

    for name in ("f2", "f3"):
        np.save(f"frames/{name}.npy", np.load("frame.npy"))
    assert command(*RECONSTRUCT, "frames/*.npy", "-o", "out")[1].endswith("2 written, 2 already done, 0 failed\n")
    np.save("frames/f4.npy", np.load("frame.npy"))
    Path("out/f1.mat").unlink()
    assert command(*RECONSTRUCT, "frames", "-o", "out")[1].endswith("2 written, 2 already done, 0 failed\n")
    assert command(*RECONSTRUCT, "frames", "-o", "out", "--method", "twist")[1].endswith(
        "4 written, 0 already done, 0 failed\n"
    )


def test_pages_of_a_tiff_become_numbered_cubes(lab, command):
    frames = np.load("frame.npy") * np.float32([1, 2, 4])[:, None, None]  # which round alike in bfloat16
    frames[1, 0, 0] = np.nan
    tifffile.imwrite("video.tif", frames, photometric="minisblack")
    code, _, err = command(*RECONSTRUCT, "video.tif", "-o", "out", "--format", "npy")
    assert (code, "video.tif, page 2" in err) == (1, True)
    np.testing.assert_allclose(np.load("out/video_00003.npy"), 4 * np.load("out/video_00001.npy"), atol=1e-3)


def test_frames_of_one_name_never_share_an_output(lab, command):
    write_frames(1)
    tifffile.imwrite("frames/f1.tif", np.load("frame.npy"))
    assert "would both be written to" in command(*RECONSTRUCT, "frames", "-o", "out")[2]
    np.save("f1.npy", np.load("frame.npy"))
    command(*RECONSTRUCT, "f1.npy", "frames/f1.npy", "-o", "out")
    assert sorted(map(str, Path("out").rglob("*.mat"))) == ["out/f1.mat", "out/frames/f1.mat"]


def test_torchrun_shares_the_frames(lab, torchrun):
    write_frames(5)
    out = torchrun(*RECONSTRUCT, "frames", "-o", "out")
    assert "out: 3 written" in out
    assert "out: 2 written" in out
    assert len(list(Path("out").glob("*.mat"))) == 5


def test_another_frames_cube_is_replaced_only_by_force(batch):
    write_frames(2)
    Path("frames").rename("day1")
    batch("day1")
    for number in 1, 2, 3:
        write_frame(f"day2/f{number}.npy", 5 * np.load("frame.npy"))
    counts, (error,) = batch("day2")
    assert counts == "1 written, 0 already done, 2 failed"
    assert error.startswith("error: out/f1.mat: ") and "1 more" in error and "--force" in error
    assert [brightness(f"out/f{number}.mat") for number in (1, 2, 3)] == [1, 2, 5]
    assert batch("day2", "--force") == ("2 written, 1 already done, 0 failed", [])
    assert batch("day1")[0] == "0 written, 0 already done, 2 failed"
    assert brightness("out/f1.mat") == 5


@pytest.mark.parametrize("edited", ["out/frame.hdr", "out/frame.img"])
def test_an_edited_cube_is_kept(batch, edited):
    batch("frame.npy", "--format", "hdr")
    Path(edited).write_text("mine")
    counts, (error,) = batch("frame.npy", "--format", "hdr")
    assert (counts, edited in error, Path(edited).read_text()) == ("0 written, 0 already done, 1 failed", True, "mine")


def test_force_never_splits_another_envi_pair(batch):
    write_frames(2)
    write_frame("out/f2.hdr", np.load("frame.npy"))
    Path("out/f2.img").rename("out/f2.raw")
    counts, (error,) = batch("frames", "--format", "hdr", "--force")
    assert (counts, "is the header of out/f2.raw" in error) == ("1 written, 0 already done, 1 failed", True)
    assert read_cube("out/f2.hdr").bands == 1


def test_a_file_that_appears_during_the_run_is_kept(batch, monkeypatch):
    save = Cube.save
    monkeypatch.setattr(Cube, "save", lambda cube, path: (save(cube, path), Path("out/frame.mat").write_text("mine")))
    assert batch("frame.npy", "--force")[1] == ["error: out/frame.mat: changed during this run, so it is kept"]
    assert Path("out/frame.mat").read_text() == "mine"


def test_both_halves_of_an_envi_frame_and_cube_count(batch):
    write_frame("in/a.hdr", np.load("frame.npy"))
    Path("in/a.img").rename("in/a.raw")
    written, done = "1 written, 0 already done, 0 failed", "0 written, 1 already done, 0 failed"
    assert batch("in/*", "--format", "hdr")[0] == written
    assert batch("in/a.raw", "--format", "hdr")[0] == batch("in", "in/a.*", "--format", "hdr")[0] == done
    (2 * np.load("frame.npy")).tofile("in/a.raw")
    assert (batch("in", "--format", "hdr")[0], brightness("out/a.hdr")) == (written, 2)
    Path("out/a.img").unlink()
    assert (batch("in", "--format", "hdr")[0], brightness("out/a.hdr")) == (written, 2)


def test_a_frame_that_changes_after_it_is_read_is_done_again(batch, monkeypatch):
    save = Cube.save
    with monkeypatch.context() as patch:
        patch.setattr(Cube, "save", lambda *both: (save(*both), np.save("frame.npy", 3 * np.load("frame.npy"))))
        batch("frame.npy")
    batch("frame.npy")
    assert brightness("out/frame.mat") == 3


@pytest.mark.parametrize("moves", range(5))
def test_a_run_killed_at_any_point_goes_on(batch, monkeypatch, moves):
    """It is killed while it replaces an earlier cube, before or after each of the four renames."""
    batch("frame.npy", "--format", "hdr")
    np.save("frame.npy", 2 * np.load("frame.npy"))
    moved, move = [], Path.replace

    def keep_the_folder(*paths):
        if len(moved) == moves and not Path("killed").exists():
            shutil.copytree("out", "killed")
        moved.append(paths and move(*paths))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", keep_the_folder)
        batch("frame.npy", "--format", "hdr")
    keep_the_folder()
    shutil.rmtree("out")
    Path("killed").rename("out")
    assert batch("frame.npy", "--format", "hdr")[1] == []
    assert brightness("out/frame.hdr") == 2
    assert sorted(file.name for file in Path("out").iterdir()) == [".snapcube-done", "frame.hdr", "frame.img"]


@pytest.mark.parametrize("journal", [b"0123456789abcdef" * 4 + b"\n", b"0123", b"\xff\x00\x81"])
def test_an_old_or_damaged_journal_loses_nothing(batch, journal):
    write_frames(2)
    Path("out").mkdir()
    Path("out/f1.mat").write_text("earlier")
    Path("out/.snapcube-done").write_bytes(journal)
    assert batch("frames")[0] == "1 written, 0 already done, 1 failed"
    assert batch("frames")[0] == "0 written, 1 already done, 1 failed"
    assert Path("out/f1.mat").read_text() == "earlier"


@contextmanager
def no_room_beyond(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("room", "journal"), [(10**5, 0), (10**6, 10**6 - 9)], ids=["for a cube", "for a note"])
def test_a_full_disk_stops_the_run_with_one_line(batch, room, journal):
    write_frames(4)
    Path("out").mkdir()
    Path("out/.snapcube-done").write_text(" " * journal)
    with no_room_beyond(room):
        counts, (error,) = batch("frames")
    assert counts == "0 written, 0 already done, 1 failed, 3 not tried"
    assert error.startswith("error: out/f1.mat: cannot be written: ")
    assert [file.name for file in Path("out").iterdir()] == [".snapcube-done"]
    assert batch("frames")[0] == "4 written, 0 already done, 0 failed"
    assert batch("frames")[0] == "0 written, 4 already done, 0 failed"


def test_a_glob_takes_a_key(batch):
    for number in 1, 2:
        savemat(f"x[{number}].mat", {"meas": number * np.load("frame.npy"), "other": np.load("frame.npy")})
    assert batch("*.mat:meas")[0] == "2 written, 0 already done, 0 failed"
    assert brightness("out/x[2].mat") == 2
    assert batch("*.mat:other")[0] == "0 written, 0 already done, 2 failed"
    batch("x[2].mat:meas", "x[2].mat:other")
    assert (brightness("out/x[2]_meas.mat"), brightness("out/x[2]_other.mat")) == (2, 1)


def test_a_glob_gives_what_a_shell_would_and_each_frame_once(lab):
    write_frames(2)
    assert find_sources(["fr*s", "./frames/f1.npy", "**/f?.npy"]) == ["frames/f1.npy", "frames/f2.npy"]


def test_cubes_stay_inside_their_folder(lab):
    jobs = plan(["frame.npy", "../other/frame.npy"], Path("out"), ".mat")
    assert [job.output for job in jobs] == [Path("out", Path.cwd().name, "frame.mat"), Path("out/other/frame.mat")]


@pytest.mark.parametrize(
    "expected",
    [
        {r"C:\lab\day1": ("day1",), r"c:\LAB\day2": ("day2",)},
        {r"C:\lab": ("C", "lab"), r"D:\lab": ("D", "lab"), r"\\nas\data\lab": ("nas_data", "lab")},
    ],
)
def test_frames_on_windows_drives(expected):
    folders = {PureWindowsPath(folder): parts for folder, parts in expected.items()}
    assert subfolders(folders) == folders
