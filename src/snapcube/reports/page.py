"""The viewer: one HTML file that holds its style, its script and the cubes."""

import base64
import json
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from snapcube.files import atomic_path
from snapcube.metrics import Region
from snapcube.reports import colour
from snapcube.reports.comparison import ERROR_COLOURS, Comparison
from snapcube.reports.packing import Packed, pack_all

# Joined into one module, in this order
_SCRIPTS = ("cubes", "pictures", "elements", "chart", "panels", "pointers", "keys", "selections", "viewer")


def write_page(comparison: Comparison, output: Path, band: int | None = None, region: Region | None = None) -> None:
    """The page opens on `band`, or else in colour, with `region` selected."""
    stride, packed = pack_all([cube.data for cube in comparison.cubes])
    scene = {**_describe(comparison, packed), "stride": stride, "band": band, "region": region}
    page = Template(_asset("viewer.html")).substitute(
        style=_asset("viewer.css"),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
        scene=json.dumps(scene, default=lambda array: array.tolist()).replace("<", r"\u003c"),  # names stay text
        levels=" ".join(base64.b64encode(cube.levels).decode() for cube in packed),
    )
    with atomic_path(output) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _describe(comparison: Comparison, packed: list[Packed]) -> dict[str, object]:
    from matplotlib import colormaps

    reference = comparison.reference
    return {
        "shape": reference.data.shape,
        "cubes": [
            {"name": name, "label": label, "offsets": cube.offsets, "steps": cube.steps}
            for name, label, cube in zip(comparison.names, comparison.labels, packed, strict=True)
        ],
        "axisLabel": comparison.axis_label,
        "positions": colour.band_positions(reference),
        "bandLabels": [comparison.band_label(band) for band in range(reference.bands)],
        "tints": colour.band_tints(reference),
        "trueColour": colour.is_true_colour(reference),
        "rgbWeights": colour.rgb_weights(reference),
        "white": colour.white_level(reference),
        "valueLimits": comparison.value_limits(),
        "errorLimits": comparison.error_limits(),
        "errorColours": colormaps[ERROR_COLOURS](np.arange(256), bytes=True)[:, :3],
        "scores": [asdict(scores) for scores in comparison.scores],
        "scoring": comparison.scoring,
    }


def _asset(name: str) -> str:
    return (files("snapcube.reports") / "assets" / name).read_text(encoding="utf-8")
