"""Scores of our methods and of other tools' results, on the same scenes and by the same protocol."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median

import numpy as np

from snapcube.benchmarks.cost import multiply_adds, parameters
from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files.stored import naming
from snapcube.metrics import Scores, evaluate
from snapcube.physics.noise import Noise
from snapcube.reconstruction.reconstructor import Reconstructor
from snapcube.reports.tables import Table, figure
from snapcube.training.held_out import read_scenes

_SNAPSHOTS = {"simulated": "these", "declared": "these, as declared", "unknown": "unknown"}


@dataclass(frozen=True)
class Entry:
    name: str
    scores: dict[str, Scores]
    parameters: int | None = None
    multiply_adds: int | None = None
    seconds: float | None = None
    snapshots: str = "simulated"  # what it was made from: a key of _SNAPSHOTS

    def mean(self, score: str) -> float:
        return fmean(getattr(scores, score) for scores in self.scores.values())


def score_method(
    name: str,
    reconstruct: Reconstructor,
    truths: Mapping[str, Cube],
    snapshots: Mapping[str, np.ndarray],
    protocol: str,
    pictures: Mapping[str, np.ndarray] | None = None,
) -> Entry:
    """With a side camera's `pictures`, if there are any."""
    scores, seconds, count, work = {}, [], parameters(reconstruct.pipeline.method), None
    for scene, snapshot in snapshots.items():
        run = partial(reconstruct, snapshot, side=pictures[scene] if pictures else None)
        with naming(scene):
            if count and not work:
                work = multiply_adds(run)  # which also warms the network up
            start = time.perf_counter()
            cube = run()
            seconds.append(time.perf_counter() - start)
            scores[scene] = evaluate(cube, truths[scene], protocol)
    return Entry(name, scores, count, work, median(seconds))


def score_results(source: str, truths: Mapping[str, Cube], protocol: str, declared: bool) -> Entry:
    """Another tool's cubes, paired with the scenes by name if all have a namesake, and else in natural order.

    `declared` is the user's word that they were made from the benchmark's snapshots, which a cube cannot show.
    """
    cubes = dict(read_scenes(source, next(iter(truths.values())).bands))
    by_stem = {Path(name).name: cube for name, cube in cubes.items()}
    if all(Path(scene).name in by_stem for scene in truths) and len(by_stem) == len(cubes):
        paired = [by_stem[Path(scene).name] for scene in truths]
    elif len(cubes) == len(truths):
        paired = list(cubes.values())
    else:
        raise SnapcubeError(f"{source}: holds {len(cubes)} cubes, but there are {len(truths)} scenes")
    scores = {}
    for (scene, truth), cube in zip(truths.items(), paired, strict=True):
        with naming(f"{source}, for {scene}"):
            scores[scene] = evaluate(cube, truth, protocol)
    return Entry(Path(source).name, scores, snapshots="declared" if declared else "unknown")


def quality_table(entries: list[Entry], camera: str, protocol: str, noise: Noise) -> Table:
    """The paper's layout: rows of PSNR, SAM and SSIM for each method, and a column for each scene.

    Beside other tools' results, a last column says what each row was made from.
    """
    sources, rows = {entry.snapshots for entry in entries}, []
    mixed, noisy = sources != {"simulated"}, noise != Noise()
    for entry in entries:
        extras = [
            figure(entry.parameters, 2, 1e-6),
            figure(entry.multiply_adds, 2, 1e-9),
            figure(entry.seconds, 0, 1e3),
            *([_SNAPSHOTS[entry.snapshots]] if mixed else []),
        ]
        for score, digits in (("psnr", 2), ("sam", 2), ("ssim", 3)):
            values = [*(getattr(scores, score) for scores in entry.scores.values()), entry.mean(score)]
            rows.append([entry.name, score.upper(), *(figure(value, digits) for value in values), *extras])
            extras = [""] * len(extras)
    recorded: object = vars(noise) if noisy else None
    methods = [
        {
            "name": entry.name,
            "snapshots": entry.snapshots,
            "noise": "unknown" if entry.snapshots == "unknown" else recorded,
            "seconds": entry.seconds,
            "parameters": entry.parameters,
            "multiply_adds": entry.multiply_adds,
        }
        | {score: entry.mean(score) for score in ("psnr", "ssim", "sam")}
        | {"scenes": {scene: {"psnr": s.psnr, "ssim": s.ssim, "sam": s.sam} for scene, s in entry.scores.items()}}
        for entry in entries
    ]
    conditions = f"Camera: {camera}. Protocol: {protocol}. {noise if noisy else 'No noise'}."
    if "unknown" in sources:
        recorded = "unknown"
        conditions = f"Protocol: {protocol}. Rows whose snapshots are unknown may have had any camera and noise."
        if len(sources) > 1:
            conditions += f" The others: {camera}, {noise if noisy else 'no noise'}."
    costs = ["M parameters", "G multiply-adds", "ms"]
    return Table(
        conditions,
        ["method", "score", *entries[0].scores, "average", *costs, *(["snapshots"] if mixed else [])],
        rows,
        {"camera": camera, "protocol": protocol, "noise": recorded, "methods": methods},
    )
