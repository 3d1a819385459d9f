"""Still pictures: the figure for a paper, and an overview of truth, snapshot and result."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from snapcube.cube import Cube
from snapcube.files import atomic_path
from snapcube.metrics import Region, Scores
from snapcube.reports.colour import band_positions, band_tints, highlight, to_srgb, white_level
from snapcube.reports.comparison import ERROR_COLOURS, Comparison, compare

_PAPER: dict = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # names stay text
}
_DARK: dict = {
    **_PAPER,
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), "#0e1116"),
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), "#97a1b0"),
    "text.color": "#e8ecf2",
    "axes.edgecolor": "#39414d",
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
}
_REGION_COLOURS = ("#ffc857", "#5cc8ff", "#ff7b9c")
_GRID = 12  # regions are chosen among this many cells a side
_SHOWN_BANDS = 4
_SHADES = 4096  # of a tinted band: enough that the darkest steps do not show
_LINE_COLOURS = 10  # in Matplotlib's cycle
_MARKERS = ".^sxDv+"
_LETTERS_PER_INCH = 13
_LEGEND_LINE = 0.18  # inches


@style.context(["default", _PAPER])
def paper_figure(comparison: Comparison, bands: Sequence[int] = (), region: Region | None = None) -> Figure:
    """A row of tinted bands for each cube and one of errors, above a region's spectrum and PSNR per band."""
    reference = comparison.reference
    bands = bands or sorted({int((part + 0.5) * reference.bands / _SHOWN_BANDS) for part in range(_SHOWN_BANDS)})
    region = region or distinct_regions(reference, 1)[0]
    rows, columns = 2 * len(comparison.cubes) - 1, 1 + len(bands)
    width = max(7.0, 1.7 * columns)
    row_height = min(width / columns, 2.4) * _aspect(reference)
    heights = (rows * row_height + 0.6, 2.3 + _LEGEND_LINE * len(comparison.cubes))
    figure = Figure((width + 0.9, sum(heights)), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=heights, squeeze=False).flat

    grid = above.subplots(rows, columns, squeeze=False)
    _draw_bands(grid[: len(comparison.cubes)], comparison, bands, region)
    if len(comparison.cubes) > 1:
        _draw_errors(above, grid[len(comparison.cubes) :], comparison, bands)
    labels = [textwrap.fill(label, int(row_height * _LETTERS_PER_INCH)) for label in comparison.labels]
    for row, label in zip(grid, labels + [f"error of\n{label}" for label in labels[1:]], strict=True):
        row[0].set_ylabel(label)
    charts = below.subplots(1, min(len(comparison.cubes), 2), squeeze=False)[0]
    _plot_spectra(charts[0], comparison, region)
    if len(comparison.cubes) > 1:
        _plot_psnr(charts[1], comparison)
    return figure


@style.context(["default", _DARK])
def overview(truth: Cube, snapshot: np.ndarray, result: Cube, output: str | Path, title: str) -> None:
    """Save a picture of the truth, its snapshot and the result, above some of the result's bands and spectra."""
    comparison = compare({"result": result}, truth)
    truth, result = comparison.cubes
    shapes = (truth.data.shape, snapshot.shape, result.data.shape)
    widths = [shape[1] / shape[0] for shape in shapes]
    heights = (min(10.4 / sum(widths), 6) + 0.35, 2.75)
    figure = Figure((11, sum(heights) / 0.88), layout=ConstrainedLayoutEngine(rect=(0.015, 0.02, 0.97, 0.88)))
    figure.text(0.019, 0.945, title, va="center", size=15, weight="bold")
    grid = figure.add_gridspec(2, 1, height_ratios=heights)

    first, middle, last = grid[0].subgridspec(1, 3, width_ratios=widths).subplots(squeeze=False).flat
    white = white_level(truth)
    _show(first, to_srgb(truth, white), f"Truth: {truth.bands} bands")
    _show(middle, (snapshot / highlight(snapshot)).clip(0, 1) ** (1 / 2.2), "Snapshot: one grey frame", "gray", 1)
    _show(last, to_srgb(result, white), ": ".join(["Result", *map(_score_text, comparison.scores)]))

    below = grid[1].subgridspec(1, 2, width_ratios=(9, 10))
    cells = below[0].subgridspec(2, 4)
    bands = np.unique(np.linspace(0, result.bands - 1, 8).round().astype(int))
    limit = comparison.value_limits()[bands].max()
    for cell, band in enumerate(bands):
        axes = figure.add_subplot(cells[cell])
        _show(axes, result.data[..., band], colours=_shades(result, band), limit=limit)
        axes.set_title(comparison.band_label(band), size=8, pad=3, color=_DARK["axes.labelcolor"])
    chart = figure.add_subplot(below[1])
    for region, colour in zip(distinct_regions(truth, len(_REGION_COLOURS)), _REGION_COLOURS, strict=False):
        _outline(first, region, colour)
        _outline(last, region, colour)
        chart.plot(band_positions(truth), region.mean_spectrum(truth), color=colour, lw=1.3)
        chart.plot(band_positions(truth), region.mean_spectrum(result), "o", color=colour, ms=3.2)
    chart.set_xlabel(comparison.axis_label)
    chart.set_title("Spectra of the marked squares: truth as lines, result as dots", size=9)
    save(figure, output)


@style.context(["default", {"pdf.fonttype": 42}])  # publishers refuse Type 3 fonts
def save(figure: Figure, output: str | Path) -> None:
    with atomic_path(output) as temporary:
        figure.savefig(temporary, dpi=170)


def distinct_regions(cube: Cube, count: int) -> list[Region]:
    """Up to `count` evenly coloured squares whose spectra differ in shape from grey and from each other."""
    rows, columns, _ = cube.data.shape
    side = max(min(rows, columns) // _GRID, 1)
    tops, lefts = (np.linspace(0, size - side, _GRID, dtype=int)[1:-1].tolist() for size in (rows, columns))
    cells = [Region(top, left, side, side) for top in tops for left in lefts]
    spectra = np.array([cell.mean_spectrum(cube) for cell in cells])
    unevenness = np.array([np.linalg.norm(cell.pixels(cube).std(axis=(0, 1))) for cell in cells])
    novelty = _distances_from_multiples(spectra, np.ones(cube.bands))
    chosen = []
    for _ in range(count):
        best = int((novelty - unevenness / 2).argmax())
        chosen.append(cells[best])
        novelty = np.minimum(novelty, _distances_from_multiples(spectra, spectra[best]))
    return list(dict.fromkeys(chosen))


def _distances_from_multiples(spectra: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    direction = spectrum / (np.linalg.norm(spectrum) or 1)
    return np.linalg.norm(spectra - np.outer(spectra @ direction, direction), axis=1)


def _draw_bands(grid: np.ndarray, comparison: Comparison, bands: Sequence[int], region: Region) -> None:
    white, limits = white_level(comparison.reference), comparison.value_limits()
    for axes, cube in zip(grid[:, 0], comparison.cubes, strict=True):
        _show(axes, to_srgb(cube, white))
        _outline(axes, region, "white")
    for column, band in zip(grid.T[1:], bands, strict=True):
        shades = _shades(comparison.reference, band)
        for axes, cube in zip(column, comparison.cubes, strict=True):
            image = _show(axes, cube.data[..., band], colours=shades, limit=limits[band])
        scale = axes.figure.colorbar(image, cax=axes.inset_axes((0, -0.09, 1, 0.05)), orientation="horizontal")
        scale.set_ticks([0, limits[band]], labels=["0", f"{limits[band]:.3g}"], size=8)
        scale.ax.tick_params(length=0)
        scale.outline.set_visible(False)
        for label, side in zip(scale.ax.get_xticklabels(), ("left", "right"), strict=True):
            label.set_horizontalalignment(side)
    for axes, title in zip(grid[0], ["all bands", *map(comparison.band_label, bands)], strict=True):
        axes.set_title(title)


def _draw_errors(figure: SubFigure, grid: np.ndarray, comparison: Comparison, bands: Sequence[int]) -> None:
    limit = comparison.error_limits()[[*bands, -1]].max()
    for row, cube in zip(grid, comparison.cubes[1:], strict=True):
        error = np.abs(cube.data - comparison.reference.data)
        for axes, values in zip(row, [error.mean(axis=2), *(error[..., band] for band in bands)], strict=True):
            image = _show(axes, values, colours=ERROR_COLOURS, limit=limit)
    figure.colorbar(image, ax=grid, label="absolute error", pad=0.01, aspect=14 * len(grid), extend="max")


def _plot_spectra(axes: Axes, comparison: Comparison, region: Region) -> None:
    positions = band_positions(comparison.reference)
    reference, *others = (region.mean_spectrum(cube) for cube in comparison.cubes)
    lines = axes.plot(positions, reference, ".-", color="black", lw=1.2, ms=3)
    labels = comparison.labels
    for index, spectrum in enumerate(others):
        lines.append(_plot_cube(axes, positions, spectrum, index))
        varies = np.ptp(spectrum) > 0 and np.ptp(reference) > 0
        correlation = f"{np.corrcoef(spectrum, reference)[0, 1]:.4f}" if varies else "undefined"
        labels[index + 1] += f", correlation {correlation}"
    _legend(axes, lines, labels)
    title = f"Mean of {region.height} x {region.width} pixels at row {region.top}, column {region.left}"
    axes.set(title=title, xlabel=comparison.axis_label, ylabel="value")


def _plot_psnr(axes: Axes, comparison: Comparison) -> None:
    if not comparison.scores:
        axes.set_axis_off()
        axes.text(0, 0.5, textwrap.fill(comparison.scoring, 45), va="center")
        return
    positions = band_positions(comparison.reference)
    lines = [_plot_cube(axes, positions, scores.psnr_per_band, index) for index, scores in enumerate(comparison.scores)]
    scored = zip(comparison.labels[1:], comparison.scores, strict=True)
    _legend(axes, lines, [f"{label}, {_score_text(scores)}" for label, scores in scored])
    axes.set(title=f"PSNR per band ({comparison.scoring})", xlabel=comparison.axis_label, ylabel="dB")


def _plot_cube(axes: Axes, positions: np.ndarray, values: ArrayLike, index: int) -> Line2D:
    """A cube has one colour and marker in both charts. The marker changes when the colours run out."""
    marker = _MARKERS[index // _LINE_COLOURS % len(_MARKERS)]
    return axes.plot(positions, values, color=f"C{index % _LINE_COLOURS}", marker=marker, lw=1.2, ms=3.5)[0]


def _legend(axes: Axes, lines: list[Line2D], labels: list[str]) -> None:
    """Below the chart, where it hides no line."""
    below = axes.transAxes + ScaledTranslation(0, -0.42, axes.figure.dpi_scale_trans)
    axes.legend(lines, labels, fontsize=8, loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=below, borderpad=0)


def _show(
    axes: Axes, picture: np.ndarray, title: str = "", colours: str | Colormap | None = None, limit: float | None = None
) -> AxesImage:
    axes.set(title=title, xticks=[], yticks=[], frame_on=False)
    return axes.imshow(picture, cmap=colours, vmin=0, vmax=limit)


def _outline(axes: Axes, region: Region, colour: str) -> None:
    corner = (region.left - 0.5, region.top - 0.5)
    for edge, width in (("black", 2.6), (colour, 1.4)):  # the dark rim shows on any background
        axes.add_patch(Rectangle(corner, region.width, region.height, fill=False, edgecolor=edge, lw=width))


def _shades(cube: Cube, band: int) -> Colormap:
    """From black to the band's tint, in even steps of light."""
    greys = to_srgb(Cube(np.linspace(0, 1, _SHADES).reshape(1, -1, 1)), 1)[0]
    return ListedColormap(greys / 255 * band_tints(cube)[band] / 255)


def _aspect(cube: Cube) -> float:
    """Height over width, within what leaves room for labels."""
    return float(np.clip(cube.data.shape[0] / cube.data.shape[1], 0.6, 2))


def _score_text(scores: Scores) -> str:
    return f"{scores.psnr:.2f} dB, SSIM {scores.ssim:.3f}"
