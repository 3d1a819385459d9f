"""Show cubes in the form that the output's extension names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from snapcube.cube import Cube
from snapcube.errors import SnapcubeError
from snapcube.files import check_writable
from snapcube.metrics import Region
from snapcube.reports.comparison import compare
from snapcube.reports.page import write_page

SUFFIXES = (".html", ".png", ".pdf")


def view(
    cubes: Mapping[str, Cube],
    output: str | Path,
    truth: Cube | None = None,
    *,
    bands: Sequence[float] | None = None,
    region: tuple[int, int, int, int] | None = None,
    protocol: str = "float",
    peak: float | None = None,
) -> None:
    """Write an interactive page (.html) or a figure for a paper (.png, .pdf) of named cubes of one scene.

    Errors and scores are against the truth, or else against the first cube. `bands` are in nm, or numbers from 0 for
    cubes without wavelengths. `region` is top, left, height and width in pixels. `peak` is the full scale for scores:
    by default 1, or the reference's maximum if that is in counts.
    """
    output = Path(output)
    if output.suffix.lower() not in SUFFIXES:
        raise SnapcubeError(f"{output}: cannot write a view with this extension; use one of {' '.join(SUFFIXES)}")
    check_writable(output, kind=None)
    comparison = compare(cubes, truth, protocol, peak)
    chosen = [] if bands is None else [comparison.nearest_band(position) for position in bands]
    area = None if region is None else Region.inside(comparison.reference.data.shape, region)
    if output.suffix.lower() == ".html":
        write_page(comparison, output, chosen[0] if chosen else None, area)
    else:
        from snapcube.reports.figure import paper_figure, save

        save(paper_figure(comparison, chosen, area), output)
