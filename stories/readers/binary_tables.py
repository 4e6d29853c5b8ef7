"""Open Excel, Parquet and Arrow files as tables. Their libraries load only when needed."""

import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from basics.errors import UserError
from stories.readers.limits import check_unpacking
from stories.readers.records import NotACorpus
from stories.readers.tables import Table, TableRow
from stories.readers.text_files import starts_with

_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_BATCH_ROWS = 256


def is_workbook(path: Path) -> bool:
    return starts_with(path, b"PK\x03\x04")


def is_arrow(path: Path) -> bool:
    """Whether it is in any of the three formats that pyarrow reads."""
    return any(starts_with(path, start) for start in (_PARQUET, _ARROW_FILE, _ARROW_STREAM))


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


def open_arrow(path: Path) -> Table:
    return Table(str(path), "arrow", _arrow_rows(path))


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
    is_hidden = tab.sheet_state != "visible"
    return Table(name, "xlsx", [row for row in rows if row.width], is_hidden, tab.title)


def _arrow_rows(path: Path) -> Iterator[TableRow]:
    import pyarrow

    number = 0
    try:
        with pyarrow.memory_map(str(path)) as file:
            names, batches = _batches(path, file)
            yield TableRow(0, names)
            for batch in batches:
                batch.validate(full=True)  # Or a damaged file could crash the process.
                for start in range(0, len(batch), _BATCH_ROWS):
                    columns = batch.slice(start, _BATCH_ROWS).columns
                    for row in zip(*(column.to_pylist() for column in columns), strict=True):
                        yield TableRow(number := number + 1, list(map(_decoded, row)))
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError):
        kind = "Parquet" if starts_with(path, _PARQUET) else "Arrow"
        raise UserError(f"{path} is a truncated or damaged {kind} file. Copy it again.") from None


def _batches(path: Path, file: Any) -> tuple[list[str], Iterable[Any]]:
    import pyarrow.ipc
    import pyarrow.parquet

    if starts_with(path, _PARQUET):
        table = pyarrow.parquet.ParquetFile(file)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        check_unpacking(file.size(), sum(group.total_byte_size for group in groups), str(path))
        return table.schema_arrow.names, table.iter_batches(_BATCH_ROWS, use_threads=False)
    if starts_with(path, _ARROW_FILE):
        table = pyarrow.ipc.open_file(file)
        return table.schema.names, map(table.get_batch, range(table.num_record_batches))
    stream = pyarrow.ipc.open_stream(file)
    return stream.schema.names, stream


def _decoded(cell: object) -> object:
    """Older writers store text as bytes."""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell
