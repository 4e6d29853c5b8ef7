"""Open CSV and TSV files as tables, so that one bad quote spoils only its own row."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

from basics.errors import UserError
from stories.readers.columns import ReadOptions
from stories.readers.limits import COLUMNS, RECORD_CHARACTERS
from stories.readers.releases import is_plan_and_write
from stories.readers.tables import SAMPLE_ROWS, Table, TableRow, find_header
from stories.readers.text_files import NumberedLine, TextFile, suffix

DELIMITERS = "\t;|,"
# A table of one column is parsed with a delimiter that text lacks, so its commas need no quotes.
_ONE_COLUMN = "\x1f"
# Prose has a space after its own commas, three digits after those in numbers, and no stop before.
_SEPARATES = r"""[{0}](?![ "']|\d\d\d\b)|\w\w[.!?][{0}]"""
_QUOTED = re.compile(r'(?<![^\n\t;|,])"[^"]*(?:""[^"]*)*"')


def is_table(file: TextFile, options: ReadOptions) -> bool:
    """Go by the suffix, or else by the content: spreadsheets also save tables as `.txt`."""
    if suffix(file.path) in (".csv", ".tsv"):
        return True
    if suffix(file.path) in (".md", ".markdown"):
        return False
    if options.passage or is_plan_and_write(file):  # Its keywords may have tabs between them.
        return False
    delimiter = _commonest_delimiter(file.head)
    return delimiter is not None and delimiter in ("\t", _header_delimiter(file.head, options))


def has_header(file: TextFile, options: ReadOptions) -> bool:
    return is_table(file, options) and _header_delimiter(file.head, options) is not None


def find_delimiter(file: TextFile, options: ReadOptions) -> str:
    """`csv.Sniffer` cannot do this, since it takes the commas of prose for delimiters."""
    return _header_delimiter(file.head, options) or _commonest_delimiter(file.head) or _ONE_COLUMN


def open_table(file: TextFile, delimiter: str) -> Table:
    return Table(file.name, "csv", _rows(file, delimiter))


def _header_delimiter(head: str, options: ReadOptions) -> str | None:
    """The delimiter that gives the widest header."""
    lines = list(islice(filter(str.strip, head.split("\n")), SAMPLE_ROWS))
    widths = {}
    for delimiter in _ONE_COLUMN + DELIMITERS:
        rows = [[cell.strip(' "') for cell in line.split(delimiter)] for line in lines]
        # Below the first full stop, a word such as "story" between commas is only prose.
        stops = (at for at, row in enumerate(rows) if len(row) > 1 and "." in row[-1][-2:])
        header = find_header(rows[: next(stops, len(rows)) + 1], options)
        if header is not None:
            widths[delimiter] = len(rows[header])
    return max(widths, key=widths.__getitem__, default=None)


def _commonest_delimiter(head: str) -> str | None:
    """The first delimiter that most lines have outside quotes."""
    lines = [line.strip(" ") for line in _QUOTED.sub("_", head).split("\n") if line.strip()]
    lines = lines[:SAMPLE_ROWS]
    for delimiter in DELIMITERS:
        pattern = r"\S ?\t" if delimiter == "\t" else _SEPARATES.format(delimiter)
        if 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines):
            return delimiter
    return None


def _rows(file: TextFile, delimiter: str) -> Iterator[TableRow]:
    lines = file.lines()
    taken: list[NumberedLine] = []  # The lines of the row that is being parsed.
    put_back: deque[NumberedLine] = deque()

    def one_row() -> Iterator[str]:
        size = 0
        while line := put_back.popleft() if put_back else next(lines, None):
            taken.append(line)
            size += len(line[1])
            RECORD_CHARACTERS.check(size, f"{file.name}, line {taken[0][0]}")
            yield line[1].rstrip(" \n") + "\n"  # A space after the closing quote is no error.
        if taken:
            raise _unclosed_quote(file, taken[0][0])

    csv.field_size_limit(max(csv.field_size_limit(), 2 * RECORD_CHARACTERS.most + 2))
    cells_span_lines = False
    while True:
        taken.clear()
        try:
            reader = csv.reader(one_row(), delimiter=delimiter, skipinitialspace=True, strict=True)
            cells = next(reader)
            cells_span_lines |= len(taken) > 1
        except StopIteration:
            return
        except csv.Error:
            # Where cells hold line breaks, the rest of this one would pass for rows of its own.
            if cells_span_lines and len(taken) > 1:
                raise _unclosed_quote(file, taken[0][0]) from None
            put_back.extendleft(reversed(taken[1:]))
            # Tab-separated files are often written with no quoting, so dialogue starts a cell.
            cells = taken[0][1].split(delimiter) if delimiter in ("\t", _ONE_COLUMN) else []
        number, text = taken[0]
        COLUMNS.check(len(cells), f"{file.name}, line {number}")
        if cells or text.strip():
            yield TableRow(number, cells)


def _unclosed_quote(file: TextFile, line: int) -> UserError:
    return UserError(
        f"{file.name}, line {line}: a quote opens in this row and is not closed."
        " Close it, or copy the file again if it is truncated."
    )
