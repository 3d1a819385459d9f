"""`snapcube camera new` and `snapcube camera check`."""

import re
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapcube.cli.common import Force
from snapcube.cli.guard import protect
from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    from snapcube.camera.sensor import Sensor

app = typer.Typer(help="Make a camera file, or check one against its frames.", no_args_is_help=True)

_MOST_FRAMES = 16
_SOURCE, _BANDS, _PHOTO, _FILTERS, _SENSOR = "Mask (choose one)", "Bands", "Photographs", "Filters and size", "Sensor"
_OPTIONS_OF_SOURCE = {
    "photo": {"step", "direction", "flat", "region", "laser"},
    "sweep": {"flat", "region"},
    "filters": {"layout", "size", "filter_range", "region"},
    "generate": {"size", "step", "direction", "seed"},
}


class Design(StrEnum):
    APERTURE = "aperture"
    FABRY_PEROT = "fabry-perot"
    MOSAIC = "mosaic"


class Direction(StrEnum):
    RIGHT = "right"
    LEFT = "left"
    DOWN = "down"
    UP = "up"


def _option(panel: str, help: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, case_sensitive=False, show_default=False)


@app.command()
def new(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(help="The camera file to write, such as rig.toml.")],
    photo: Annotated[Path | None, _option(_SOURCE, "CASSI: a raw frame of the mask under one wavelength.")] = None,
    sweep: Annotated[Path | None, _option(_SOURCE, "Filter array: a stack of raw frames, one per band.")] = None,
    filters: Annotated[Path | None, _option(_SOURCE, "Filter array: a table of the filters' responses.")] = None,
    generate: Annotated[Design | None, _option(_SOURCE, "A camera for simulations.")] = None,
    wavelengths: Annotated[str | None, _option(_BANDS, "In nm: 450-650, 450,500,550 or a CSV file.")] = None,
    bands: Annotated[int | None, _option(_BANDS, "How many.")] = None,
    step: Annotated[float | None, _option(_BANDS, "Pixels from each band to the next.")] = None,
    direction: Annotated[Direction | None, _option(_BANDS, "Where the prism moves later bands.")] = None,
    laser: Annotated[list[str] | None, _option(_PHOTO, "A frame under one line. Give two or more.", "NM=FILE")] = None,
    flat: Annotated[Path | None, _option(_PHOTO, "The same photograph without the mask.")] = None,
    region: Annotated[
        str | None, _option(_PHOTO, "The mask on the sensor, if not all that is lit.", "T,L,ROWS,COLS")
    ] = None,
    layout: Annotated[str | None, _option(_FILTERS, "A cell such as 4x4, or a file of filter numbers.")] = None,
    filter_range: Annotated[str | None, _option(_FILTERS, "Such as 400-1000, if the table lists no nm.")] = None,
    size: Annotated[str | None, _option(_FILTERS, "Of the mask, such as 1088x2048.", "ROWSxCOLS")] = None,
    seed: Annotated[int | None, _option(_FILTERS, "Of a generated mask.")] = None,
    dark: Annotated[str | None, _option(_SENSOR, "A frame without light, or its level.", "FILE|LEVEL")] = None,
    saturation: Annotated[float | None, _option(_SENSOR, "The raw value at which pixels clip.")] = None,
    bad_pixels: Annotated[Path | None, _option(_SENSOR, "A map that is not zero at bad pixels.")] = None,
    force: Force = False,
) -> None:
    """Write a camera file from a photograph of the mask, a table of filters, or a generator."""
    _check_options({name for name, value in context.params.items() if value not in (None, (), [])})

    from dataclasses import replace

    from snapcube.calibration import building
    from snapcube.calibration.bands import Bands
    from snapcube.calibration.photograph import Photograph
    from snapcube.camera.sensor import checked_window
    from snapcube.camera.writing import camera_files, check_camera_path
    from snapcube.files.stored import shape_text

    check_camera_path(path, force)
    asked, sensor = Bands.parse(wavelengths, bands), _sensor(dark, saturation, bad_pixels)
    window = None if region is None else checked_window("--region", _whole_numbers("--region", region, "0,0,660,660"))
    shape = None if size is None else _whole_numbers("--size", size, "256x256")
    if filters:
        if layout is None:
            raise SnapcubeError("--filters needs --layout: a cell such as 4x4, or a file of filter numbers")
        camera = building.from_filters(
            filters, layout, shape or (window and window[2:]), asked, Bands.parse(filter_range, None)
        )
        camera = building.with_sensor(camera, replace(sensor, crop=window))
    elif generate:
        if generate != Design.APERTURE and (step or direction):
            raise SnapcubeError(f"a {generate} camera has no --step and no --direction")
        step = building.DEFAULT_STEP if step is None else step
        camera = building.generated(
            generate, shape or (256, 256), asked, step, str(direction or "right"), abs(seed or 0)
        )
        camera = building.with_sensor(camera, sensor)
    elif sweep:
        camera = building.from_sweep(Photograph.read_sweep(sweep, flat, window, sensor, asked.count), asked)
    else:
        assert photo
        mask = Photograph.read(photo, flat, window, sensor)
        if laser:
            camera, dispersion = building.from_lasers(mask, _lasers(laser), asked, step)
            typer.echo(f"the prism moves later bands {camera.direction}, by up to {max(camera.shifts):.2f} pixels")
            if len(laser) > 3:
                typer.echo(f"the laser lines lie within {dispersion.error:.2f} pixels of the fitted curve")
        else:
            camera = building.from_step(mask, asked, step, str(direction or "right"))
        if sensor.dark is not None and camera.sensor.dark is None:
            typer.echo("the dark frame is smaller than a snapshot, so it corrects only the photograph")
    sources = [photo, sweep, filters, wavelengths, flat, layout, filter_range, dark, bad_pixels]
    protect(camera_files(path, camera), [*sources, *_lasers(laser or []).values()])
    written = camera.save(path, force)
    typer.echo(
        f"{camera.kind}: snapshots of {shape_text(camera.snapshot_shape)}, cubes of {shape_text(camera.cube_shape)}"
    )
    typer.echo(f"wrote {', '.join(map(str, written))}")


@app.command()
def check(
    path: Annotated[Path, typer.Argument(help="The camera file.", metavar="CAMERA")],
    frames: Annotated[list[Path], typer.Argument(help="Raw frames of ordinary scenes. One is enough.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the corrected camera here.")] = None,
    force: Force = False,
) -> None:
    """Look for a flipped, offset, rotated or magnified mask, a wrong step or direction, and saturation.

    Exits with 1 if it finds a mistake.
    """
    from snapcube.calibration.check import check_camera
    from snapcube.camera import Camera
    from snapcube.camera.writing import camera_files, check_camera_path
    from snapcube.files import read_frames
    from snapcube.files.stored import naming

    camera = Camera.load(path)
    if output:
        protect([output], [*frames, *camera.files])
        check_camera_path(output, force)
    raw = list(islice((frame for file in frames for frame in read_frames(file)), _MOST_FRAMES))
    with naming(f"{path} with {frames[0]}{', ...' if frames[1:] else ''}"):
        report = check_camera(camera, raw)
    for label, findings in (
        ("mistake", report.mistakes),
        ("within tolerance", report.notes),
        ("cannot tell", report.undecided),
    ):
        for finding in findings:
            typer.echo(f"{label}: {finding}")
    if report.camera:
        corrected = "once corrected, " if report.mistakes or report.notes else ""
        verdict = "fails" if report.mistakes else "passes"
        typer.echo(f"{path} {verdict}; {corrected}its mask explains {report.score:.0%} of the fine detail")
        if output:
            protect(camera_files(output, report.camera), [*frames, *camera.files])
            typer.echo(f"wrote {', '.join(map(str, report.camera.save(output, force)))}")
        elif report.mistakes:
            typer.echo("add -o corrected.toml to write the corrected camera")
    else:
        typer.echo(f"{path} fails, and cannot be corrected; is it the right mask, and the right crop?")
    raise typer.Exit(1 if report.mistakes else 0)


def _check_options(given: set[str]) -> None:
    sources = given & set(_OPTIONS_OF_SOURCE)
    if len(sources) != 1:
        raise SnapcubeError("give one of --photo, --sweep, --filters and --generate")
    source = sources.pop()
    if stray := given & set().union(*_OPTIONS_OF_SOURCE.values()) - _OPTIONS_OF_SOURCE[source]:
        raise SnapcubeError(f"--{min(stray).replace('_', '-')} does not go with --{source}")
    if {"laser", "direction"} <= given:
        raise SnapcubeError("--direction does not go with --laser, which measures it")


def _whole_numbers(option: str, text: str, example: str) -> tuple[int, ...]:
    parts = re.split(r"\s*[x,]\s*", text.lower())
    if len(parts) != len(re.split("[x,]", example)) or not all(map(str.isdecimal, parts)) or 0 in map(int, parts[-2:]):
        raise SnapcubeError(f"{option} must look like {example}, not {text}")
    return tuple(map(int, parts))


def _lasers(texts: list[str]) -> dict[float, Path]:
    lasers: dict[float, Path] = {}
    for text in texts:
        match = re.fullmatch(r"([1-9]\d+\.?\d*)\s*(?:nm)?=(.+)", text)
        if not match or float(match[1]) in lasers:
            raise SnapcubeError(
                f"each --laser is another wavelength in nm and its frame, like 532=green.png, not {text}"
            )
        lasers[float(match[1])] = Path(match[2])
    return lasers


def _sensor(dark: str | None, saturation: float | None, bad_pixels: Path | None) -> "Sensor":
    from snapcube.camera.sensor import Sensor, read_mean_frame
    from snapcube.files import read_frame

    level = None if dark is None else float(dark) if re.fullmatch(r"\d+\.?\d*", dark) else read_mean_frame(dark)
    return Sensor(dark=level, saturation=saturation, bad_pixels=read_frame(bad_pixels) if bad_pixels else None)
