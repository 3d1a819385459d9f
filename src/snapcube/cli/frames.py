"""`simulate`, `reconstruct` and `export`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapcube.cli.common import (
    CameraFile,
    Device,
    Method,
    WeightsFile,
    output_option,
    process_share,
    progress_bar,
    protect,
    wait_for_other_processes,
)
from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    import numpy as np

    from snapcube.cube import Cube
    from snapcube.reconstruction.stream import Job, Journal


def simulate(
    cube: Annotated[str, typer.Argument(help="The scene: a file, file.mat:key, or a folder of bands.")],
    camera_file: CameraFile,
    output: Annotated[Path, output_option("The snapshot to write.")],
    shot_bits: Annotated[
        float | None, typer.Option(help="Shot noise: the brightest pixel holds 2^N electrons.")
    ] = None,
    read_noise: Annotated[float, typer.Option(help="Gaussian noise, as a share of the frame's mean.")] = 0.0,
    bit_depth: Annotated[int | None, typer.Option(help="Quantise to this many bits.")] = None,
    seed: Annotated[int, typer.Option(help="Of the noise.")] = 0,
) -> None:
    """Make the snapshot that a camera would take of a cube, without noise unless asked."""
    from snapcube import Camera, Noise, read_cube
    from snapcube.files import check_writable, write_frame
    from snapcube.files.stored import naming, shape_text

    check_writable(output, "frame")
    camera, noise = Camera.load(camera_file), Noise(shot_bits, read_noise, bit_depth)
    protect([output], [cube, *camera.files])
    scene = read_cube(cube, camera.bands)
    with naming(cube):
        snapshot = camera.capture(scene, noise, seed)
    write_frame(output, snapshot)
    typer.echo(f"{output}: {shape_text(snapshot.shape)}")


def reconstruct(
    snapshots: Annotated[list[str], typer.Argument(help="Frames: files, folders, globs or multi-page TIFFs.")],
    camera_file: CameraFile,
    output: Annotated[Path, output_option("A file for one frame, whose extension chooses the format, or a folder.")],
    method: Method = "auto",
    weights: WeightsFile = None,
    white: Annotated[str | None, typer.Option(help="A frame of a white target: gives reflectance.")] = None,
    extension: Annotated[str, typer.Option("--format", help="Of the cubes written to a folder.")] = "mat",
    check: Annotated[bool, typer.Option(help="Refuse frames that plainly do not show the camera's mask.")] = True,
    device: Device = "auto",
) -> None:
    """Turn snapshots into cubes. Into a folder, a second run does only what is missing."""
    from snapcube import Camera, Reconstructor, read_frame
    from snapcube.files import check_writable, count_frames
    from snapcube.files.stored import naming, shape_text
    from snapcube.reconstruction.reflectance import reflectance
    from snapcube.reconstruction.stream import Journal, find_sources, plan

    sources, to_folder = find_sources(snapshots), output.is_dir() or not output.suffix
    if not to_folder and (len(sources) > 1 or count_frames(sources[0]) > 1):
        raise SnapcubeError(
            f"{output}: there are several frames, so name a folder, and choose the format with --format"
        )
    jobs = plan(sources, output, f".{extension.lstrip('.')}") if to_folder else []
    check_writable(jobs[0].output if jobs else output)
    camera = Camera.load(camera_file)
    protect([output, *(job.output for job in jobs)], [*sources, white, *camera.files])
    reconstructor = Reconstructor(camera, method, weights, device, check)

    def cube_of(source: str, convert: "Callable[[np.ndarray], Cube]") -> "Cube":
        frame = read_frame(source)
        with naming(source):
            return convert(frame)

    reference = cube_of(white, reconstructor) if white else None

    def convert(frame: "np.ndarray") -> "Cube":
        cube = reconstructor(frame)
        return cube if reference is None else reflectance(cube, reference)

    chosen = f"method {reconstructor.method}: {reconstructor.reason}"
    if to_folder:
        typer.echo(chosen)
        _many(
            jobs,
            convert,
            Journal(output, (camera, reconstructor.pipeline.method, reference and reference.data)),
            output,
        )
        return
    start = time.perf_counter()
    cube = cube_of(sources[0], convert)
    seconds = time.perf_counter() - start
    cube.save(output)
    typer.echo(chosen)
    if reconstructor.agreement:
        typer.echo(reconstructor.agreement.message)
    typer.echo(f"{output}: {shape_text(cube.data.shape)} in {seconds:.2f} s")


def _many(jobs: "list[Job]", convert: "Callable[[np.ndarray], Cube]", journal: "Journal", folder: Path) -> None:
    from snapcube.reconstruction.stream import stream

    rank, processes = process_share()
    mine = jobs[rank::processes]
    missing, failures = [job for job in mine if job not in journal], 0
    with progress_bar() as bar:
        for error in bar.track(stream(missing, convert, journal), len(missing), description="Reconstructing"):
            if error:
                failures += 1
                print(f"error: {error}", file=sys.stderr)
    typer.echo(
        f"{folder}: {len(missing) - failures} written, {len(mine) - len(missing)} already done, {failures} failed"
    )
    wait_for_other_processes()
    if failures:
        raise typer.Exit(1)


def export(
    camera_file: CameraFile,
    output: Annotated[Path, output_option("The .onnx file to write.")],
    method: Method = "auto",
    weights: WeightsFile = None,
) -> None:
    """Write one ONNX graph from this camera's snapshot to its cube."""
    from snapcube import Camera
    from snapcube.reconstruction.export import export

    export(Camera.load(camera_file), output, method, weights)
    typer.echo(f"{output}: from `snapshot` to `cube`")
