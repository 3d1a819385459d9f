"""`demo`."""

import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from snapcube.cli.common import output_option


def demo(
    folder: Annotated[Path, output_option("Where to put the results.")] = Path("snapcube-demo"),
    kind: Annotated[Literal["cassi", "filter-array"], typer.Option(help="The kind of camera.")] = "filter-array",
) -> None:
    """Generate a scene and a camera, take a snapshot, and reconstruct it."""
    import numpy as np

    from snapcube import Reconstructor, evaluate
    from snapcube.camera.generated import example_camera
    from snapcube.files import check_writable, write_frame
    from snapcube.physics.scenes import dead_leaves
    from snapcube.reports.figure import distinct_regions, overview
    from snapcube.reports.view import view

    picture, page = folder / "demo.png", folder / "demo.html"
    check_writable(picture, kind=None)
    camera = example_camera(kind, 256, 256)
    truth = dead_leaves(256, 256, np.asarray(camera.wavelengths), np.random.default_rng(2027))
    snapshot, reconstruct = camera.capture(truth), Reconstructor(camera)
    reconstruct(snapshot)  # to warm up
    start = time.perf_counter()
    cube = reconstruct(snapshot)
    milliseconds, scores = 1000 * (time.perf_counter() - start), evaluate(cube, truth)
    summary = (
        f"PSNR {scores.psnr:.1f} dB, SSIM {scores.ssim:.3f}, SAM {scores.sam:.1f} degrees, in {milliseconds:.0f} ms"
    )
    typer.echo(f"A generated scene through a {kind} camera, {cube.bands} bands from one frame:\n{summary}")

    camera.save(folder / "demo_camera.toml", overwrite=True)
    write_frame(folder / "demo_snapshot.npy", snapshot)
    truth.save(folder / "demo_truth.mat")
    cube.save(folder / "demo_cube.mat")
    overview(truth, snapshot, cube, picture, f"One {kind} frame, {cube.bands} bands: PSNR {scores.psnr:.1f} dB")
    view({"result": cube}, page, truth, region=distinct_regions(truth, 1)[0])
    typer.echo(f"Picture: {picture}\nOpen in a browser: {page}")
