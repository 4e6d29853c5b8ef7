"""Open Excel workbooks and Parquet files as tables. Their libraries load only when needed."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from basics.errors import UserError
from stories.readers.limits import check_unpacking
from stories.readers.records import NotACorpus
from stories.readers.tables import Table, TableRow
from stories.readers.text_files import starts_with


def is_workbook(path: Path) -> bool:
    return starts_with(path, b"PK\x03\x04")


def is_parquet(path: Path) -> bool:
    return starts_with(path, b"PAR1")


def open_workbook(path: Path) -> list[Table]:
    """A table for each worksheet."""
    import openpyxl

    try:
        _check_zip(path)
        # Given a path, openpyxl would go by its suffix. Its warnings concern styles, never cells.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            tabs = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            return [_tab(tab, f"{path}[{tab.title}]" if tabs[1:] else str(path)) for tab in tabs]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError):  # The last is XML's.
        raise UserError(f"{path} is damaged or truncated. Save it again as xlsx or CSV.") from None


def open_parquet(path: Path) -> Table:
    return Table(str(path), "parquet", _parquet_rows(path))


def _check_zip(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise NotACorpus(
                f"{path} is a zip archive or a document, not an xlsx workbook."
                " Unpack it, or save it as xlsx, CSV or plain text."
            )
        unpacked = sum(member.file_size for member in archive.infolist())
    check_unpacking(path.stat().st_size, unpacked, str(path))


def _tab(tab: Any, name: str) -> Table:
    from openpyxl.utils.escape import unescape

    tab.reset_dimensions()  # Many writers state a wrong size, and rows past it would be lost.
    rows = (
        TableRow(number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells])
        for number, cells in enumerate(tab.iter_rows(values_only=True), start=1)
    )
    return Table(name, "xlsx", [row for row in rows if row.width], tab.sheet_state != "visible")


def _parquet_rows(path: Path) -> Iterator[TableRow]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield TableRow(0, file.schema_arrow.names)
            number = 0
            for batch in file.iter_batches(batch_size=256, use_threads=False):
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    # Older writers store text as bytes.
                    cells = [c.decode(errors="replace") if isinstance(c, bytes) else c for c in row]
                    yield TableRow(number := number + 1, cells)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError):
        raise UserError(f"{path} is a truncated or damaged Parquet file. Copy it again.") from None
