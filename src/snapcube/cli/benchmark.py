"""`benchmark quality`, `benchmark speed` and `benchmark ablation`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from snapcube.cli.common import (
    BitDepth,
    CameraFile,
    CameraOrToolbox,
    Device,
    Protocol,
    ReadNoise,
    Seed,
    ShotBits,
    output_option,
    progress_bar,
)
from snapcube.cli.guard import protect, training_files
from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    from snapcube.benchmarks.trials import Builder
    from snapcube.camera import Camera
    from snapcube.reports.tables import Table

app = typer.Typer(help="Compare methods on equal terms.", no_args_is_help=True)

Outputs = Annotated[
    list[Path] | None, output_option("Also write the table: .json, .csv, .md or .tex. May be repeated.")
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Methods = Annotated[
    list[str] | None, typer.Option("--method", help="A method to include, or your own as mine:Net. May be repeated.")
]
Weights = Annotated[list[Path] | None, typer.Option(help="Weights to include. May be repeated.")]
_SIZES = ("256x256", "333x517", "660x660", "1080x1920", "2704x3376")


@app.command()
def quality(
    data: Annotated[
        Path | None,
        typer.Argument(help="A folder of true cubes, or the field's TSA_simu_data. Without it, only trials."),
    ] = None,
    camera_file: CameraOrToolbox = None,
    methods: Methods = None,
    weights: Weights = None,
    results: Annotated[
        list[str] | None, typer.Option(help="Another tool's cubes: a folder or a stack. May be repeated.")
    ] = None,
    given: Annotated[
        Path | None, typer.Option("--snapshots", help="The folder from `simulate` that the results were made from.")
    ] = None,
    trials: Annotated[bool, typer.Option(help="Add generated scenes with sharp spectra and awkward light.")] = True,
    side: Annotated[
        bool, typer.Option("--side", help="Also score each method with the side camera's picture.")
    ] = False,
    protocol: Protocol = "float",
    shot_bits: ShotBits = None,
    read_noise: ReadNoise = 0.0,
    bit_depth: BitDepth = None,
    seed: Seed = 0,
    device: Device = "auto",
    outputs: Outputs = None,
    as_json: Json = False,
) -> None:
    """Score methods on simulated snapshots of each scene, and in trials. With none named, `auto` and `tv`."""
    from snapcube import Camera, Noise, Reconstructor
    from snapcube.benchmarks.contenders import contenders
    from snapcube.benchmarks.quality import quality_table, score_method, score_results
    from snapcube.benchmarks.snapshots import camera_for, check_snapshots, side_pictures, simulate_scenes
    from snapcube.benchmarks.trials import LEAST_SIDE

    _check(outputs)
    noise = Noise(shot_bits, read_noise, bit_depth)
    if data:
        camera = camera_for(data, camera_file)
    elif camera_file and trials and not (results or given or side or noise != Noise()):
        camera = Camera.load(camera_file)
    else:
        raise SnapcubeError(
            "give a folder of true cubes; the trials alone need --camera, and take no results, noise or --side"
        )
    protect(outputs or [], [data, given, *camera.files, *(weights or []), *(results or [])])
    names = methods or ([] if weights or results else ["auto", "tv"])
    ours = [
        (one.label, partial(Reconstructor, method=one.method, weights=one.weights, device=device, check=False))
        for one in contenders(names, weights or [])
    ]
    trials = trials and bool(ours) and min(camera.cube_shape[:2]) >= LEAST_SIDE
    if not data:
        if not trials:
            raise SnapcubeError(f"{camera_file}: the trials need at least {LEAST_SIDE} x {LEAST_SIDE} pixels")
        return _deliver(_tracked_trials(camera, ours), outputs, as_json)
    truths, snapshots = simulate_scenes(data, camera, noise, seed)
    if given:
        check_snapshots(given, snapshots)
    others = [score_results(source, truths, protocol, bool(given)) for source in results or []]
    built = [(label, build(camera)) for label, build in ours]
    ways = {"": None, " + side": side_pictures(truths, camera, noise, seed)} if side else {"": None}
    with progress_bar() as bar:
        entries = [
            score_method(label + way, reconstruct, truths, snapshots, protocol, pictures)
            for label, reconstruct in bar.track(built, description="Scoring")
            for way, pictures in ways.items()
        ]
    described = f"{camera_file.name if camera_file else 'mask.mat with a step of 2'} ({camera.kind})"
    table = quality_table(entries + others, described, protocol, noise)
    _deliver(replace(table, below=_tracked_trials(camera, ours)) if trials else table, outputs, as_json)


@app.command()
def speed(
    kind: Annotated[
        Literal["cassi", "filter-array", "mosaic"], typer.Option(help="The kind of camera.")
    ] = "filter-array",
    sizes: Annotated[list[str] | None, typer.Option("--size", metavar="ROWSxCOLUMNS", help="May be repeated.")] = None,
    methods: Methods = None,
    weights: Weights = None,
    limit: Annotated[float, typer.Option(help="Skip calls that would take more seconds than this.")] = 15,
    memory: Annotated[bool, typer.Option(help="Measure peak memory, in a fresh process each.")] = True,
    device: Device = "auto",
    outputs: Outputs = None,
    as_json: Json = False,
) -> None:
    """Time each method beside plainly run MG-S2MLPNet, from 256 x 256 to 2704 x 3376."""
    from snapcube.benchmarks.contenders import contenders
    from snapcube.benchmarks.speed import speed_table, time_methods

    _check(outputs)
    shapes = [_size(size) for size in sizes or _SIZES]
    protect(outputs or [], weights or [])
    timed = contenders(
        methods or ([] if weights else ["fast", "best", "s2mlp", "tv", "gap-tv", "twist"]), weights or []
    )
    with progress_bar() as bar:
        running = time_methods(kind, shapes, timed, device, limit, memory)
        timings = list(bar.track(running, len(shapes) * (len(timed) + 1), description="Timing"))
    _deliver(speed_table(timings, kind, device), outputs, as_json)


@app.command()
def ablation(
    data: Annotated[Path, typer.Argument(help="A folder of training cubes.")],
    camera_file: CameraFile,
    validation: Annotated[Path, typer.Option("--validation", "--val", help="A folder of cubes to score.")],
    steps: Annotated[int, typer.Option(help="For each run.")],
    recipe_name: Annotated[str, typer.Option("--recipe", help="A TOML file, or a shipped recipe's name.")] = "s2mlp",
    variations: Annotated[
        list[str] | None, typer.Option("--variation", help="May be repeated. By default, all.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each variation.")] = 2,
    runs: Annotated[Path, typer.Option(help="Where weights and checkpoints go.")] = Path("runs"),
    device: Device = "auto",
    outputs: Outputs = None,
    as_json: Json = False,
) -> None:
    """Train and score the paper's variations of MG-S2MLPNet at equal steps."""
    from snapcube import Camera
    from snapcube.benchmarks.ablation import VARIATIONS, ablate, ablation_table, weights_path
    from snapcube.training.held_out import read_split
    from snapcube.training.recipe import Recipe

    _check(outputs)
    camera, recipe = Camera.load(camera_file), Recipe.load(recipe_name).with_budget(steps, None)
    names = variations or list(VARIATIONS)
    trained = [weights_path(runs, name, steps, seed) for name in names for seed in range(seeds)]
    written = [*(outputs or []), *(file for path in trained for file in training_files(path))]
    protect(written, [data, validation, recipe_name, *camera.files])
    cubes, held_out = read_split(data, validation, camera)
    with progress_bar() as bar:
        running = ablate(cubes, held_out, camera, recipe, names, seeds, runs, device)
        outcomes = list(bar.track(running, len(names), description="Training"))
    _deliver(ablation_table(outcomes, f"{camera_file.name} ({camera.kind})", steps), outputs, as_json)


def _tracked_trials(camera: "Camera", methods: Sequence[tuple[str, "Builder"]]) -> "Table":
    from snapcube.benchmarks.trials import run_trials

    with progress_bar() as bar:
        return run_trials(camera, bar.track(methods, description="Trials"))


def _size(text: str) -> tuple[int, int]:
    from snapcube.files.stored import check_size

    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*[xX]\s*([1-9]\d*)\s*", text)):
        raise SnapcubeError(f"a size is ROWSxCOLUMNS, such as 256x256, not {text!r}")
    check_size((int(match[1]), int(match[2]), 28))
    return int(match[1]), int(match[2])


def _check(outputs: list[Path] | None) -> None:
    from snapcube.reports.tables import check_table_path

    for path in outputs or []:
        check_table_path(path)


def _deliver(table: "Table", outputs: list[Path] | None, as_json: bool) -> None:
    for path in outputs or []:
        table.save(path)
    if as_json:
        typer.echo(table.text(".json"), nl=False)
    else:
        table.show()
