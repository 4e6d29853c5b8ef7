"""Write a sheet as xlsx or CSV, and its key beside it."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.worksheet.datavalidation import DataValidation

from basics.errors import Failure, UserError
from basics.files import write_bytes, write_text
from stories.human_eval.blinding import Sheet
from stories.human_eval.criteria import BEST_RATING
from stories.story import ORDERS

MAX_CELL_CHARACTERS = 32_767
# The widths of the columns that judges read. The columns after these are for answers.
_WIDTHS = [15, 9, 30, 90]
_LINE_POINTS, _MAX_ROW_POINTS = 15, 409


def check_paths(out: Path, key: Path) -> None:
    if out.suffix.lower() not in (".xlsx", ".csv"):
        raise UserError(f"--out takes a name that ends in .xlsx or .csv, not {out}.")
    if out.resolve() == key.resolve():
        raise UserError("--key and --out name the same file. The key needs one of its own.")
    for option, path in (("--out", out), ("--key", key)):
        if path.exists() or path.is_symlink():
            raise UserError(f"{path} already exists. Choose another {option}, or remove it first.")
        if not path.parent.is_dir():
            raise UserError(f"{option} names the folder {path.parent}, which does not exist.")


def write_sheet(sheet: Sheet, path: Path, key: Path) -> None:
    _check_lengths(sheet)
    content = _xlsx(sheet) if path.suffix.lower() == ".xlsx" else _csv(sheet)
    write_text(key, sheet.key.model_dump_json(indent=1) + "\n", replace=False)
    try:
        write_bytes(path, content, replace=False)
    except (OSError, Failure):
        key.unlink()  # It would stand in the way of the next try.
        raise


def _check_lengths(sheet: Sheet) -> None:
    for rows, entries in zip(sheet.items, sheet.key.items, strict=True):
        for row, (system, entry) in zip(rows, entries.items(), strict=True):
            if max(map(len, row)) > MAX_CELL_CHARACTERS:
                raise UserError(
                    f"{sheet.key.systems[system]}, line {entry.line}: a spreadsheet's cell holds"
                    f" {MAX_CELL_CHARACTERS:,} characters, and this needs more. Shorten it."
                )


def _csv(sheet: Sheet) -> bytes:
    def guarded(cell: str) -> str:
        # A spreadsheet that expects semicolons starts a new cell at each one, quoted or not.
        return re.sub(r';(?="*[=+\-@])', "; ", cell)

    padding = [""] * (len(sheet.header) - 1)
    above = [[line, *padding] for line in [*sheet.instructions, ""]]
    body = [list(map(guarded, row)) for rows in sheet.items for row in rows]
    text = io.StringIO()
    csv.writer(text).writerows([*above, sheet.header, *body])
    return text.getvalue().encode("utf-8-sig")  # Excel reads UTF-8 only after this mark.


def _xlsx(sheet: Sheet) -> bytes:
    book = Workbook()
    book.properties.creator = None
    notes = book.active
    notes.title = "Instructions"
    notes.column_dimensions["A"].width = 120
    for line in ["Read this, then fill in the tab called Items.", *sheet.instructions]:
        notes.append([line])
        notes.cell(notes.max_row, 1).alignment = Alignment(wrap_text=True, vertical="top")
        notes.row_dimensions[notes.max_row].height = 3 * _LINE_POINTS
    tab = book.create_sheet("Items")
    _fill(tab, sheet)
    _offer_answers(tab, sheet)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _fill(tab: Any, sheet: Sheet) -> None:
    wrapped, shade = Alignment(wrap_text=True, vertical="top"), PatternFill("solid", "EEF2F7")
    tab.append(sheet.header)
    for at, cell in enumerate(tab[1]):
        cell.font, cell.alignment = Font(bold=True), wrapped
        tab.column_dimensions[cell.column_letter].width = _WIDTHS[at] if at < len(_WIDTHS) else 15
    tab.freeze_panes = "A2"
    rows = [(number, row) for number, item in enumerate(sheet.items) for row in item]
    for place, (number, row) in enumerate(rows, start=2):
        for column, text in enumerate(row, start=1):
            # Excel reads _x000D_ as an escaped character, unless its underscore is escaped.
            escaped = re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text)
            cell = tab.cell(place, column, escaped or None)
            cell.alignment = wrapped
            if number % 2:
                cell.fill = shade
        lines = max(
            sum(len(line) // width + 1 for line in text.split("\n"))
            for text, width in zip(row, _WIDTHS, strict=False)
        )
        tab.row_dimensions[place].height = min(_LINE_POINTS * (lines + 1), _MAX_ROW_POINTS)


def _offer_answers(tab: Any, sheet: Sheet) -> None:
    key = sheet.key
    tops = [BEST_RATING if criterion.rated else len(key.systems) for criterion in key.criteria]
    choices = [",".join(map(str, range(1, top + 1))) for top in tops]
    choices += [",".join(ORDERS)] * len(key.order_columns)
    for cell, allowed in zip(tab[1][len(_WIDTHS) :], choices, strict=True):
        menu = DataValidation(type="list", formula1=f'"{allowed}"', allow_blank=True)
        menu.add(f"{cell.column_letter}2:{cell.column_letter}{tab.max_row}")
        tab.add_data_validation(menu)
