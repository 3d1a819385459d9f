"""What a batch has written in a folder: so that it can go on after a stop, and replaces no file but its own."""

import shutil
from functools import cache
from pathlib import Path

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files import check_writable, files_of, files_written, split_key
from snapcube.fingerprint import fingerprint
from snapcube.reconstruction.jobs import Job

State = tuple[int, int] | None  # a file's size and time of change, or None if it is missing


class Journal:
    """A file of digests, each of which states one of two things.

    - This file, in this state, was made from that frame. A later run may then replace it.
    - This cube's files were made from that frame in that state, with those settings. A later run then skips it.

    A cube is noted before it takes its name, so a run may be killed at any point.
    """

    def __init__(self, folder: Path, settings: object) -> None:
        self.path, self._settings = folder / ".snapcube-done", fingerprint(settings)
        self._notes = set(self.path.read_text("latin-1").split()) if self.path.exists() else set()
        # Both are taken once, before any frame is read, so that a change during the run is never missed.
        self._frame, self._before = cache(_frame), cache(_states)

    def done(self, job: Job) -> bool:
        return self._done_note(job, self._before(job.output)) in self._notes

    def foreign(self, job: Job) -> list[Path]:
        """The files in the job's way that were not made from its frame, or have changed since."""
        states = self._before(job.output).items()
        return [file for file, state in states if state and self._own_note(job, file, state) not in self._notes]

    def save(self, job: Job, cube: Cube) -> None:
        """Write the cube in a hidden folder, note it, and move it to its place."""
        check_writable(job.output)
        staged = job.output.with_name(f".snapcube-{fingerprint(job.output.name)[:12]}") / job.output.name
        shutil.rmtree(staged.parent, ignore_errors=True)  # what a killed run left
        try:
            cube.save(staged)
            states = _states(staged)
            if _states(job.output) != self._before(job.output):
                raise SnapcubeError(f"{job.output}: changed during this run, so it is kept")
            self._note(self._done_note(job, states), *(self._own_note(job, *item) for item in states.items()))
            if len(states) > 1:  # an old header must never describe new data
                job.output.unlink(missing_ok=True)
            for file in sorted(states, key=staged.__eq__):  # a header appears after its data
                file.replace(job.output.with_name(file.name))
        except SnapcubeError as error:
            raise SnapcubeError(str(error).replace(str(staged.parent), str(job.output.parent))) from error
        except OSError as error:
            raise SnapcubeError(f"{job.output}: cannot be written: {error.strerror}") from error
        finally:
            shutil.rmtree(staged.parent, ignore_errors=True)

    def _note(self, *notes: str) -> None:
        with self.path.open("a") as file:
            file.write(f"\n{' '.join(notes)}")  # a full disk may have cut the line before

    def _own_note(self, job: Job, file: Path, state: State) -> str:
        return fingerprint(repr((self._frame(job.source)[0], job.page, file.name, state)))

    def _done_note(self, job: Job, states: dict[Path, State]) -> str:
        made = [(file.name, state) for file, state in states.items()]
        inputs = self._frame(job.source), job.side and self._frame(job.side)
        return fingerprint(repr((self._settings, inputs, job.page, made)))


def _frame(source: str) -> tuple[object, object]:
    """Which frame a source is, however it is named, and the state of its files."""
    files = sorted(file.resolve() for file in files_of(source))
    return (list(map(str, files)), split_key(source)[1]), list(map(_state, files))


def _states(output: Path) -> dict[Path, State]:
    return {file: _state(file) for file in files_written(output)}


def _state(file: Path) -> State:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
