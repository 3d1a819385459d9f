"""Which frames a batch has, and where each one's cube goes."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from snapcube.errors import SnapcubeError
from snapcube.files import FRAME_SUFFIXES, count_frames, files_of, natural_key, raw, split_key
from snapcube.files.folders import entries


@dataclass(frozen=True)
class Job:
    source: str  # a file, perhaps with its :key
    page: int | None  # None for a file of one frame
    output: Path
    side: str | None = None  # its side picture

    def __str__(self) -> str:
        return self.source if self.page is None else f"{self.source}, page {self.page + 1}"


def find_sources(patterns: Sequence[str], what: str = "frames") -> list[str]:
    """The files that files, folders and globs stand for. Each comes once, and an ENVI pair as its header."""
    sources: dict[tuple[frozenset[Path], str], str] = {}
    for pattern in patterns:
        if not (found := _matches(pattern)):
            raise SnapcubeError(f"{pattern}: no {what} found")
        for source in found:
            path, key = split_key(source)
            same = frozenset(map(_absolute, files_of(source))), key
            if same not in sources or path.suffix.lower() == ".hdr":
                sources[same] = source
    return list(sources.values())


def _matches(pattern: str) -> list[str]:
    path, key = split_key(pattern)
    if path.is_dir():
        return [str(file) for file in entries(path) if file.suffix.lower() in FRAME_SUFFIXES or _is_raw_frame(file)]
    if path.exists() or glob.escape(str(path)) == str(path):
        return [pattern if raw.data_of(path) == path else str(raw.data_of(path))]
    names = sorted(glob.glob(str(path), recursive=True), key=natural_key)  # noqa: PTH207
    return [source for name in names for source in _matches(f"{name}:{key}" if key else name)]


def _is_raw_frame(file: Path) -> bool:
    return file.suffix.lower() == ".raw" and raw.is_raw(file)


def plan(sources: Sequence[str], folder: Path, suffix: str) -> list[Job]:
    """One job per frame. Outputs keep their files' names and subfolders, with a number for each page.

    Where several arrays of one file are asked for, their keys tell them apart.
    """
    paths = [_absolute(split_key(source)[0]) for source in sources]
    below, asked = subfolders({path.parent for path in paths}), Counter(paths)
    jobs: dict[Path, Job] = {}
    for source, path in zip(sources, paths, strict=True):
        count, key = 1, split_key(source)[1]
        with suppress(SnapcubeError):  # it is reported when its turn comes
            count = count_frames(source)
        stem = folder.joinpath(*below[path.parent], f"{path.stem}_{key}" if key and asked[path] > 1 else path.stem)
        for page in [None] if count == 1 else range(count):
            job = Job(source, page, Path(f"{stem}{'' if page is None else f'_{page + 1:05}'}{suffix}"))
            if (first := jobs.setdefault(job.output, job)) is not job:
                raise SnapcubeError(f"{first} and {job} would both be written to {job.output}; reconstruct them apart")
    return list(jobs.values())


def with_pictures(jobs: Sequence[Job], pictures: Sequence[str]) -> list[Job]:
    """Each job with its side picture: the one of its name if all have a namesake, and else in order."""
    by_name = {split_key(picture)[0].stem: picture for picture in pictures}
    names = [split_key(job.source)[0].stem for job in jobs]
    if len(by_name) == len(pictures) and len(set(names)) == len(names) and set(names) <= set(by_name):
        pictures = [by_name[name] for name in names]
    elif len(pictures) != len(jobs):
        raise SnapcubeError(
            f"{len(jobs)} frames have {len(pictures)} side pictures; give one for each, named alike or in order"
        )
    return [replace(job, side=picture) for job, picture in zip(jobs, pictures, strict=True)]


def subfolders(folders: Collection[PurePath]) -> dict[PurePath, tuple[str, ...]]:
    """Each folder's path below the one that holds them all. On several drives, it starts with the drive's name."""
    some = next(iter(folders))
    for root in some, *some.parents:
        if all(folder.is_relative_to(root) for folder in folders):
            return {folder: folder.relative_to(root).parts for folder in folders}
    return {folder: (re.sub(r"\W+", "_", folder.anchor).strip("_"), *folder.parts[1:]) for folder in folders}


def _absolute(path: Path) -> Path:
    """Without `..`, which would lead out of the output folder. Links keep their own names."""
    return Path(os.path.abspath(path))  # noqa: PTH100
