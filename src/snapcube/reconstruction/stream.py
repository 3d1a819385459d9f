"""Many frames through one reconstructor, overlapped with reading and writing."""

import errno
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter

import numpy as np

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files import read_frames, read_picture
from snapcube.files.raw import Shapes
from snapcube.reconstruction.jobs import Job

Inputs = tuple[np.ndarray, np.ndarray | None]  # a frame and its side picture

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def stream(
    jobs: Sequence[Job],
    reconstruct: Callable[[np.ndarray, np.ndarray | None], Cube],
    save: Callable[[Job, Cube], None],
    shapes: Shapes = (),
) -> Iterator[SnapcubeError | None]:
    """Do the jobs in order, and yield each one's error or None. At most two frames and two cubes are held at once.

    The jobs after one that finds the disk full are not tried. `shapes` are for frames with no header.
    """
    frames = _frames(jobs, shapes)
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        reading, writing = reader.submit(next, frames, None), None
        for job in jobs:
            outcome: Cube | Inputs | SnapcubeError | None = reading.result()
            reading = reader.submit(next, frames, None)
            if isinstance(outcome, tuple):
                try:
                    outcome = reconstruct(*outcome)
                except SnapcubeError as error:
                    outcome = SnapcubeError(f"{job}{f' with {job.side}' if job.side else ''}: {error}")
            if writing:
                yield (failure := _error_of(writing))
                if _disk_is_full(failure):
                    return
            writing = writer.submit(save, job, outcome) if isinstance(outcome, Cube) else None
            if isinstance(outcome, SnapcubeError):
                yield outcome
        if writing:
            yield _error_of(writing)


def _frames(jobs: Sequence[Job], shapes: Shapes) -> Iterator[Inputs | SnapcubeError]:
    for source, group in groupby(jobs, attrgetter("source")):
        wanted = list(group)
        pages = read_frames(source, [job.page or 0 for job in wanted], shapes)
        for job in wanted:
            try:
                yield next(pages), None if job.side is None else read_picture(job.side)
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


def _disk_is_full(error: BaseException | None) -> bool:
    return error is not None and (getattr(error, "errno", None) in _DISK_FAULTS or _disk_is_full(error.__cause__))
