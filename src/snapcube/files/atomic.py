"""Output that appears whole or not at all."""

import io
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from snapcube.errors import SnapcubeError

_HOST = f"{zlib.crc32(platform.node().encode()):x}"
_RUN = uuid.uuid4().hex[:8]  # tells this process from an earlier one with its number
_ABANDONED_SECONDS = 24 * 3600  # no file takes so long to write


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a hidden sibling with the same extension, which becomes `path` if the block succeeds.

    The block creates the file or folder itself, so it gets the usual permissions.
    """
    path = Path(path)
    temporary = path.parent / f".partial-{_HOST}-{os.getpid()}-{_RUN}{uuid.uuid4().hex[:8]}{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _clear_partials(path.parent.absolute())
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise SnapcubeError(f"{path}: cannot be written: {error.strerror or error}") from error
    except SnapcubeError as error:  # from a file inside the folder
        raise SnapcubeError(str(error).replace(str(temporary), str(path))) from error
    finally:
        _remove(temporary)


class Sink(io.FileIO):
    """A file that raises a failure to write only when its block ends. HDF5 can crash on one, and OpenEXR hide it."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest and not self.error:
            rest = rest[self._attempt(super().write, rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.error:
            raise self.error

    def _attempt(self, action: Callable[[Any], int], argument: Any) -> int:
        try:
            return action(argument)
        except OSError as error:
            self.error = self.error or error
            return 0


@lru_cache(4096)  # once a folder, not once a file
def _clear_partials(folder: Path) -> None:
    """Remove what killed runs left. A process on another computer may be alive, so its files get a day."""
    for partial in folder.glob(".partial-*"):
        if match := re.match(r"\.partial-(?:(\w+)-(\d+)-)?([0-9a-f]{12,16})\b", partial.name):
            with suppress(OSError):
                ended = match[1] == _HOST and _has_ended(int(match[2]), match[3])
                if ended or time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    _remove(partial)


def _has_ended(process: int, run: str) -> bool:
    from psutil import pid_exists

    return not run.startswith(_RUN) if process == os.getpid() else not pid_exists(process)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
