"""Every method's time and memory beside the baseline's, interleaved in one run."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from multiprocessing import get_context
from statistics import median

import numpy as np
import psutil
import torch
import torch.nn.functional as F

from snapcube.benchmarks.contenders import Contender
from snapcube.benchmarks.cost import multiply_adds, parameters
from snapcube.camera import Camera
from snapcube.camera.generated import DEFAULT_SPAN, example_camera, generated_camera
from snapcube.cube import Cube
from snapcube.methods.catalogue import build_network
from snapcube.methods.weights import Weights
from snapcube.physics.measurement import Measurement, exposure_of
from snapcube.physics.scenes import dead_leaves
from snapcube.physics.tensors import as_batch
from snapcube.reconstruction.devices import pick_device
from snapcube.reconstruction.reconstructor import Reconstructor
from snapcube.reports.tables import Table, figure

Size = tuple[int, int]
_BASELINE = Contender("baseline", "baseline")
_BASELINE_BYTES_PER_PIXEL = 6000
_ROUNDS, _ROUNDS_SECONDS = 7, 10  # per method and size: fewer rounds where they would take longer than this


@dataclass
class Timing:
    size: Size
    method: str
    seconds: float | None = None  # None if skipped
    speedup: float | None = None  # over the baseline
    peak_bytes: int | None = None
    parameters: int | None = None
    multiply_adds: int | None = None
    share_of_rate: float | None = None


def time_methods(
    kind: str, sizes: Sequence[Size], contenders: Sequence[Contender], device: str, limit: float, memory: bool
) -> Iterator[Timing]:
    """Skips a method where, going by the smaller sizes, one call would take more than `limit` seconds."""
    methods = {contender.label: contender for contender in (_BASELINE, *contenders)}
    rate, pace = convolution_rate(device), dict.fromkeys(methods, 0.0)  # seconds a pixel
    for size in sorted(sizes, key=np.prod):
        camera, pixels = _camera(kind, size), size[0] * size[1]
        snapshot, timings = _snapshot(camera), {method: Timing(size, method) for method in pace}
        fits = pixels * _BASELINE_BYTES_PER_PIXEL < psutil.virtual_memory().available / 2
        calls = {
            label: _call(contender, camera, snapshot, device)
            for label, contender in methods.items()
            if pace[label] * pixels <= limit and (fits or contender != _BASELINE)
        }
        for method, (call, count) in calls.items():
            if count:
                timings[method].parameters, timings[method].multiply_adds = count, multiply_adds(call)
        for method, seconds in _interleaved({method: call for method, (call, _) in calls.items()}).items():
            timing = timings[method]
            timing.seconds, pace[method] = seconds, seconds / pixels
            timing.speedup = timings["baseline"].seconds and timings["baseline"].seconds / seconds
            timing.share_of_rate = timing.multiply_adds and timing.multiply_adds / seconds / rate
            if memory:
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    timing.peak_bytes = fresh.submit(_peak_bytes, methods[method], camera, snapshot, device).result()
        yield from timings.values()


def speed_table(timings: Sequence[Timing], kind: str, device: str) -> Table:
    rows = [
        [
            "{} x {}".format(*t.size),
            t.method,
            figure(t.seconds, 1, 1e3) or "skipped",
            figure(t.speedup, 1),
            figure(t.seconds, 2, 1e6 / (t.size[0] * t.size[1])),
            figure(t.peak_bytes, 0, 1e-6),
            figure(t.parameters, 2, 1e-6),
            figure(t.multiply_adds, 1, 1e-9),
            figure(t.share_of_rate, 0, 100),
        ]
        for t in timings
    ]
    bands = _camera(kind, (8, 8)).bands
    conditions = {"kind": kind, "bands": bands, "device": str(pick_device(device)), "threads": torch.get_num_threads()}
    return Table(
        "A {kind} camera with {bands} bands, on {device} with {threads} threads.".format(**conditions),
        [
            "size",
            "method",
            "ms",
            "times the baseline",
            "us a pixel",
            "peak MB",
            "M parameters",
            "G multiply-adds",
            "% of convolution rate",
        ],
        rows,
        conditions | {"timings": [asdict(timing) for timing in timings]},
    )


def convolution_rate(device: str) -> float:
    """Multiply-adds a second in dense float32 3 x 3 convolutions."""
    maps, kernel = (
        torch.rand(shape, device=pick_device(device)).to(memory_format=torch.channels_last)
        for shape in ((1, 64, 128, 128), (64, 64, 3, 3))
    )
    seconds = min(_seconds(lambda: F.conv2d(maps, kernel, padding=1)[0, 0, 0, 0].item()) for _ in range(20))
    return 128 * 128 * kernel.numel() / seconds


def _camera(kind: str, size: Size) -> Camera:
    if kind == "mosaic":  # 4 x 4, with a band for each filter
        return generated_camera(kind, size, np.linspace(*DEFAULT_SPAN, 16))
    return example_camera(kind, *size)


def _snapshot(camera: Camera) -> np.ndarray:
    rows, columns, _ = camera.cube_shape
    scene = dead_leaves(256, 256, np.asarray(camera.wavelengths), np.random.default_rng(0)).data
    return camera.capture(Cube(scene[np.ix_(np.arange(rows) % 256, np.arange(columns) % 256)]))


def _call(
    contender: Contender, camera: Camera, snapshot: np.ndarray, device: str
) -> tuple[Callable[[], object], int | None]:
    """One reconstruction to time, and the method's parameter count. Untrained s2mlp takes as long as trained."""
    network = build_network("s2mlp", camera.kind, camera.bands, {})
    if contender != _BASELINE:
        weights = Weights.of(network, camera) if contender.method == "s2mlp" else contender.weights
        reconstruct = Reconstructor(camera, contender.method, weights, device)
        return partial(reconstruct, snapshot), parameters(reconstruct.pipeline.method)

    where, optics = pick_device(device), camera.optics()
    optics = optics.with_mask(optics.mask.expand(-1, camera.bands, -1, -1).contiguous()).to(where)
    frame = as_batch(snapshot).to(where)
    network.to(where, memory_format=torch.contiguous_format)  # type: ignore[call-overload]

    @torch.no_grad()
    def baseline() -> object:
        """MG-S2MLPNet run plainly: eager, float32, untiled, with its mask branch computed at each call."""
        exposure = exposure_of(frame)
        return network(network.prepare(optics, optics), Measurement(frame, 0 * exposure, None, exposure)).cpu()

    return baseline, parameters(network)


def _interleaved(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Median times. The methods take turns, so that the machine's drift touches all alike."""
    times: dict[str, list[float]] = {method: [] for method in calls}
    for _ in range(_ROUNDS):
        for method, call in calls.items():
            if sum(times[method]) < _ROUNDS_SECONDS:
                times[method].append(_seconds(call))
    return {method: median(seconds) for method, seconds in times.items()}


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _peak_bytes(method: Contender, camera: Camera, snapshot: np.ndarray, device: str) -> int:
    """The most memory that a fresh process holds while it sets up and reconstructs, PyTorch and the cube included."""
    process, peak = psutil.Process(), 0
    worker = threading.Thread(target=lambda: _call(method, camera, snapshot, device)[0]())
    worker.start()
    while worker.is_alive():
        peak = max(peak, process.memory_info().rss)
        worker.join(0.002)
    return peak
