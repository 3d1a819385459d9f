"""`simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapcube.cli.common import (
    BitDepth,
    CameraOrToolbox,
    Force,
    Format,
    ReadNoise,
    Seed,
    ShotBits,
    is_folder,
    output_option,
    suffix_of,
)
from snapcube.cli.guard import protect
from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    import numpy as np


def simulate(
    cube: Annotated[str, typer.Argument(help="A file, file.mat:key or folder of bands; or a folder of scenes.")],
    output: Annotated[Path, output_option("The snapshot to write, or a folder for one of each scene.")],
    camera_file: CameraOrToolbox = None,
    side: Annotated[
        Path | None, typer.Option(help="Also write the side camera's picture, or a folder of them.", metavar="PICTURE")
    ] = None,
    shot_bits: ShotBits = None,
    read_noise: ReadNoise = 0.0,
    bit_depth: BitDepth = None,
    seed: Seed = 0,
    extension: Format = "mat",
    force: Force = False,
) -> None:
    """Make the snapshot that a camera would take of a cube, without noise unless asked.

    Into a folder, it writes the very snapshots that `benchmark quality` scores with the same options.
    """
    from snapcube import Noise, read_cube
    from snapcube.benchmarks.snapshots import camera_for, side_pictures, simulate_scenes
    from snapcube.files import check_writable, write_frame, write_picture
    from snapcube.files.stored import naming, shape_text

    camera, noise = camera_for(Path(cube), camera_file), Noise(shot_bits, read_noise, bit_depth)
    if side and (side.resolve() == output.resolve() or is_folder(side) != is_folder(output)):
        raise SnapcubeError(f"{side}: --side must name another {'folder' if is_folder(output) else 'file'} than -o")
    if is_folder(output):
        suffix = suffix_of(extension)
        truths, snapshots = simulate_scenes(cube, camera, noise, seed)
        files = {output / f"{name}{suffix}": snapshot for name, snapshot in snapshots.items()}
        if side:
            files |= {side / f"{name}{suffix}": one for name, one in side_pictures(truths, camera, noise, seed).items()}
        protect(files, [cube, *camera.files])
        _write_all(files, force)
        typer.echo(f"{output}: {len(snapshots)} snapshots of {shape_text(camera.snapshot_shape)}")
        return
    check_writable(output, "frame")
    if side:
        check_writable(side, "picture")
    protect(filter(None, [output, side]), [cube, *camera.files])
    scene = read_cube(cube, camera.bands)
    with naming(cube):
        snapshot = camera.capture(scene, noise, seed)
        picture = camera.capture_side(scene, noise, seed) if side else None
    write_frame(output, snapshot)
    typer.echo(f"{output}: {shape_text(snapshot.shape)}")
    if side and picture is not None:
        write_picture(side, picture)
        typer.echo(f"{side}: {shape_text(picture.shape)}")


def _write_all(snapshots: "dict[Path, np.ndarray]", force: bool) -> None:
    from snapcube.benchmarks.snapshots import holds
    from snapcube.files import files_written, write_frame, write_picture

    missing = {path: snapshot for path, snapshot in snapshots.items() if not holds(path, snapshot)}
    if not force and (taken := [file for path in missing for file in files_written(path) if file.exists()]):
        raise SnapcubeError(f"{taken[0]}: exists, and is not this snapshot; choose another folder, or give --force")
    for path, snapshot in missing.items():
        (write_frame if snapshot.ndim == 2 else write_picture)(path, snapshot)
