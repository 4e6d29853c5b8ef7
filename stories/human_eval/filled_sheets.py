"""Find the table of answers in a filled sheet, whichever way the judge saved it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from basics.errors import UserError
from stories.human_eval.key import CODE
from stories.readers.binary_tables import is_workbook, open_workbook
from stories.readers.columns import name_key
from stories.readers.delimited import DELIMITERS, open_table
from stories.readers.tables import Table, TableRow
from stories.readers.text_files import TextFile


def answer_tables(path: Path) -> list[Table]:
    """Each table that has a column of codes, with its header moved to the first row."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.")
    found = []
    for table in open_workbook(path) if is_workbook(path) else _open_csv(TextFile(path)):
        # Sorting a sheet can move the header anywhere.
        if header := next((row for row in table.rows if _is_header(row.texts)), None):
            rows = [row for row in table.rows if row.texts != header.texts]
            found.append(replace(table, rows=[header, *rows]))
    if not found:
        raise UserError(
            f"{path} has no row of headings with a column '{CODE}'. Give a filled sheet with its"
            " headings. To save a workbook as CSV, open its Items tab first."
        )
    return found


def _is_header(cells: Iterable[str]) -> bool:
    names = list(filter(None, map(name_key, cells)))
    return len(names) > 1 and CODE in names


def _open_csv(file: TextFile) -> list[Table]:
    for delimiter in reversed(DELIMITERS):
        if any(_is_header(line.split(delimiter)) for _, line in file.lines()):
            table = open_table(file, delimiter)
            return [replace(table, rows=list(_renumbered(table.rows)))]
    return []


def _renumbered(rows: Iterable[TableRow]) -> Iterator[TableRow]:
    """Number the rows as a spreadsheet shows them, where a cell of many lines is in one row."""
    extra = 0
    for row in rows:
        yield TableRow(row.line - extra, row.cells)
        extra += sum(str(cell).count("\n") for cell in row.cells)
