"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import sys

import typer

from snapcube.cli import benchmark, camera, demo, frames, results, simulate, train
from snapcube.cli.process import keep_working_memory
from snapcube.errors import SnapcubeError

app = typer.Typer(
    help="Hyperspectral cubes from snapshot spectral cameras.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    simulate.simulate,
    frames.reconstruct,
    results.evaluate,
    results.view,
    train.train,
    frames.export,
):
    app.command()(command)
app.add_typer(benchmark.app, name="benchmark")
app.add_typer(camera.app, name="camera")


def main(arguments: list[str] | None = None) -> None:
    # Searching PyTorch's own objects for garbage, as they load and again at exit, would take most of a second.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    keep_working_memory()
    try:
        app(arguments, prog_name="snapcube")
    except (SnapcubeError, OSError) as error:
        sys.exit(f"error: {error}")
