"""`evaluate` and `view`."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapcube.cli.common import Protocol, output_option
from snapcube.cli.guard import protect
from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    from snapcube.cube import Cube

_SPECTRUM_SUFFIXES = (".csv", ".tsv", ".txt")


def evaluate(
    cube: Annotated[str, typer.Argument(help="The cube to score.")],
    truth: Annotated[str, typer.Argument(help="The true cube, or a spectrometer's spectrum (.csv, .tsv, .txt).")],
    region: Annotated[
        str | None, typer.Option(metavar="TOP,LEFT,ROWS,COLUMNS", help="Score only these pixels, counted from 0.")
    ] = None,
    protocol: Protocol = "float",
    peak: Annotated[float, typer.Option(help="The full scale of both cubes.")] = 1.0,
    camera: Annotated[Path | None, typer.Option(help="Gives its wavelengths to a cube that has none (.npy).")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
) -> None:
    """Score a cube against the truth (PSNR, SSIM, spectral angle), or its mean spectrum against a spectrometer's."""
    from snapcube import read_cube
    from snapcube.files.stored import naming

    area, estimate = None if region is None else _region(region), read_cube(cube)
    if camera:
        from snapcube import Camera

        wavelengths = Camera.load(camera).wavelengths
        with naming(cube):
            estimate = estimate.resample(wavelengths)
    if Path(truth).suffix.lower() in _SPECTRUM_SUFFIXES:
        scores, line = _against_spectrum(cube, estimate, truth, area)
    else:
        scores, line = _against_cube(cube, estimate, truth, area, protocol, peak)
    typer.echo(json.dumps(scores | ({"region": area} if area else {})) if as_json else line)


def _region(text: str) -> list[int]:
    if not re.fullmatch(r"\s*\d{1,9}(\s*,\s*\d{1,9}){3}\s*", text):
        raise SnapcubeError(f"a region is TOP,LEFT,ROWS,COLUMNS in whole pixels, such as 40,60,20,20, not {text!r}")
    return [int(number) for number in text.split(",")]


def _against_cube(
    name: str, cube: "Cube", truth: str, region: list[int] | None, protocol: str, peak: float
) -> tuple[dict[str, object], str]:
    from snapcube import metrics, read_cube
    from snapcube.files.stored import naming

    reference = read_cube(truth)
    if cube.wavelengths is None and reference.wavelengths is not None and cube.bands != reference.bands:
        raise SnapcubeError(
            f"{name}: has {cube.bands} bands and no wavelengths, and the truth has {reference.bands}; "
            "give --camera, so that the truth can be resampled"
        )
    with naming(f"{name} against {truth}"):
        scores = metrics.evaluate(cube, reference, protocol, peak, region)
    line = f"PSNR {scores.psnr:.2f} dB, SSIM {scores.ssim:.4f}, SAM {scores.sam:.2f} degrees ({protocol})"
    return asdict(scores) | {"protocol": protocol}, line


def _against_spectrum(name: str, cube: "Cube", path: str, region: list[int] | None) -> tuple[dict[str, object], str]:
    from snapcube.curves import read_spectrum
    from snapcube.files.stored import naming
    from snapcube.metrics import evaluate_spectrum

    spectrum, wavelengths = read_spectrum(path)
    if cube.wavelengths is None and wavelengths is not None and cube.bands != len(spectrum):
        raise SnapcubeError(
            f"{name}: has {cube.bands} bands and no wavelengths, and {path} has {len(spectrum)} values; "
            "give a --camera that lists the wavelengths"
        )
    with naming(f"{name} against {path}"):
        scores = evaluate_spectrum(cube, spectrum, wavelengths, region)
    bands = f"{len(scores.mean)} of {cube.bands} bands"
    if scores.wavelengths:
        bands += f", {min(scores.wavelengths):g} to {max(scores.wavelengths):g} nm"
    line = f"SAM {scores.sam:.2f} degrees, RMS error {scores.rmse:.4g} with the cube times {scores.scale:.4g} ({bands})"
    return asdict(scores), line


def view(
    cubes: Annotated[list[str], typer.Argument(help="One cube, or several of one scene.")],
    output: Annotated[Path, output_option("A page (.html) or a figure (.png, .pdf).")],
    truth: Annotated[str | None, typer.Option(help="The true cube: adds error maps and scores.")] = None,
    bands: Annotated[list[float] | None, typer.Option("--band", help="A band to show, in nm. May be repeated.")] = None,
    region: Annotated[
        tuple[int, int, int, int] | None, typer.Option(metavar="TOP LEFT HEIGHT WIDTH", help="Whose spectrum to show.")
    ] = None,
    protocol: Protocol = "float",
    peak: Annotated[float | None, typer.Option(help="The full scale for scores.")] = None,
) -> None:
    """Show cubes in a self-contained page, or in a figure for a paper."""
    from snapcube import read_cube
    from snapcube.reports.view import view

    if peak is not None and not peak > 0:
        raise SnapcubeError(f"the peak must be a positive number, not {peak:g}")
    protect([output], [*cubes, truth])
    names = [Path(cube).name for cube in cubes]
    named = dict(zip(names if len(set(names)) == len(names) else cubes, map(read_cube, cubes), strict=True))
    view(named, output, read_cube(truth) if truth else None, bands=bands, region=region, protocol=protocol, peak=peak)
    typer.echo(output)
