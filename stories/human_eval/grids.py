"""The cells of a filled sheet, whichever way it was saved."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from basics.errors import UserError
from stories.human_eval.key import CODE
from stories.readers import delimited, limits
from stories.readers.results import NotACorpus
from stories.readers.source import Source, magic
from stories.readers.tables import Row

_SAVE_AGAIN = "Save the filled sheet again, as xlsx or CSV."


@dataclass(frozen=True)
class Grid:
    """A table with a column of codes. Its rows are numbered as a spreadsheet shows them."""

    name: str
    header: Row
    rows: list[Row]
    """All the others, those above the header too: sorting can move it anywhere."""


def heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def read_grids(path: Path) -> list[Grid]:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.")
    grids = list(_tabs(path) if magic(path).startswith(b"PK\x03\x04") else _delimited(path))
    if not grids:
        raise UserError(
            f"{path} has no row of headings with a column '{CODE}'. Give a filled sheet with its"
            " headings; to save a workbook as CSV, open its Items tab first."
        )
    return grids


def _grid(name: str, rows: list[Row]) -> Iterator[Grid]:
    headers = [row for row in rows if row.width > 1 and CODE in map(heading, row.texts)]
    if headers:
        names = headers[0].texts
        yield Grid(name, headers[0], [row for row in rows if row.texts != names])


def _tabs(path: Path) -> Iterator[Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_packing(path.stat().st_size, unpacked, str(path))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for tab in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                tab.reset_dimensions()
                cells = enumerate(tab.iter_rows(values_only=True), start=1)
                yield from _grid(f"{path}[{tab.title}]", [Row(*row) for row in cells])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError, OSError):
        raise UserError(f"{path} is damaged, or is not an xlsx workbook. {_SAVE_AGAIN}") from None


def _delimited(path: Path) -> Iterator[Grid]:
    try:
        source = Source(path)
    except NotACorpus:
        raise UserError(f"{path} is empty, or is neither xlsx nor text. {_SAVE_AGAIN}") from None
    lines = list(source.lines())
    for delimiter in ",;\t|":
        splits = (line.split(delimiter) for _, line in lines)
        if any(len(cells) > 1 and CODE in map(heading, cells) for cells in splits):
            rows = list(_renumbered(delimited.read_rows(lines, delimiter, source.name)))
            for grid in _grid(source.name, rows):
                _check_shape(grid)
                yield grid
                return


def _renumbered(rows: Iterator[Row]) -> Iterator[Row]:
    """A story takes several lines of the file, and one row of a spreadsheet."""
    extra = 0
    for row in rows:
        yield Row(row.line - extra, row.cells)
        extra += sum(str(cell).count("\n") for cell in row.cells)


def _check_shape(grid: Grid) -> None:
    """A stray delimiter or quote would move answers into the wrong columns."""
    for row in grid.rows:
        if not row.cells or row.width > len(grid.header.cells):
            problem = "more cells than there are headings" if row.cells else "a stray quote"
            raise UserError(f"{grid.name}, row {row.line} has {problem}. Mend it there.")
