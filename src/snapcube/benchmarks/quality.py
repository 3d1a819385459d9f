"""Scores of our methods and of other tools' results, on the same scenes, camera and protocol."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median

from snapcube.benchmarks.cost import multiply_adds, parameters
from snapcube.camera import Camera
from snapcube.cube import Cube, read_cubes
from snapcube.errors import SnapcubeError
from snapcube.files import read_mask
from snapcube.files.stored import naming
from snapcube.metrics import Scores, evaluate
from snapcube.physics.noise import Noise
from snapcube.reconstruction.reconstructor import Reconstructor
from snapcube.reports.tables import Table, figure


@dataclass(frozen=True)
class Entry:
    name: str
    scores: dict[str, Scores]
    parameters: int | None = None
    multiply_adds: int | None = None
    seconds: float | None = None

    def mean(self, score: str) -> float:
        return fmean(getattr(scores, score) for scores in self.scores.values())


def toolbox_camera(data: Path) -> Camera:
    """The CASSI camera that the field's TSA_simu_data folder implies: its mask.mat, 28 bands and a step of 2."""
    if not (data / "mask.mat").exists():
        raise SnapcubeError(f"{data}: has no mask.mat as TSA_simu_data does, so give a camera file")
    with naming(data):
        return Camera.cassi(read_mask(data / "mask.mat"), step=2, wavelengths=_TOOLBOX_WAVELENGTHS)


_TOOLBOX_WAVELENGTHS = (
    *(453.5, 457.5, 462.0, 466.0, 471.5, 476.5, 481.5, 487.0, 492.5, 498.0, 504.0, 510.0, 516.0, 522.5),
    *(529.5, 536.5, 544.0, 551.5, 558.5, 567.5, 575.5, 584.5, 594.5, 604.0, 614.5, 625.0, 636.5, 648.0),
)


def score_method(
    name: str, reconstruct: Reconstructor, truths: Mapping[str, Cube], protocol: str, noise: Noise | None
) -> Entry:
    scores, seconds, count, work = {}, [], parameters(reconstruct.pipeline.method), None
    for seed, (scene, truth) in enumerate(truths.items()):
        snapshot = reconstruct.camera.capture(truth, noise, seed)
        if count and not work:
            work = multiply_adds(partial(reconstruct, snapshot))  # which also warms the network up
        start = time.perf_counter()
        cube = reconstruct(snapshot)
        seconds.append(time.perf_counter() - start)
        with naming(scene):
            scores[scene] = evaluate(cube, truth, protocol)
    return Entry(name, scores, count, work, median(seconds))


def score_results(source: str, truths: Mapping[str, Cube], protocol: str) -> Entry:
    """Another tool's cubes, paired with the scenes by name if all have a namesake, and else in natural order."""
    cubes = dict(read_cubes(source, next(iter(truths.values())).bands))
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
    return Entry(Path(source).name, scores)


def quality_table(entries: list[Entry], camera: str, protocol: str, noise: Noise | None) -> Table:
    """The paper's layout: a row of PSNR and one of SSIM for each method, and a column for each scene."""
    rows = []
    for entry in entries:
        extras = [
            figure(entry.mean("sam"), 2),
            figure(entry.parameters, 2, 1e-6),
            figure(entry.multiply_adds, 2, 1e-9),
            figure(entry.seconds, 0, 1e3),
        ]
        for score, digits in (("psnr", 2), ("ssim", 3)):
            values = [*(getattr(scores, score) for scores in entry.scores.values()), entry.mean(score)]
            rows.append([entry.name, score.upper(), *(figure(value, digits) for value in values), *extras])
            extras = [""] * len(extras)
    methods = [
        {
            "name": entry.name,
            "seconds": entry.seconds,
            "parameters": entry.parameters,
            "multiply_adds": entry.multiply_adds,
        }
        | {score: entry.mean(score) for score in ("psnr", "ssim", "sam")}
        | {"scenes": {scene: {"psnr": s.psnr, "ssim": s.ssim, "sam": s.sam} for scene, s in entry.scores.items()}}
        for entry in entries
    ]
    return Table(
        f"Camera: {camera}. Protocol: {protocol}. {noise or 'No noise'}.",
        ["method", "score", *entries[0].scores, "average", "SAM", "M parameters", "G multiply-adds", "ms"],
        rows,
        {"camera": camera, "protocol": protocol, "noise": noise and vars(noise), "methods": methods},
    )
