"""Reading a camera file."""

import tomllib
from pathlib import Path

from snapcube.camera.camera import Camera
from snapcube.files import read_mask
from snapcube.files.stored import naming


def read_camera(path: str | Path) -> Camera:
    path = Path(path)
    with naming(path):
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        mask = read_mask(path.parent / settings["mask"])
        if settings["kind"] == "cassi":
            return Camera.cassi(mask, settings["step"], settings.get("wavelengths"), settings.get("bands"))
        return Camera.filter_array(mask, settings.get("wavelengths"))
