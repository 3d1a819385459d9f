"""`reconstruct` and `export`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapcube.cli.common import (
    CameraFile,
    Device,
    Force,
    Format,
    Method,
    WeightsFile,
    is_folder,
    number_or_file,
    output_option,
    process_share,
    progress_bar,
    suffix_of,
    wait_for_other_processes,
)
from snapcube.cli.guard import protect
from snapcube.cli.process import share_cores
from snapcube.cli.tally import Tally
from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    import numpy as np

    from snapcube.cube import Cube
    from snapcube.files.raw import Shapes
    from snapcube.reconstruction.jobs import Job
    from snapcube.reconstruction.journal import Journal


def reconstruct(
    snapshots: Annotated[list[str], typer.Argument(help="Frames: files, folders, globs or multi-page TIFFs.")],
    camera_file: CameraFile,
    output: Annotated[Path, output_option("A file for one frame, whose extension chooses the format, or a folder.")],
    method: Method = "auto",
    weights: WeightsFile = None,
    side: Annotated[
        str | None,
        typer.Option(help="A side camera's picture, or a folder or glob of one for each frame.", metavar="PICTURE"),
    ] = None,
    white: Annotated[str | None, typer.Option(help="Frames of a white target: gives reflectance.")] = None,
    white_reflectance: Annotated[
        str | None, typer.Option(help="The target's: 0.95, or a table over wavelength.", metavar="SHARE|FILE")
    ] = None,
    white_exposure: Annotated[float | None, typer.Option(help="The white's time in ms, if it differs.")] = None,
    exposure: Annotated[float | None, typer.Option(help="The frames' time in ms, if the white's differs.")] = None,
    dark: Annotated[
        str | None, typer.Option(help="Frames without light, in place of the camera's.", metavar="FILE|LEVEL")
    ] = None,
    white_dark: Annotated[str | None, typer.Option(help="The same for the white.", metavar="FILE|LEVEL")] = None,
    flat_fielded: Annotated[
        bool, typer.Option("--flat-fielded", help="The camera has already divided the frames by a white.")
    ] = False,
    affected: Annotated[
        Path | None, typer.Option(help="For one frame: write a map of the cube's pixels that bad pixels reach.")
    ] = None,
    extension: Format = "mat",
    check: Annotated[bool, typer.Option(help="Refuse frames that plainly do not show the camera's mask.")] = True,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Turn snapshots into cubes. Into a folder, a second run does only what is missing."""
    share_cores()
    import numpy as np

    from snapcube import Camera, Reconstructor, White
    from snapcube.files import check_writable, count_frames, read_picture, write_frame
    from snapcube.files.stored import naming, shape_text
    from snapcube.reconstruction.jobs import find_sources, plan, with_pictures
    from snapcube.reconstruction.journal import Journal

    sources, to_folder = find_sources(snapshots), is_folder(output)
    if not to_folder and (len(sources) > 1 or count_frames(sources[0]) > 1):
        raise SnapcubeError(
            f"{output}: there are several frames, so name a folder, and choose the format with --format"
        )
    jobs = plan(sources, output, suffix_of(extension)) if to_folder else []
    pictures = find_sources([side], "pictures") if side else []
    if jobs and pictures:
        jobs = with_pictures(jobs, pictures)
    elif len(pictures) > 1:
        raise SnapcubeError(f"{side}: holds {len(pictures)} pictures, but there is one frame")
    check_writable(jobs[0].output if jobs else output)
    if affected:
        if to_folder or affected.resolve() == output.resolve():
            raise SnapcubeError(f"{affected}: the map is for one frame, written to a file other than the cube's")
        check_writable(affected, "frame")
    camera = Camera.load(camera_file)
    if not white and (white_reflectance or white_dark or white_exposure is not None):
        raise SnapcubeError("--white-reflectance, --white-exposure and --white-dark need --white")
    level, white_level, share = map(number_or_file, (dark, white_dark, white_reflectance))
    references = find_sources([name for name in (white, level, white_level) if isinstance(name, str)])
    protect(
        [job.output for job in jobs] or [output, *filter(None, [affected])],
        [*sources, *pictures, *references, white_reflectance, weights, *camera.files],
    )
    target = White(white, 1 if share is None else share, white_exposure, white_level) if white else None
    reconstructor = Reconstructor(camera, method, weights, device, check, target, level, exposure, flat_fielded)
    tally = Tally()
    if reconstructor.defects:  # the white's
        tally.add(reconstructor)

    def convert(frame: "np.ndarray", picture: "np.ndarray | None") -> "Cube":
        cube = reconstructor(frame, side=picture)
        tally.add(reconstructor)
        return cube

    chosen = f"method {reconstructor.method}: {reconstructor.reason}"
    if to_folder:
        typer.echo(chosen)
        try:
            _many(jobs, convert, Journal(output, reconstructor.identity()), output, force, camera.frame_shapes)
        finally:
            tally.show()
        return
    frame, picture = camera.read_frame(sources[0]), read_picture(pictures[0]) if pictures else None
    start = time.perf_counter()
    with naming(" with ".join(sources + pictures)):
        cube = convert(frame, picture)
    seconds = time.perf_counter() - start
    cube.save(output)
    if affected and reconstructor.defects:
        write_frame(affected, np.ceil((100 * reconstructor.defects.affected()).round(3)))
    typer.echo(chosen)
    if reconstructor.agreement:
        typer.echo(reconstructor.agreement.message)
    tally.show()
    typer.echo(f"{output}: {shape_text(cube.data.shape)} in {seconds:.2f} s")


def _many(
    jobs: "list[Job]",
    convert: "Callable[[np.ndarray, np.ndarray | None], Cube]",
    journal: "Journal",
    folder: Path,
    force: bool,
    shapes: "Shapes",
) -> None:
    from snapcube.reconstruction.stream import stream

    rank, processes = process_share()
    mine = jobs[rank::processes]
    missing = [job for job in mine if not journal.done(job)]
    blocked = {} if force else {job: files[0] for job in missing if (files := journal.foreign(job))}
    if blocked:
        job, file = next(iter(blocked.items()))
        others = f", as are {len(blocked) - 1} more" if len(blocked) > 1 else ""
        print(
            f"error: {file}: is not known to be the untouched cube of {job}, so it is kept{others}; "
            "choose another folder, or give --force",
            file=sys.stderr,
        )
    free, written, failures = [job for job in missing if job not in blocked], 0, len(blocked)
    with progress_bar() as bar:
        for error in bar.track(stream(free, convert, journal.save, shapes), len(free), description="Reconstructing"):
            if error:
                failures += 1
                print(f"error: {error}", file=sys.stderr)
            else:
                written += 1
    summary = f"{folder}: {written} written, {len(mine) - len(missing)} already done, {failures} failed"
    untried = len(missing) - written - failures
    typer.echo(f"{summary}, {untried} not tried" if untried else summary)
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

    camera = Camera.load(camera_file)
    protect([output], [weights, *camera.files])
    export(camera, output, method, weights)
    typer.echo(f"{output}: from `snapshot` to `cube`")
