"""Many frames through one reconstructor: overlapped with reading and writing, and able to go on after a stop."""

import glob
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files import FRAME_SUFFIXES, count_frames, natural_key, read_frames, split_key
from snapcube.files.folders import entries
from snapcube.fingerprint import fingerprint


@dataclass(frozen=True)
class Job:
    source: str  # a file, perhaps with its :key
    page: int | None  # None for a file of one frame
    output: Path

    def __str__(self) -> str:
        return self.source if self.page is None else f"{self.source}, page {self.page + 1}"


def find_sources(patterns: Sequence[str]) -> list[str]:
    """The files that files, folders and globs stand for, each once."""
    sources = []
    for pattern in patterns:
        path = split_key(pattern)[0]
        if path.is_dir():
            found = [str(file) for file in entries(path) if file.suffix.lower() in FRAME_SUFFIXES]
        elif not path.exists() and glob.escape(pattern) != pattern:
            found = sorted(glob.glob(pattern, recursive=True), key=natural_key)  # noqa: PTH207
        else:
            found = [pattern]
        if not found:
            raise SnapcubeError(f"{pattern}: no frames found")
        sources += found
    return list(dict.fromkeys(sources))


def plan(sources: Sequence[str], folder: Path, suffix: str) -> list[Job]:
    """One job per frame. Outputs keep their files' names and subfolders, with a number for each page."""
    paths = [split_key(source)[0].absolute() for source in sources]
    root, jobs = os.path.commonpath([path.parent for path in paths]), []
    for source, path in zip(sources, paths, strict=True):
        count, key = 1, split_key(source)[1]
        with suppress(SnapcubeError):  # it is reported when its turn comes
            count = count_frames(source)
        stem = folder / path.parent.relative_to(root) / (f"{path.stem}_{key}" if key else path.stem)
        if count == 1:
            jobs.append(Job(source, None, Path(f"{stem}{suffix}")))
        else:
            jobs += [Job(source, page, Path(f"{stem}_{page + 1:05}{suffix}")) for page in range(count)]
    clashes = [output for output, count in Counter(job.output for job in jobs).items() if count > 1]
    if clashes:
        first, second, *_ = (job for job in jobs if job.output == clashes[0])
        raise SnapcubeError(f"{first} and {second} would both be written to {clashes[0]}; reconstruct them apart")
    return jobs


class Journal:
    """Records which outputs are finished. One counts only while it, its frame's file and the settings are unchanged."""

    def __init__(self, folder: Path, settings: object) -> None:
        self.path, self.settings = folder / ".snapcube-done", fingerprint(settings)
        self.finished = set(self.path.read_text().split()) if self.path.exists() else set()

    def __contains__(self, job: Job) -> bool:
        try:
            return self._stamp(job) in self.finished
        except OSError:
            return False

    def add(self, job: Job) -> None:
        with self.path.open("a") as file:
            file.write(f"{self._stamp(job)}\n")

    def _stamp(self, job: Job) -> str:
        path, key = split_key(job.source)
        states = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in (path, job.output)]
        return fingerprint((self.settings, str(path.resolve()), key, job.page, states))


def stream(
    jobs: Sequence[Job], reconstruct: Callable[[np.ndarray], Cube], journal: Journal
) -> Iterator[SnapcubeError | None]:
    """Do the jobs in order, and yield each one's error or None. At most two frames and two cubes are held at once."""

    def write(job: Job, cube: Cube) -> None:
        cube.save(job.output)
        journal.add(job)

    frames = _frames(jobs)
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        reading, writing = reader.submit(next, frames, None), None
        for job in jobs:
            outcome: Cube | np.ndarray | SnapcubeError | None = reading.result()
            reading = reader.submit(next, frames, None)
            if isinstance(outcome, np.ndarray):
                try:
                    outcome = reconstruct(outcome)
                except SnapcubeError as error:
                    outcome = SnapcubeError(f"{job}: {error}")
            if writing:
                yield _error_of(writing)
            writing = writer.submit(write, job, outcome) if isinstance(outcome, Cube) else None
            if isinstance(outcome, SnapcubeError):
                yield outcome
        if writing:
            yield _error_of(writing)


def _frames(jobs: Sequence[Job]) -> Iterator[np.ndarray | SnapcubeError]:
    for source, group in groupby(jobs, attrgetter("source")):
        wanted = [job.page or 0 for job in group]
        pages = read_frames(source, wanted)
        for _ in wanted:
            try:
                yield next(pages)
            except SnapcubeError as error:
                yield error
            except StopIteration:
                yield SnapcubeError(f"{source}: can no longer be read")


def _error_of(writing: Future) -> SnapcubeError | None:
    try:
        writing.result()
    except SnapcubeError as error:
        return error
    return None
