"""Excel workbooks: every visible sheet is a table."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from basics.errors import UserError
from stories.readers import limits
from stories.readers.columns import Choice
from stories.readers.results import NOT_A_CORPUS, Found, NotACorpus, Skipped
from stories.readers.tables import SAMPLE_ROWS, Row, find_header, read_table

# ElementTree and lxml both raise a SyntaxError for broken XML.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError)


def read_workbook(path: Path, choice: Choice) -> Iterator[Found | Skipped]:
    import openpyxl

    try:
        _check_archive(path)
        # Given a path, openpyxl would judge the file by its suffix.
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):  # They concern styles, never cells.
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield from _read_sheets(book.worksheets, str(path), choice)
    except _DAMAGE:
        raise UserError(
            f"{path} is a truncated or damaged workbook. Save it again as xlsx or CSV."
        ) from None


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise NotACorpus(
                f"{path} is a zip archive or a document, not an xlsx workbook."
                " Unpack it, or save it as xlsx, CSV or plain text."
            )
        unpacked = sum(member.file_size for member in archive.infolist())
    limits.check_packing(path.stat().st_size, unpacked, str(path))


def _read_sheets(sheets: list[Any], file: str, choice: Choice) -> Iterator[Found | Skipped]:
    # Beside a sheet that names a story column, one that does not holds notes.
    named = [sheet for sheet in sheets if _names_stories(sheet, choice)]
    tables = 0
    for sheet in sheets:
        name = f"{file}[{sheet.title}]" if len(sheets) > 1 else file
        if not any(row.width for row in _rows(sheet)):
            continue
        if sheet.sheet_state != "visible" or (named and sheet not in named):
            yield Skipped(NOT_A_CORPUS, "The sheet is hidden or names no story column.", name, 1)
            continue
        try:
            yield from read_table(_rows(sheet), name, choice, padded=True)
            tables += 1
        except NotACorpus as error:
            if len(sheets) == 1:
                raise
            yield Skipped(NOT_A_CORPUS, str(error), name, 1)
    if not tables:
        raise NotACorpus(f"{file} has no sheet of stories. Head their column 'story'.")


def _names_stories(sheet: Any, choice: Choice) -> bool:
    sample = [row.texts for row in islice(_rows(sheet), SAMPLE_ROWS)]
    return sheet.sheet_state == "visible" and find_header(sample, choice) is not None


def _rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Many writers state a wrong size, and rows past it would be lost.
    for number, cells in enumerate(sheet.iter_rows(values_only=True), start=1):
        if cells:
            yield Row(number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells])
