"""Tables of results, for the terminal or as CSV, Markdown or LaTeX."""

import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snapcube.errors import SnapcubeError
from snapcube.files import atomic_path, check_writable

SUFFIXES = (".json", ".csv", ".md", ".tex")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    data: dict[str, Any]  # the same results unrounded, for JSON
    below: "Table | None" = None  # a second table, whose first column means the same

    def show(self) -> None:
        from rich import box
        from rich.console import Console
        from rich.table import Column
        from rich.table import Table as Grid
        from rich.text import Text

        columns = [Column(Text(name), justify="right" if index else "left") for index, name in enumerate(self.header)]
        grid = Grid(*columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
        for row in self.rows:
            grid.add_row(*map(Text, row))
        print(self.caption)
        Console(width=1000).print(grid)  # a narrow terminal may wrap the lines, but no figure is cut short
        if self.below:
            self.below.show()

    def text(self, suffix: str) -> str:
        text = {".json": self._json, ".csv": self._csv, ".md": self._markdown, ".tex": self._latex}[suffix]()
        return f"{text}\n{self.below.text(suffix)}" if self.below and suffix in (".md", ".tex") else text

    def save(self, path: Path) -> None:
        check_table_path(path)
        with atomic_path(path) as temporary:
            temporary.write_text(self.text(path.suffix.lower()), encoding="utf-8")

    def _json(self) -> str:
        return json.dumps(self.data | (self.below.data if self.below else {}), indent=2) + "\n"

    def _csv(self) -> str:
        def inert(cell: str) -> str:
            """A spreadsheet would run a name that starts like a formula."""
            return f"'{cell}" if re.match(r"\s*[=+@-]", cell) and not re.fullmatch(r"[+-][\d.]+", cell) else cell

        rows = [[*self.header, "conditions"], *([*row, self.caption] for row in self.rows)]
        if below := self.below:  # a CSV file is one grid, so its columns go to the right and its rows underneath
            gap, more = [""] * (len(self.header) - 1), below.header[1:]
            rows = [rows[0] + more, *(row + [""] * len(more) for row in rows[1:])]
            rows += [[name, *gap, below.caption, *cells] for name, *cells in below.rows]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(inert, row) for row in rows)
        return text.getvalue()

    def _markdown(self) -> str:
        def escaped(cell: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(cell.split()))

        header, *rows = ("| " + " | ".join(map(escaped, row)) + " |" for row in (self.header, *self.rows))
        return "\n".join([escaped(self.caption), "", header, "| --- |" + " ---: |" * (len(self.header) - 1), *rows, ""])

    def _latex(self) -> str:
        def escaped(cell: str) -> str:
            return re.sub(
                r"[\\~^<>|&%$#_{}\[\]]",
                lambda m: _LATEX.get(m[0], f"{{{m[0]}}}" if m[0] in "[]" else f"\\{m[0]}"),
                cell,
            )

        header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (self.header, *self.rows))
        begin = [
            r"\begin{table}",
            rf"\caption{{{escaped(self.caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
        ]
        return "\n".join([*begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise SnapcubeError(f"{path}: cannot write a table with this extension; use one of {' '.join(SUFFIXES)}")
    check_writable(path, kind=None)


def figure(value: float | None, digits: int, scale: float = 1) -> str:
    """A cell: empty where there is no value."""
    return "" if value is None else f"{value * scale:.{digits}f}"
