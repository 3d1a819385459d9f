"""Writing a commented camera file, with its arrays beside it."""

import json
import textwrap
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from snapcube.camera.file import FORMAT
from snapcube.camera.masks import repeating_cell
from snapcube.camera.model import CameraModel
from snapcube.camera.side import SideCamera
from snapcube.errors import SnapcubeError
from snapcube.files import atomic_path, check_writable
from snapcube.files.stored import shape_text, variables

_COMMENTS = {
    "mask": "Transmissions from 0 to 1, as the sensor sees them.",
    "filters": "Transmissions: one row per filter, one column per band.",
    "size": "The mask repeats over this many rows and columns.",
    "step": "Pixels from each band to the next.",
    "shifts": "How many pixels each band is moved.",
    "direction": "Where the prism moves later bands: right, left, down or up.",
    "bands": "The wavelengths are unknown. If you learn them, list them in nm as wavelengths = [...].",
    "wavelengths": "Of each band, in nm.",
    "sensitivity": "What the sensor records of each band.",
    "crop": "The snapshot within a raw frame: top, left, rows, columns.",
    "dark": "Raw counts without light.",
    "saturation": "Raw values from here up are not trusted.",
    "bad_pixels": "A map, not zero where a pixel is never trusted.",
    "beyond": "The filters' responses in bands outside the cube's range, whose light is modelled too.",
    "gain": "A map, by which each pixel is multiplied after the dark is taken off.",
    "resolution": "Rows and columns of the whole sensor.",
    "region": "The part of the sensor that is read out: top, left, rows, columns.",
    "responses": "Of the side camera: one row per channel, one column per band.",
    "transform": "From a cube's (column, row, 1) to the side picture's column and row.",
    "shot_bits": "The brightest pixel holds 2 ** shot_bits electrons.",
    "read": "Gaussian noise, as a share of the frame's mean.",
    "bit_depth": "The converter's bits.",
}
_LAYOUT_COMMENT = "Which filter each pixel has, counted from 0."


def write_camera(path: Path, camera: CameraModel, overwrite: bool) -> list[Path]:
    """Write all the files or none, and return their paths."""
    check_camera_path(path, overwrite)
    comments = _COMMENTS | ({} if camera.filters is None else {"mask": _LAYOUT_COMMENT})
    lines = [
        f"# A camera for snapcube. Snapshots are {shape_text(camera.snapshot_shape)}; paths are relative to this file."
    ]
    arrays = {}
    for table, values in _tables(camera).items():
        given = {key: value for key, value in values.items() if value is not None}
        lines += ["", f"[{table}]"] if table and given else []
        for key, value in given.items():
            if _is_map(value):
                beside = _beside(path, key)
                _check_free(beside, overwrite)
                arrays[beside], value = variables(key, value, None), beside.name
            lines += ["", f"# {comments[key]}"] if key in comments else []
            lines.append(f"{key} = {_toml(value)}")
    with ExitStack() as files:  # the camera file, entered first, appears last
        files.enter_context(atomic_path(path)).write_text("\n".join(lines) + "\n", encoding="utf-8")
        for beside, named in arrays.items():
            np.savez(files.enter_context(atomic_path(beside)), **named)  # type: ignore[arg-type]
    return [path, *arrays]


def camera_files(path: Path, camera: CameraModel) -> list[Path]:
    """The files that `write_camera` would write."""
    keys = [key for values in _tables(camera).values() for key, value in values.items() if _is_map(value)]
    return [path, *(_beside(path, key) for key in keys)]


def _beside(path: Path, key: str) -> Path:
    return path.with_name(f"{path.stem}_{key}.npz")


def _is_map(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 1


def check_camera_path(path: Path, overwrite: bool) -> None:
    """Refuse a camera file that cannot be written, before any work is done."""
    if path.suffix.lower() != ".toml":
        raise SnapcubeError(f"{path}: a camera file's name ends in .toml")
    _check_free(path, overwrite)


def _check_free(path: Path, overwrite: bool) -> None:
    check_writable(path, None)
    if path.exists() and not overwrite:
        raise SnapcubeError(f"{path}: already exists; choose another name, or allow it to be overwritten")


def _tables(camera: CameraModel) -> dict[str, dict[str, Any]]:
    values: dict[str, Any] = {"format": FORMAT, "kind": camera.kind, "mask": camera.mask, "filters": camera.filters}
    if camera.filters is not None and (cell := repeating_cell(camera.mask)) is not None:
        values |= {"mask": cell.tolist(), "size": camera.mask.shape}
    if camera.physics.disperses:
        values["mask"] = camera.mask[..., 0] if camera.mask.shape[2] == 1 else camera.mask
        values |= {"shifts": camera.shifts} if camera.step is None else {"step": camera.step}
        values["direction"] = camera.direction
    values |= {"bands": camera.bands} if camera.wavelengths is None else {"wavelengths": camera.wavelengths}
    values |= {"sensitivity": camera.sensitivity, "beyond": camera.beyond}
    side = {key: value for key, value in vars(camera.side or SideCamera()).items() if value is not None}
    noise = asdict(camera.noise) if camera.noise else {}
    return {"": values, "sensor": vars(camera.sensor), "noise": noise, "side": {k: v.tolist() for k, v in side.items()}}


def _toml(value: Any) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    array = np.asarray(value)
    if array.ndim == 0:
        return str(array).removesuffix(".0")
    entries = ", ".join(map(_toml, array))
    rows = [f"{_toml(row)}," for row in array] if array.ndim > 1 else textwrap.wrap(f"{entries},", 100)
    return f"[{entries}]" if len(rows) == 1 else "\n  ".join(["[", *rows]) + "\n]"
