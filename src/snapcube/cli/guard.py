"""No command writes over a file that it reads."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from snapcube.errors import SnapcubeError


def protect(outputs: Iterable[Path], inputs: Iterable[str | Path | None]) -> None:
    """Refuse outputs that would replace any file that an input is made of, under whatever name."""
    from snapcube.files import files_of, files_written

    at_risk = dict(_identified(file for output in outputs for file in files_written(output)))
    if not at_risk:
        return
    for source in filter(None, inputs):
        for identity, file in _identified(files_of(source)):
            if lost := at_risk.get(identity):
                role = "also an input" if lost == file == Path(source) else f"part of the input {source}"
                raise SnapcubeError(f"{lost}: is {role}, and would be lost; choose another output")


def training_files(weights: Path) -> list[Path]:
    """All that a training run writes."""
    return [weights.parent / f"{weights.stem}{suffix}" for suffix in (weights.suffix, ".checkpoint", ".log")]


def _identified(files: Iterable[Path]) -> Iterator[tuple[object, Path]]:
    """Those that exist, each with what links to it and other spellings of its name have in common."""
    for file in files:
        with suppress(OSError):
            real = Path(os.path.realpath(file))  # new/../x is x, once new has been made
            status = real.stat()
            yield (status.st_dev, status.st_ino) if status.st_ino else real, file  # some drives give only 0
