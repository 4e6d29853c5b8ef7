"""One judge's answers, checked cell by cell against the key."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from openpyxl.utils import get_column_letter

from basics.errors import UserError, excerpt
from basics.terminal import warn
from stories.human_eval.criteria import BEST_RATING, Criterion
from stories.human_eval.filled_sheets import answer_tables
from stories.human_eval.key import CODE, KeyEntry, SheetKey
from stories.readers.columns import name_key
from stories.readers.normalisation import clean
from stories.readers.tables import Table, TableRow
from stories.story import ORDERS, Order

_MOST_PROBLEMS = 10
_UNANSWERED = {"", "-", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none"}
_A_CODE = re.compile(r"([a-z]{6})-\d+-[a-z]")
_NUMBER = re.compile(r"(\d{1,2}(?:[.,]\d{0,9})?)(?:st|nd|rd|th)?")

MOST_SHARED_BY_CHANCE = 100
"""Two judges may agree on all of a short sheet, but not on more answers than this."""


@dataclass
class JudgeAnswers:
    name: str
    marks: dict[tuple[str, str], float] = field(default_factory=dict)
    """Each rank or rating, by code and criterion."""
    labels: dict[tuple[str, int], Order] = field(default_factory=dict)
    """Each order label, by code and pair of sentences, counted from 0."""

    @property
    def answered(self) -> int:
        return len(self.marks) + len(self.labels)


def read_judges(paths: Sequence[Path], key: SheetKey) -> list[JudgeAnswers]:
    entries = [entry for item in key.items for entry in item.values()]
    cells = sum(len(key.criteria) + entry.pairs for entry in entries)
    judges: list[JudgeAnswers] = []
    for at, path in enumerate(paths):
        if path.resolve() in map(Path.resolve, paths[:at]):
            raise UserError(f"{path} is given twice. Give one sheet for each judge.")
        judge = _AnswerReader(key, str(path)).read(answer_tables(path))
        if not judge.answered:
            raise UserError(f"{path} has no answers. Give a sheet that was filled in and saved.")
        if judge.answered < cells:
            warn(f"{path} has {judge.answered:,} of {cells:,} answers. The rest are left out.")
        for other in judges:
            is_same = (other.marks, other.labels) == (judge.marks, judge.labels)
            if is_same and judge.answered > MOST_SHARED_BY_CHANCE:
                raise UserError(
                    f"{path} has exactly the {judge.answered:,} answers of {other.name}, so it is "
                    "a copy. Give one sheet for each judge."
                )
        judges.append(judge)
    return judges


class _AnswerReader:
    """Collects every bad cell of a sheet, so that the judge can correct them all at once."""

    def __init__(self, key: SheetKey, name: str) -> None:
        self.key, self.judge, self.pairs = key, JudgeAnswers(name), key.order_columns
        self.entries = {entry.code.lower(): entry for item in key.items for entry in item.values()}
        self.seen: dict[str, str] = {}
        self.problems: list[str] = []

    def read(self, tables: Sequence[Table]) -> JudgeAnswers:
        for table in tables:
            header, *rows = table.rows
            self._check_origin(table)
            columns = self._columns(table, header)
            for row in rows:
                _check_shape(table, header, row)
                self._row(table, row, columns)
        if more := self.problems[_MOST_PROBLEMS:]:
            self.problems[_MOST_PROBLEMS:] = [f"And {len(more):,} more."]
        if self.problems:
            raise UserError("\n".join(self.problems))
        return self.judge

    def _check_origin(self, table: Table) -> None:
        codes = (_A_CODE.fullmatch(text.lower()) for row in table.rows for text in row.texts)
        names = [code[1] for code in codes if code]
        if names and self.key.sheet not in names:
            raise UserError(
                f"{table.name} belongs to another key: its codes start with {names[0]}, and this"
                f" key's with {self.key.sheet}. Give the key that was written with it."
            )

    def _columns(self, table: Table, header: TableRow) -> dict[str, int]:
        found = list(map(name_key, header.texts))
        wanted = [CODE, *(criterion.column for criterion in self.key.criteria), *self.pairs]
        for name in wanted:
            if (count := found.count(name_key(name))) != 1:
                raise UserError(
                    f"{table.name}, row {header.line} has {count or 'no'} columns headed"
                    f" {name!r}. It needs one, even if it is left empty."
                )
        return {name: found.index(name_key(name)) for name in wanted}

    def _row(self, table: Table, row: TableRow, columns: dict[str, int]) -> None:
        texts = dict(enumerate(row.texts))
        cells = {name: _plain(texts.get(at, "")) for name, at in columns.items()}
        code = cells.pop(CODE)
        given = {name: text for name, text in cells.items() if text not in _UNANSWERED}
        if not given:
            return  # An instruction, a note, or a story that was not judged.

        def complain(name: str, problem: str) -> None:
            place = f"row {row.line}, column {get_column_letter(columns[name] + 1)} ({name})"
            cell = excerpt(texts.get(columns[name], ""))
            self.problems.append(f"{table.name}, {place}: {cell} {problem}.")

        if code not in self.entries:
            complain(CODE, "is not a code of this key. Restore the code, or remove the row")
        elif code in self.seen:
            complain(CODE, f"is also answered in {self.seen[code]}. Keep one of the two")
        else:
            self.seen[code] = f"{table.name}, row {row.line}"
            for name, text in given.items():
                try:
                    self._take(self.entries[code], name, text)
                except UserError as error:
                    complain(name, str(error))

    def _take(self, entry: KeyEntry, column: str, text: str) -> None:
        if criterion := next((c for c in self.key.criteria if c.column == column), None):
            mark = _mark(text, criterion, len(self.key.systems))
            self.judge.marks[entry.code, criterion.name] = mark
        elif (pair := self.pairs.index(column)) < entry.pairs:
            self.judge.labels[entry.code, pair] = _label(text)
        else:
            raise UserError("stands where there is no pair to label. Empty the cell")


def _check_shape(table: Table, header: TableRow, row: TableRow) -> None:
    """In a CSV file, a stray delimiter or quote would move answers into the wrong columns."""
    if table.format == "csv" and (not row.cells or row.width > len(header.cells)):
        problem = "more cells than there are headings" if row.cells else "a stray quote"
        raise UserError(f"{table.name}, row {row.line} has {problem}. Correct it there.")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", clean(text)).lower().strip("'\" ")


def _mark(text: str, criterion: Criterion, systems: int) -> float:
    # Some people give two equals the rank halfway between their places.
    kind, top, step = ("rating", BEST_RATING, 1) if criterion.rated else ("rank", systems, 0.5)
    number = _NUMBER.fullmatch(text)
    value = float(number[1].replace(",", ".")) if number else 0
    if not 1 <= value <= top or value % step:
        raise UserError(f"is not a {kind} from 1 to {top}")
    return value


def _label(text: str) -> Order:
    for order in ORDERS:
        if text.strip("<>.") in (order, order[0]):
            return order
    raise UserError("is not before, after or vague")
