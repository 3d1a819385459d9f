"""CSV tables of numbers, as people type them and spreadsheets save them."""

import csv
import re
from itertools import compress, pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snapcube.errors import SnapcubeError
from snapcube.files.stored import naming, parsing
from snapcube.files.wavelengths import COLUMN_NAME

MAX_TABLE_BYTES = 2**26
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MEANT_AS_NUMBER = re.compile(r"^[-+]?\d|\d[.,]\d|^(nan|-?inf|n/?a|#.*)$", re.IGNORECASE)
_UNIT = re.compile(r"[-%]?|[nuµμ]m|a\.?u\.?|\(.*\)|\[.*\]", re.IGNORECASE)
# Not a spreadsheet's #N/A or #DIV/0!, but also the marks that spectrometers put after their data.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|>+End |\[EndOfFile\])")

Rows = dict[int, list[str]]  # cells by line number


class Table(NamedTuple):
    values: np.ndarray  # float64, rows x columns
    names: list[str]  # one per column, in lower case; empty if the table has no header


def read_table(path: str | Path) -> Table:
    """Read numbers separated by commas, semicolons, tabs or spaces, below optional title and header rows."""
    path = Path(path)
    with naming(path):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise SnapcubeError(f"is too large for a table: the limit is {MAX_TABLE_BYTES:,} bytes")
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        rows = max((_split(lines, delimiter) for delimiter in ";\t, "), key=_yield_of_numbers)
        start = next((line for line, cells in rows.items() if _is_numeric(cells)), None)
        if start is None:
            raise SnapcubeError("has no row of numbers; save it as CSV in UTF-8")
        body = {line: cells for line, cells in rows.items() if line >= start}
        above = {line: cells for line, cells in rows.items() if line < start}
        table = _table(above, body)
        if table.values.shape[1] == 1:
            _check_no_blank_cell(lines, [max(above), *body] if table.names else [*body])
        return table


def _split(lines: list[str], delimiter: str) -> Rows:
    """Cells of the lines that are neither blank nor comments, without any column of labels or notes."""
    with parsing():
        rows = {
            number: [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
            for number, text in enumerate(lines, start=1)
            if not _COMMENT.match(text)
        }
    columns = zip_longest(*rows.values(), fillvalue="")
    kept = [sum(map(bool, column)) < 2 or any(map(_NUMBER.match, column)) for column in columns]
    rows = {number: list(compress(cells, kept)) for number, cells in rows.items()}
    for cells in rows.values():
        while cells and not cells[-1]:
            cells.pop()
    return {number: cells for number, cells in rows.items() if cells}


def _is_numeric(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def _yield_of_numbers(rows: Rows) -> tuple[int, int]:
    widths = [len(cells) for cells in rows.values() if _is_numeric(cells)]
    return len(widths), sum(widths)


def _table(above: Rows, body: Rows) -> Table:
    margin = min(next(index for index, cell in enumerate(cells) if cell) for cells in body.values())
    width = max(map(len, body.values()))
    headers = {line: cells for line, cells in above.items() if len(cells) == width}
    while len(headers) > 1 and _is_subheading(headers[max(headers)][margin:]):
        corner = headers.popitem()[1][margin]
        if COLUMN_NAME.search(corner) and not any(map(COLUMN_NAME.search, headers[max(headers)])):
            headers[max(headers)][margin] = corner
    if len(headers) > 1 and any(map(_MEANT_AS_NUMBER.search, headers[max(headers)])):
        body = dict([headers.popitem()]) | body  # not a second header, but a first row with a mistake in it
    elif above and not headers:
        _check_no_header_was_meant(above, body, width)
    values = np.array([_parse(line, cells[margin:] + [""] * (width - len(cells))) for line, cells in body.items()])
    _check_decimal_marks(body)
    names = [name.lower() for name in headers[max(headers)][margin:]] if headers else []
    if names[:1] == [""] and np.array_equal(values[:, 0], np.arange(len(values))):  # the index that pandas adds
        return Table(values[:, 1:], names[1:])
    return Table(values, names)


def _is_subheading(cells: list[str]) -> bool:
    """A row of units, or a word with a number for each other column, such as the filters' peaks."""
    labelled = cells[0][:1].isalpha() and not _MEANT_AS_NUMBER.search(cells[0])
    return all(map(_UNIT.fullmatch, cells)) or (labelled and len(cells) > 1 and all(map(_NUMBER.match, cells[1:])))


def _check_no_blank_cell(lines: list[str], filled: list[int]) -> None:
    """In a single column a blank row is a missing value, unless one follows every row."""
    gaps = [[line for line in range(a + 1, b) if not _COMMENT.match(lines[line - 1])] for a, b in pairwise(filled)]
    if len(set(map(len, gaps))) > 1:
        raise SnapcubeError(f"line {max(gaps, key=len)[0]}: expected a number, found an empty cell; fill or delete it")


def _parse(line: int, cells: list[str]) -> list[float]:
    for cell in cells:
        if not _NUMBER.fullmatch(cell):
            raise SnapcubeError(f"line {line}: expected a number, found {repr(cell) if cell else 'an empty cell'}")
    return [float(cell.replace(",", ".")) for cell in cells]


def _check_no_header_was_meant(above: Rows, body: Rows, width: int) -> None:
    """Text above that is narrower or wider than the numbers is a title, unless it says that they were split wrongly."""
    line, cells = next(iter(body.items()))
    named = len(above[max(above)])
    if named > width or (width == 2 and all(cell.isdigit() for row in body.values() for cell in row)):
        raise SnapcubeError(
            f"line {max(above)} names {named} columns, but line {line} ({','.join(cells)}) has {width}; "
            "name every column, and write decimals with a point"
        )


def _check_decimal_marks(body: Rows) -> None:
    """Beside decimal points, a comma can only be a thousands separator or a slip."""
    cells = [(line, cell) for line, row in body.items() for cell in row]
    comma, point = (next((f"{cell} (line {line})" for line, cell in cells if mark in cell), None) for mark in ",.")
    if comma and point:
        raise SnapcubeError(f"mixes {comma} with {point}; use one decimal mark and no thousands separators")
