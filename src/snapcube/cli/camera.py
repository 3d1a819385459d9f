"""`snapcube camera new` and `snapcube camera check`."""

import re
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from snapcube.cli.common import Force, number_or_file
from snapcube.cli.guard import protect
from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    from snapcube.camera import Camera
    from snapcube.camera.sensor import Sensor
    from snapcube.files.raw import Shapes

app = typer.Typer(help="Make a camera file, or check one against its frames.", no_args_is_help=True)

_MOST_FRAMES = 16
_SOURCE, _BANDS, _PHOTO, _FILTERS, _SENSOR = "Mask (choose one)", "Bands", "Photographs", "Filters and size", "Sensor"
_OPTIONS_OF_SOURCE = {
    "calibration": {"spectral_range", "region", "flat_fielded"},
    "peaks": {"layout", "size", "origin", "fwhm", "region", "flat_fielded"},
    "photo": {"step", "direction", "flat", "region", "laser"},
    "sweep": {"flat", "region"},
    "filters": {"layout", "size", "filter_range", "region", "flat_fielded"},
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
    calibration: Annotated[
        Path | None, _option(_SOURCE, "Mosaic: the XML file from imec, XIMEA or Photonfocus.")
    ] = None,
    peaks: Annotated[
        str | None, _option(_SOURCE, "Mosaic: each filter's peak in nm, row by row through a cell.")
    ] = None,
    photo: Annotated[Path | None, _option(_SOURCE, "CASSI: a raw frame of the mask under one wavelength.")] = None,
    sweep: Annotated[Path | None, _option(_SOURCE, "Filter array: a stack of raw frames, one per band.")] = None,
    filters: Annotated[Path | None, _option(_SOURCE, "Filter array: a table of the filters' responses.")] = None,
    generate: Annotated[Design | None, _option(_SOURCE, "A camera for simulations.")] = None,
    wavelengths: Annotated[str | None, _option(_BANDS, "In nm: 450-650, 450,500,550 or a CSV file.")] = None,
    bands: Annotated[int | None, _option(_BANDS, "How many.")] = None,
    spectral_range: Annotated[
        str | None, typer.Option("--range", help="Which of a calibration's, such as 675-975.", rich_help_panel=_BANDS)
    ] = None,
    step: Annotated[float | None, _option(_BANDS, "Pixels from each band to the next.")] = None,
    direction: Annotated[Direction | None, _option(_BANDS, "Where the prism moves later bands.")] = None,
    laser: Annotated[list[str] | None, _option(_PHOTO, "A frame under one line. Give two or more.", "NM=FILE")] = None,
    flat: Annotated[Path | None, _option(_PHOTO, "The same photograph without the mask.")] = None,
    region: Annotated[str | None, _option(_PHOTO, "The part of the sensor that is used.", "T,L,ROWS,COLS")] = None,
    layout: Annotated[str | None, _option(_FILTERS, "A cell such as 4x4, or a file of filter numbers.")] = None,
    filter_range: Annotated[str | None, _option(_FILTERS, "Such as 400-1000, if the table lists no nm.")] = None,
    size: Annotated[str | None, _option(_FILTERS, "Of the mask or the sensor, such as 1088x2048.", "ROWSxCOLS")] = None,
    origin: Annotated[str | None, _option(_FILTERS, "With --peaks: where the first cell starts.", "ROW,COL")] = None,
    fwhm: Annotated[float | None, _option(_FILTERS, "With --peaks: the filters' width in nm.")] = None,
    seed: Annotated[int | None, _option(_FILTERS, "Of a generated mask.")] = None,
    dark: Annotated[str | None, _option(_SENSOR, "A frame without light, or its level.", "FILE|LEVEL")] = None,
    saturation: Annotated[float | None, _option(_SENSOR, "The raw value at which pixels clip.")] = None,
    bad_pixels: Annotated[Path | None, _option(_SENSOR, "A map that is not zero at bad pixels.")] = None,
    bit_depth: Annotated[int | None, _option(_SENSOR, "Of the frames as they are saved.")] = None,
    flat_fielded: Annotated[
        bool, typer.Option("--flat-fielded", help="Frames come divided by a white.", rich_help_panel=_SENSOR)
    ] = False,
    force: Force = False,
) -> None:
    """Write a camera file from the vendor's calibration, a photograph of the mask, filters or a generator."""
    _check_options(
        {name for name, value in context.params.items() if value is not False and value not in (None, (), [])}
    )

    from dataclasses import replace

    from snapcube.calibration import building, vendor
    from snapcube.calibration.bands import Bands
    from snapcube.calibration.photograph import Photograph
    from snapcube.camera import recording
    from snapcube.camera.sensor import checked_window
    from snapcube.camera.writing import camera_files, check_camera_path
    from snapcube.curves import blocked_share
    from snapcube.files.stored import shape_text
    from snapcube.reconstruction.jobs import find_sources

    check_camera_path(path, force)
    asked, corrections = Bands.parse(wavelengths, bands), _Corrections(dark, saturation, bad_pixels, bit_depth)
    window = None if region is None else checked_window("--region", _whole_numbers("--region", region, "0,0,660,660"))
    shape = None if size is None else _whole_numbers("--size", size, "256x256")
    if calibration:
        camera = recording.read_out(vendor.from_calibration(calibration, spectral_range, asked), window)
    elif peaks is not None:
        if shape is None:
            raise SnapcubeError("--peaks needs --size: the sensor's rows and columns, such as 1088x2048")
        cell = None if layout is None else _whole_numbers("--layout", layout, "2x4")
        corner = _whole_numbers("--origin", origin or "0,0", "3,0", least=0)
        camera = recording.read_out(vendor.from_peaks(peaks, cell, shape, corner, fwhm, asked), window)
    elif filters:
        if layout is None:
            raise SnapcubeError("--filters needs --layout: a cell such as 4x4, or a file of filter numbers")
        whole = shape if window and shape != window[2:] else None
        camera = building.from_filters(
            filters, layout, window[2:] if window else shape, asked, Bands.parse(filter_range, None)
        )
        camera = building.with_sensor(camera, replace(camera.sensor, crop=window, resolution=whole))
        if share := blocked_share(filters, camera.wavelengths, Bands.parse(filter_range, None).span):
            typer.echo(
                f"{share:.0%} of the light that these filters pass lies outside the bands, and is taken to be blocked; "
                "if it is not, widen --wavelengths"
            )
    elif generate:
        if generate != Design.APERTURE and (step or direction):
            raise SnapcubeError(f"a {generate} camera has no --step and no --direction")
        step = building.DEFAULT_STEP if step is None else step
        camera = building.generated(
            generate, shape or (256, 256), asked, step, str(direction or "right"), abs(seed or 0)
        )
    elif sweep:
        sensor = corrections.sensor()
        camera = building.from_sweep(Photograph.read_sweep(sweep, flat, window, sensor, asked.count), asked)
    else:
        assert photo
        sensor = corrections.sensor()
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
    if not (photo or sweep):
        camera = corrections.applied(recording.flat_fielded(camera) if flat_fielded else camera)
    sources = [calibration, photo, sweep, filters, wavelengths, flat, layout, filter_range, bad_pixels]
    darks = find_sources([dark]) if dark and number_or_file(dark) == dark else []
    protect(camera_files(path, camera), [*sources, *darks, *_lasers(laser or []).values()])
    written = camera.save(path, force)
    typer.echo(
        f"{camera.kind}: snapshots of {shape_text(camera.snapshot_shape)}, cubes of {shape_text(camera.cube_shape)}"
    )
    if (calibration or peaks) and camera.wavelengths is not None:
        typer.echo(f"bands at {', '.join(f'{nm:.0f}' for nm in camera.wavelengths)} nm")
    typer.echo(f"wrote {', '.join(map(str, written))}")


@app.command()
def check(
    path: Annotated[Path, typer.Argument(help="The camera file.", metavar="CAMERA")],
    frames: Annotated[list[Path], typer.Argument(help="Raw frames of ordinary scenes. One is enough.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the corrected camera here.")] = None,
    side: Annotated[
        Path | None, typer.Option(help="A side camera's picture of the first frame's scene.", metavar="PICTURE")
    ] = None,
    force: Force = False,
) -> None:
    """Look for a flipped, offset, rotated or magnified mask, a wrong step or direction, and saturation.

    Exits with 1 if it finds a mistake.
    """
    from dataclasses import replace

    from snapcube.calibration.check import check_camera
    from snapcube.calibration.conditions import with_side
    from snapcube.camera import Camera
    from snapcube.camera.writing import camera_files, check_camera_path
    from snapcube.files import read_frames, read_picture
    from snapcube.files.stored import naming
    from snapcube.reconstruction.jobs import find_sources

    camera, files = Camera.load(path), find_sources(list(map(str, frames)))
    inputs, picture = [*files, side, *camera.files], read_picture(side) if side else None
    if output:
        protect([output], inputs)
        check_camera_path(output, force)
    raw = list(
        islice((frame for file in files for frame in read_frames(file, None, camera.frame_shapes)), _MOST_FRAMES)
    )
    with naming(f"{path} with {frames[0]}{', ...' if frames[1:] else ''}"):
        report = check_camera(camera, raw)
    if report.camera and picture is not None:
        with naming(f"{files[0]} with {side}"):
            registered, place = with_side(report.camera, raw[0], picture)
        report = replace(report, camera=registered)
        typer.echo(place)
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
        typer.echo(f"{path} {verdict}; {corrected}its mask explains {report.score:.0%} of {report.scored}")
        if output:
            protect(camera_files(output, report.camera), inputs)
            typer.echo(f"wrote {', '.join(map(str, report.camera.save(output, force)))}")
        elif report.mistakes:
            typer.echo("add -o corrected.toml to write the corrected camera")
    else:
        typer.echo(f"{path} fails, and cannot be corrected; is it the right mask, and the right crop?")
    raise typer.Exit(1 if report.mistakes else 0)


def _check_options(given: set[str]) -> None:
    sources = given & set(_OPTIONS_OF_SOURCE)
    if len(sources) != 1:
        raise SnapcubeError("give one of --calibration, --peaks, --photo, --sweep, --filters and --generate")
    source = sources.pop()
    if stray := given & set().union(*_OPTIONS_OF_SOURCE.values()) - _OPTIONS_OF_SOURCE[source]:
        option = min(stray).removeprefix("spectral_").replace("_", "-")
        raise SnapcubeError(f"--{option} does not go with --{source}")
    if {"laser", "direction"} <= given:
        raise SnapcubeError("--direction does not go with --laser, which measures it")


def _whole_numbers(option: str, text: str, example: str, least: int = 1) -> tuple[int, ...]:
    parts = re.split(r"\s*[x,]\s*", text.lower())
    alike = len(parts) == len(re.split("[x,]", example)) and all(map(str.isdecimal, parts))
    if not alike or min(map(int, parts[-2:])) < least:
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


class _Corrections(NamedTuple):
    """The sensor's options."""

    dark: str | None
    saturation: float | None
    bad_pixels: Path | None
    bit_depth: int | None

    def sensor(self) -> "Sensor":
        """For photographs, before there is a camera."""
        from dataclasses import replace

        from snapcube.camera.sensor import Sensor, read_mean_frame

        level = number_or_file(self.dark)
        return replace(self._limits(Sensor(), ()), dark=read_mean_frame(level) if isinstance(level, str) else level)

    def applied(self, camera: "Camera") -> "Camera":
        """The camera knows the size of frames that have no header."""
        from snapcube.calibration.building import with_sensor
        from snapcube.reconstruction.references import darkened

        camera = with_sensor(camera, self._limits(camera.sensor, camera.frame_shapes))
        return darkened(camera, number_or_file(self.dark))

    def _limits(self, sensor: "Sensor", shapes: "Shapes") -> "Sensor":
        from dataclasses import replace

        from snapcube.files import read_frame

        sensor = sensor if self.bit_depth is None else sensor.with_bit_depth(self.bit_depth)
        sensor = sensor if self.saturation is None else replace(sensor, saturation=self.saturation)
        return replace(sensor, bad_pixels=read_frame(self.bad_pixels, shapes)) if self.bad_pixels else sensor
