"""`evaluate` and `view`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from snapcube.cli.common import Protocol, output_option
from snapcube.cli.guard import protect
from snapcube.errors import SnapcubeError


def evaluate(
    cube: Annotated[str, typer.Argument(help="The cube to score.")],
    truth: Annotated[str, typer.Argument(help="The true cube, which is resampled to its wavelengths.")],
    protocol: Protocol = "float",
    peak: Annotated[float, typer.Option(help="The full scale of both cubes.")] = 1.0,
    camera: Annotated[Path | None, typer.Option(help="Gives its wavelengths to a cube that has none (.npy).")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
) -> None:
    """Score a cube: PSNR, SSIM and spectral angle."""
    from snapcube import metrics, read_cube
    from snapcube.files.stored import naming

    estimate, reference = read_cube(cube), read_cube(truth)
    if camera:
        from snapcube import Camera

        wavelengths = Camera.load(camera).wavelengths
        with naming(cube):
            estimate = estimate.resample(wavelengths)
    if estimate.wavelengths is None and reference.wavelengths is not None and estimate.bands != reference.bands:
        raise SnapcubeError(
            f"{cube}: has {estimate.bands} bands and no wavelengths, and the truth has {reference.bands}; "
            "give --camera, so that the truth can be resampled"
        )
    with naming(f"{cube} against {truth}"):
        scores = metrics.evaluate(estimate, reference, protocol, peak)
    if as_json:
        typer.echo(json.dumps(asdict(scores) | {"protocol": protocol}))
    else:
        typer.echo(f"PSNR {scores.psnr:.2f} dB, SSIM {scores.ssim:.4f}, SAM {scores.sam:.2f} degrees ({protocol})")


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
