"""`train`."""

from pathlib import Path
from typing import Annotated

import typer

from snapcube.cli.common import CameraFile, Device, Minutes, Steps, output_option, process_share, progress_bar
from snapcube.cli.guard import protect, training_files


def train(
    camera_file: CameraFile,
    data: Annotated[Path | None, typer.Argument(help="A folder of cubes. Without it, procedural scenes serve.")] = None,
    output: Annotated[Path, output_option("The weights to write. A checkpoint and a log go beside them.")] = Path(
        "weights.safetensors"
    ),
    recipe_name: Annotated[
        str | None, typer.Option("--recipe", help="A TOML file, or a shipped recipe's name.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(help="In place of the recipe's: fast, mosaic, s2mlp, or your own class as mine:Net.")
    ] = None,
    validation: Annotated[
        Path | None, typer.Option("--validation", "--val", help="A folder of cubes to score on the way.")
    ] = None,
    init: Annotated[
        str | None, typer.Option(help="Start from these weights, or from the shipped ones: `default` or `best`.")
    ] = None,
    teacher: Annotated[str | None, typer.Option(help="Distil these weights, or the shipped `best`.")] = None,
    steps: Steps = None,
    minutes: Minutes = None,
    device: Device = "auto",
) -> None:
    """Train a network. The same command goes on from its checkpoint after a stop."""
    from accelerate import PartialState

    from snapcube import Camera
    from snapcube.methods.weights import SHIPPED
    from snapcube.training import run
    from snapcube.training.held_out import read_split
    from snapcube.training.recipe import Recipe
    from snapcube.training.trainer import Trainer

    camera = Camera.load(camera_file)
    protect(training_files(output), [data, validation, init, teacher, recipe_name, *camera.files, *SHIPPED.iterdir()])
    given = Recipe.load(recipe_name).with_method(method) if recipe_name else None
    start = run.starting_weights(init, camera, given.method if given else method) if init else None
    recipe = given or run.default_recipe(
        camera, method or (start.method if start else camera.physics.subkind or "fast"), start
    )
    recipe = recipe.with_budget(steps, minutes)
    cubes, held_out = read_split(data, validation, camera)
    with progress_bar() as bar:
        task = bar.add_task("Training", total=1)

        def report(trainer: Trainer, entry: run.LogEntry | None) -> None:
            bar.update(task, completed=trainer.done, description=f"step {trainer.progress.step}")
            if entry:
                score = "" if entry.psnr is None else f", validation PSNR {entry.psnr:.2f} dB"
                print(f"step {entry.step}, {entry.seconds / 60:.1f} min: loss {entry.loss:.4g}{score}", flush=True)

        run.train(
            cubes,
            camera,
            recipe,
            output,
            validation=held_out,
            start=start,
            teacher=run.starting_weights(teacher, camera) if teacher else None,
            device=device,
            report=report,
        )
    PartialState().destroy_process_group()
    if process_share()[0] == 0:
        typer.echo(f"wrote {output}")
